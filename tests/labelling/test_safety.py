"""Resuming, and the files that `label` must never harm."""

import errno
import json
import os
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from promptopt.errors import BudgetSpent, InputError, Stopped
from tests.fake_server import Reply
from tests.labelling.conftest import (
    SPANS,
    answer,
    asked,
    assert_labelled,
    freeze,
    label,
    posts,
    read_csv,
    refusing,
    side_file,
    texts_sent,
    write_texts,
)

JOURNAL = Path(".promptopt/out.csv.rows.sqlite")


@pytest.mark.parametrize("pack", [1, 5])
def test_each_run_retries_only_the_failed_rows_as_a_new_attempt(server, pack):
    server.reply = refusing("post number 70")
    write_texts(posts(150))
    assert label(pack=pack)["errors"] == {"the model refused": 1}
    assert read_csv()[70]["predicted_label"] == ""
    server.requests.clear()
    assert label(pack=pack)["failed"] == 1
    server.reply = answer
    assert label(pack=pack)["failed"] == 0
    assert texts_sent(server) == ["post number 70"] * 2
    assert_labelled(posts(150))


@pytest.mark.parametrize("pack", [1, 5])
def test_a_stopped_job_pays_for_no_answer_twice(server, pack):
    answered = Counter()

    def runs_dry(messages, schema):
        if answered.total() >= 200 and not paid:
            return Reply("No credit", status=429, code="insufficient_quota")
        answered.update(asked(messages, schema))
        return answer(messages, schema)

    server.reply, paid = runs_dry, False
    write_texts(posts(500))
    with pytest.raises(Stopped, match="out of credit"):
        label(pack=pack, concurrency=8)
    paid = True
    label(pack=pack, concurrency=3)
    assert answered == Counter(posts(500))
    assert_labelled(posts(500))


def test_a_retry_asks_only_for_the_part_of_a_row_that_failed(server):
    freeze("t.json", SPANS, pipeline={"type": "each", "window": 40, "stage": {"type": "prompt"}})
    sentences = [f"Sentence number {n} is right here now." for n in range(10)]
    server.reply = refusing(sentences[4])
    write_texts([" ".join(sentences)])
    assert [label()["usage"]["calls"] for _ in range(3)] == [10, 1, 1]
    server.reply = answer
    assert label()["failed"] == 0


@pytest.mark.slow
def test_a_job_in_which_every_row_fails_stops_early(server):
    server.reply = lambda messages, schema: Reply("No.", finish="refused")
    write_texts(posts(6000))
    with pytest.raises(Stopped, match=r"all failed \(the model refused\)"):
        label()
    assert len(server.requests) < 4000


def test_a_finished_job_needs_no_work_files(server):
    write_texts(posts(3))
    label()
    shutil.rmtree(".promptopt")
    assert label()["usage"]["calls"] == 0


def test_a_retry_without_the_work_files_does_not_pay_for_every_row_unasked(server):
    server.reply = refusing("post number 0")
    write_texts(posts(3))
    label()
    shutil.rmtree(".promptopt")
    with pytest.raises(InputError, match="every row would be asked again"):
        label()
    assert label(overwrite=True)["usage"]["calls"] == len(server.requests) - 3 == 3


@pytest.mark.parametrize("output", [".", "/"])
def test_a_folder_is_refused_as_output(server, output):
    with pytest.raises(InputError, match="ordinary file"):
        label(output)


def test_a_lost_output_or_a_second_format_costs_nothing(server):
    write_texts(posts(3))
    label()
    Path("out.csv").unlink()
    assert label()["usage"]["calls"] == label("out.jsonl")["usage"]["calls"] == 0
    assert_labelled(posts(3))


