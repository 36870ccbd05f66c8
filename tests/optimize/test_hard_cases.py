"""Runs with odd labellers, odd analysts and odd corpora."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import git
from tests.corpora import rows_of, write_rows
from tests.fake_server import Reply
from tests.optimize.scripts import (
    ANALYST,
    EVERY_SYMPTOM,
    files_of,
    has_symptom,
    hashes,
    is_analyst,
    label,
    rule,
    small,
    with_analyst,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Reply("No.", finish="refused"), "the model refused"), ('{"label": "', "broken JSON")],
)
def test_failed_rows_are_explained_and_set_the_exit_status(cli, start, server, reply, cause):
    start("classify")
    server.reply = lambda messages, schema: reply
    for command in ((*ANALYST, "--rounds", 1), ("eval", "t")):
        outcome = cli(*command, status=3)
        assert "30 of 30 rows failed" in outcome.err
        assert cause in outcome.err


def test_a_perfect_start_pays_for_no_round(cli, start, server):
    start("classify")
    server.reply = lambda messages, schema: label(has_symptom(messages))
    result = cli.json("optimize", "t")
    assert (result["stopped"], result["rounds"], result["test"]["after"]) == ("plateau", 0, 1)
    assert len(server.requests) == 30 + 20


def test_the_race_and_the_analyst_aim_at_the_chosen_objective(cli, start, server):
    def bold_when_told(messages, schema):
        if "Say yes" in messages[0]["content"]:
            return label(True)
        return label(
            has_symptom(messages) and not re.search("(Mon|Tues|Fri)day", messages[-1]["content"])
        )

    start("classify")
    server.reply = with_analyst([rule("Say yes.")], labels=bold_when_told)
    result = cli.json(*ANALYST, "--rounds", 1, "--objective", "recall/language")
    assert result["dev"]["before"] < result["dev"]["after"] == 1
    [asked] = [request for request in server.requests if is_analyst(request.schema)]
    assert "The score to raise is recall." in asked.messages[-1]["content"]
    assert cli.json("errors", "t")["objective"] == "recall"


def test_a_run_ends_well_once_every_train_row_is_an_example(cli, server):
    rows = rows_of("classify", "train")[:2] + rows_of("classify", "train")[5:9:2]
    cli("init", "t", *files_of(small("classify") | {"train": rows}), "--model", "fake:m")
    Path("prompts/t/examples.yaml").write_text("")
    hashed = [error["row"] for error in cli.json("errors", "t", "--search", "got")["matches"]]
    edits = [{"action": "add_train_row", "category": "types", "row": row} for row in hashed]
    server.reply = with_analyst(edits)
    result = cli.json(*ANALYST)
    assert (result["version"], result["rounds"], result["stopped"]) == (3, 1, "plateau")
    assert result["test"]["after"] is not None


def test_examples_that_cover_every_group_are_refused_before_anything_is_spent(cli, server):
    cli.init("classify", "--group-column", "language")
    assert "group" in cli.refused("optimize", "t")
    assert server.requests == []


def test_a_prompt_that_is_over_its_limits_already_says_so(cli, start):
    start("spans")
    path = Path("tasks/t.yaml")
    path.write_text(path.read_text() + "limits: {prompt_tokens: 50}\n")
    assert "prompt_tokens" in cli(*ANALYST, "--rounds", 1).err


def test_long_documents_do_not_fill_the_first_prompt_with_examples(cli):
    rows = [
        {"text": f"Report {n}. " + f"Line {n} of a long story. " * 400, "label": n % 2}
        for n in range(40)
    ]
    cli("init", "t", "--train", write_rows("train.csv", rows), "--model", "fake:m")
    assert len(cli("show", "t", "--messages").out) < 4 * 6000


@pytest.mark.parametrize("odd", ["\ud83d", "\0\x85\u2028\r- [a]: {b} # c\n*d"])
def test_no_text_from_an_analyst_breaks_the_run(cli, start, server, odd):
    start("classify")
    edits = [rule(odd + "Mind.", odd), rule("Be brief.") | {"group": odd}, rule(EVERY_SYMPTOM)]
    server.reply = with_analyst(edits)
    result = cli.json(*ANALYST, "--rounds", 1)
    assert result["version"] > 1
    assert cli.json(*ANALYST, "--rounds", 1)["run"] == result["run"]
    assert git("status", "--porcelain", "tasks", "prompts") == ""


def test_rows_that_end_in_half_an_emoji_are_labelled_and_learnt_from(cli):
    splits = small("classify")
    splits["train"] = [row | {"text": row["text"] + " \ud83d"} for row in splits["train"]]
    cli("init", "t", *files_of(splits), "--model", "fake:m")
    assert cli.json("optimize", "t", "--rounds", 1, "--train-rows", 16)["version"] > 1


def test_ctrl_c_at_the_review_question_commits_nothing(cli, start, server):
    start("spans")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    command = [sys.executable, "-m", "promptopt", *map(str, ANALYST), "--review"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        shown = b""
        while b"Commit it?" not in shown:
            shown += (more := process.stderr.read1())
            assert more, shown
        process.send_signal(signal.SIGINT)
        process.communicate(b"\n", timeout=60)
    assert (process.returncode, len(hashes(cli))) == (1, 1)


def test_a_run_in_a_fresh_clone_keeps_the_data_out_of_git(cli, start, workspace, monkeypatch):
    start("spans")
    git("clone", ".", "../clone")
    (workspace / "data").rename("../clone/data")
    monkeypatch.chdir("../clone")
    cli(*ANALYST, "--rounds", 1)
    assert git("status", "--porcelain", "data") == ""
