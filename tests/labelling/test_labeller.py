"""The Python API."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest

from promptopt.api.labeller import Labeller
from promptopt.data.records import read_records
from promptopt.errors import BudgetSpent, InputError, Stopped
from promptopt.models import Answer, Tokens
from promptopt.models.endpoints import ENGINES
from tests.fake_server import Reply
from tests.labelling.chains import coded, freeze_detector, write_lines
from tests.labelling.conftest import (
    SPANS,
    answer,
    asked,
    freeze,
    label_of,
    posts,
    refusing,
    texts_sent,
    write_texts,
)

TEXTS = ["took aspirin", "", "it gave me a rash", "took aspirin"]


@pytest.mark.parametrize("task", ["classify", "spans", "chain"])
def test_rows_come_back_as_the_command_writes_them(cli, chain, task):
    files = {"classify": chain[:1], "spans": chain[1:2], "chain": chain}[task]
    rows = [{"n": n, "text": text, "prediction_stage": "old"} for n, text in enumerate(TEXTS)]
    cli("label", *files, write_lines("in.jsonl", rows), "-o", "out.jsonl", status=3)
    cli("label", *files, "in.jsonl", "-o", "out.parquet", status=3)
    written = [record.values for record in read_records("out.parquet")]
    with Labeller(*files) as labeller:
        assert labeller.label(rows) == written
        assert list(labeller.label(iter(rows))[0]) == list(written[0])
        assert labeller.label(datasets.Dataset.from_list(rows)).to_list() == written
        assert list(labeller.label(pd.DataFrame(rows)).columns) == list(written[0])
    assert rows[0] == {"n": 0, "text": TEXTS[0], "prediction_stage": "old"}


def test_strings_give_dicts_and_a_missing_one_fails(server, caplog):
    rows = Labeller("t.json").label(["a", None, float("nan")])
    assert [row["predicted_label"] for row in rows] == [label_of("a"), None, None]
    assert rows[0]["text"] == "a"
    assert "2 of 3 rows failed: the text is empty. The first is rows[1]" in caplog.text


def test_a_frame_keeps_its_index_and_types_and_is_not_changed(server):
    freeze("t.json", SPANS)
    frame = pd.DataFrame(
        {
            "body": pd.array(["aspirin", pd.NA, "aspirin"], "string"),
            7: pd.array([1, None, 3], "Int64"),
            "list": [np.array([1, 2]), None, np.array([])],
        },
        index=pd.Index(["b", "a", "b"], name="key"),
    )
    before = frame.copy()
    found = Labeller("t.json").label(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(found.iloc[:, :3], before)
    span = {"start": 0, "end": 7, "type": "drug", "text": "aspirin"}
    assert found["predicted_spans"].tolist() == [[span], None, [span]]
    assert texts_sent(server) == ["aspirin"]
    assert Labeller("t.json").label(frame["body"]).index.equals(frame.index)


def test_a_dataset_keeps_its_order_and_features_and_writes_no_file(server):
    freeze("t.json", pipeline={"type": "prompt", "context": ["language"]})
    rows = datasets.Dataset.from_dict({"text": posts(4), "language": ["de", "en"] * 2})
    rows.class_encode_column("language").save_to_disk("saved")
    given = datasets.load_from_disk("saved").select([3, 0], keep_in_memory=True)
    files = set(Path().rglob("*"))
    found = Labeller("t.json").label(given.with_format("numpy"))
    assert list(found["text"]) == ["post number 3", "post number 0"]
    assert found.features["language"] == given.features["language"]
    assert sorted(texts_sent(server)) == ["[de] post number 0", "[en] post number 3"]
    assert set(Path().rglob("*")) == files


def test_no_rows_give_no_rows_of_the_same_sort(server):
    labeller = Labeller("t.json")
    assert labeller.label([]) == []
    assert "predicted_label" in labeller.label(pd.DataFrame({"text": []})).columns
    assert "predicted_label" in labeller.label(datasets.Dataset.from_dict({"text": []})).features


def test_a_document_gives_a_row_for_each_mention_under_its_own_index(chain):
    frame = pd.DataFrame(
        {"text": ["rash, nausea", "x"], "mentions": [["rash", "nausea"], []]}, [5, 9]
    )
    found = Labeller(chain[2]).label(frame)
    assert found.index.tolist() == [5, 5]
    assert [terms[0]["id"] for terms in found["predicted_terms"]] == ["T1", "T3"]
    assert Labeller(chain[2]).label(["rash"])[0]["predicted_terms"][0]["id"] == "T1"


@pytest.mark.parametrize("pack", [1, 3])
def test_later_calls_pay_only_for_new_and_failed_rows(server, pack):
    labeller = Labeller("t.json")
    server.reply = refusing("post number 1")
    assert labeller.label(posts(4), pack=pack)[1]["prediction_status"] == "failed"
    labeller.label(["something else"])
    server.reply, calls = answer, len(server.requests)
    assert labeller.usage["calls"] == calls
    server.requests.clear()
    for _ in range(2):
        assert labeller.estimate(posts(5)[::-1], pack=pack)["llm_rows"] == 2
        assert labeller.estimate(posts(5)[::-1], pack=pack)["estimate"]["calls"] == 2
    rows = labeller.label(posts(5)[::-1], pack=pack)
    assert [row["predicted_label"] for row in rows] == [label_of(t) for t in posts(5)[::-1]]
    assert sorted(texts_sent(server)) == ["post number 1", "post number 4"]


def test_a_stopped_call_keeps_its_answers_and_leaves_no_file(server):
    labeller = Labeller("t.json")
    with pytest.raises(BudgetSpent):
        labeller.label(posts(6), max_calls=4)
    labeller.label(posts(6), max_calls=2)
    assert sorted(texts_sent(server)) == posts(6)
    assert [path.name for path in Path().iterdir()] == ["t.json"]


@pytest.mark.parametrize("in_memory", [True, False])
def test_usage_counts_every_answer_of_a_call_that_was_stopped(server, in_memory):
    answered = []

    async def slow_until_out_of_credit(messages, schema):
        if asked(messages, schema) == ["post number 70"]:
            return Reply("No credit", status=429, code="insufficient_quota")
        await asyncio.sleep(0.2 * (asked(messages, schema)[0] in posts(64)))
        answered.append(1)
        return answer(messages, schema)

    server.reply, labeller = slow_until_out_of_credit, Labeller("t.json")
    with pytest.raises(Stopped, match="out of credit"):
        if in_memory:
            labeller.label(posts(128), concurrency=128)
        else:
            labeller.label_file(write_texts(posts(128)), "out.csv", concurrency=128)
    assert labeller.usage["calls"] == len(answered) > 1


def test_a_cache_folder_serves_a_later_labeller(server):
    for _ in range(2):
        Labeller("t.json", cache="kept").label(posts(2))
    assert len(server.requests) == 2
    assert not Path("kept/.promptopt").stat().st_mode & 0o077


def test_every_method_works_inside_a_running_loop(chain):
    async def cell():
        with Labeller(*chain) as labeller:
            rows = labeller.label(TEXTS[2:3])
            result = labeller.label_file(write_texts(TEXTS[2:]), "out.csv")
            scores = labeller.evaluate([{"text": TEXTS[2], "codes": "T1"}])
            return coded(rows[0]), result["rows"], scores["score"], labeller.estimate(["x"])["rows"]

    assert asyncio.run(cell()) == ([("rash", "Rash")], 2, 1, 1)


class Engine:
    """Stands in for a local model, and notes when it is made and closed."""

    events = []  # noqa: RUF012

    def __init__(self, name, settings):
        self.identity = json.dumps([name, settings])
        self.events.append(("made", settings))

    async def ask(self, request):
        return Answer('{"label": "yes"}', tokens=Tokens(1))

    async def close(self):
        self.events.append("closed")


def test_local_models_stay_loaded_and_each_task_keeps_its_engine_settings(server, monkeypatch):
    monkeypatch.setitem(ENGINES, "local", f"{__name__}:Engine")
    monkeypatch.setattr(Engine, "events", [])
    freeze("t.json", model="local:m")
    freeze_detector(model="local:m", models={"engine": {"local": {"revision": "old"}}})
    with Labeller("detect.json", "t.json", "t.json") as labeller:
        labeller.label(["one"])
        labeller.label_file(write_texts(["two"]), "out.csv")
        assert Engine.events == [("made", {"revision": "old"}), ("made", {})]
    assert Engine.events[2:] == ["closed"] * 2
    with pytest.raises(InputError, match="has been closed"):
        labeller.label(["three"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a text", "Put a single row in a list"),
        ({"text": "a"}, "Put a single row in a list"),
        (["a", 7], r"rows\[1\]: a row must be"),
        ([{"words_of": "a"}], "The columns are 'words_of'"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "the same name"),
    ],
)
def test_bad_rows_are_refused_before_any_call(server, rows, message):
    with pytest.raises(InputError, match=message):
        Labeller("t.json").label(rows)
    assert not server.requests


def test_an_option_for_files_is_not_silently_ignored(server):
    with pytest.raises(TypeError, match="'dry_run'"):
        Labeller("t.json").label(["a"], dry_run=True)


@pytest.mark.slow
def test_lists_need_neither_pandas_nor_datasets(server):
    code = (
        "import sys; from promptopt.api.labeller import Labeller; Labeller('t.json').label(['a']); "
        "print({'pandas', 'datasets', 'torch'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