@pytest.mark.parametrize("failing_call", [2, 3], ids=["output", "side file"])
def test_a_full_disk_loses_nothing(server, monkeypatch, failing_call):
    calls = []

    def fsync(_):
        calls.append(1)
        if len(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    write_texts(posts(5))
    with pytest.raises(Stopped, match="No space left"):
        label()
    assert Path("out.csv").exists() == (failing_call == 3)
    assert label()["usage"]["calls"] == 0
    assert_labelled(posts(5))
    assert side_file()["rows"] == 5


@pytest.mark.parametrize("last_call", [2, 3], ids=["output", "side file"])
def test_a_correction_made_after_an_interrupted_write_is_kept(server, monkeypatch, last_call):
    calls = []

    def fsync(_):
        calls.append(1)
        if len(calls) == last_call:
            raise KeyboardInterrupt

    server.reply = refusing("post number 0")
    write_texts(posts(3))
    label()
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(KeyboardInterrupt):
        label()
    Path("out.csv").write_text("corrected by hand")
    with pytest.raises(InputError, match="has been changed"):
        label()
    assert Path("out.csv").read_text() == "corrected by hand"


@pytest.mark.parametrize("output", ["in.csv", "t.json", "link.csv", "hard.csv"])
def test_no_option_overwrites_the_input_or_the_frozen_file(server, output):
    write_texts(posts(2))
    Path("link.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    before = Path(output).read_bytes()
    with pytest.raises(InputError, match="would overwrite the"):
        label(output, format="csv", overwrite=True)
    assert Path(output).read_bytes() == before


@pytest.mark.parametrize("content", ["mine", "[]", '{"format": 1}'])
def test_a_file_where_the_side_file_goes_is_left_alone(server, content):
    write_texts(posts(2))
    Path("out.csv.meta.json").write_text(content)
    with pytest.raises(InputError, match="is in the way"):
        label(overwrite=True)
    assert Path("out.csv.meta.json").read_text() == content


CHANGES = {
    "exists already": lambda: Path("out.csv.meta.json").unlink(),
    "has been changed": lambda: Path("out.csv").write_text("corrected by hand"),
    "another prompt": lambda: freeze("t.json", instruction="Think again."),
    "another input": lambda: write_texts(posts(5)[::-1]),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_only_overwrite_replaces_a_file_that_is_not_this_jobs_own(server, cause):
    write_texts(posts(5))
    label()
    CHANGES[cause]()
    before = Path("out.csv").read_bytes()
    with pytest.raises(InputError, match=f"{cause}.*--overwrite"):
        label()
    assert Path("out.csv").read_bytes() == before
    calls = label(overwrite=True)["usage"]["calls"]
    assert calls == (5 if cause == "another prompt" else 0)
    assert_labelled([row["text"] for row in read_csv("in.csv")])


@pytest.mark.slow
def test_a_job_is_not_finished_with_another_model(server):
    write_texts(posts(200))
    with pytest.raises(BudgetSpent):
        label(max_calls=150, concurrency=1)
    with pytest.raises(InputError, match="begun with another model"):
        label(model="fake:other")
    server.reply = lambda *_: '{"label": "no"}'
    assert label(model="fake:other", overwrite=True)["usage"]["calls"] == 200
    assert {row["predicted_label"] for row in read_csv()} == {"no"}


def test_a_mistyped_model_leaves_nothing_to_overwrite(server):
    write_texts(posts(2))
    with pytest.raises(InputError, match="needs an address"):
        label(model="typo:m")
    server.reply = lambda *_: Reply("No such model", status=404)
    with pytest.raises(Stopped):
        label(model="fake:typo")
    server.reply = answer
    assert label()["failed"] == 0


def test_files_that_change_during_the_job_are_not_mixed_in_or_lost(server):
    write_texts(posts(5))
    label(progress=lambda *_: write_texts(["other"]))
    assert_labelled(posts(5))
    with pytest.raises(InputError, match="exists already"):
        label("new.csv", progress=lambda *_: Path("new.csv").write_text("mine"))
    assert Path("new.csv").read_text() == "mine"


def test_a_second_run_on_one_output_is_turned_away(server):
    def second(*_):
        with pytest.raises(Stopped, match="Another command"):
            label(Path("out.csv").resolve())
        tries.append(1)

    tries = []
    write_texts(posts(5))
    label(progress=second)
    assert tries
    assert_labelled(posts(5))


def test_work_files_are_private_and_unseen_by_git(server):
    subprocess.run(["git", "init", "-q"], check=True)
    write_texts(posts(2))
    label()
    status = subprocess.run(["git", "status", "-suall"], capture_output=True, text=True).stdout
    assert status.split()[1::2] == ["in.csv", "t.json"]
    for path in (JOURNAL.parent, *JOURNAL.parent.glob("*.sqlite")):
        assert not path.stat().st_mode & 0o077


def test_newer_formats_are_refused(server):
    server.reply = refusing("post number 0")
    write_texts(posts(2))
    label()
    with closing(sqlite3.connect(JOURNAL)) as journal:
        journal.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match=r"rows\.sqlite: its format is 2"):
        label()
    Path("out.csv.meta.json").write_text(json.dumps(side_file() | {"format": 2}))
    with pytest.raises(InputError, match=r"meta\.json: its format is 2"):
        label()


def test_a_damaged_journal_is_named_and_costs_nothing_to_replace(server):
    write_texts(posts(5))
    label()
    Path("out.csv").unlink()
    JOURNAL.write_text("not a database" * 100)
    with pytest.raises(InputError, match="is damaged"):
        label()
    JOURNAL.unlink()
    assert label()["usage"]["calls"] == 0


def test_a_pipe_is_refused_as_input(server):
    os.mkfifo("in.csv")
    with pytest.raises(InputError, match="must be a file"):
        label()
