"""Runs with odd labellers, odd analysts and odd corpora."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import add_rule, git
from tests.corpora import DECOY, FALSE_FRIEND, SYMPTOMS, labeller, rows_of, write_corpus, write_rows
from tests.fake_server import Reply
from tests.optimize.scripts import SINGLE, hashes, is_analyst, rule, trials, with_analyst

ANALYST = ("optimize", "t", "--only", "analyst", *SINGLE)
EVERY_SYMPTOM = "Symptoms: " + ", ".join(sorted(SYMPTOMS))


def label(yes):
    return json.dumps({"label": "yes" if yes else "no"})


def has_symptom(messages):
    return any(symptom in messages[-1]["content"] for symptom in SYMPTOMS)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Reply("No.", finish="refused"), "the model refused"), ('{"label": "', "broken JSON")],
)
def test_failed_rows_are_explained_and_set_the_exit_status(cli, server, reply, cause):
    cli.init("classify")
    server.reply = lambda messages, schema: reply
    for command in (("optimize", "t", "--rounds", 1), ("eval", "t")):
        outcome = cli(*command, status=3)
        assert "60 of 60 rows failed" in outcome.err
        assert cause in outcome.err


def test_a_perfect_start_pays_for_no_round(cli, server):
    cli.init("classify")
    server.reply = lambda messages, schema: label(has_symptom(messages))
    result = cli.json("optimize", "t")
    assert (result["stopped"], result["rounds"], result["test"]["after"]) == ("plateau", 0, 1)
    assert len(server.requests) == 60 + 40


def test_the_train_screen_and_the_analyst_aim_at_the_chosen_objective(cli, server):
    def bold_when_told(messages, schema):
        if "Say yes" in messages[0]["content"]:
            return label(True)
        return label(has_symptom(messages) and "Monday" not in messages[-1]["content"])

    cli.init("classify")
    server.reply = with_analyst([rule("Say yes.")], labels=bold_when_told)
    result = cli.json(*ANALYST, "--rounds", 1, "--objective", "recall/language")
    assert result["dev"]["before"] < result["dev"]["after"] == 1
    [asked] = [request for request in server.requests if is_analyst(request.schema)]
    assert "The score to raise is recall." in asked.messages[-1]["content"]
    assert cli.json("errors", "t")["objective"] == "recall"


def test_pruning_spares_a_persons_rule_that_the_analyst_reworded(cli, server):
    cli.init("spans")
    add_rule("Never mark a guess.")
    text = "Never mark a guess. Some symptoms: " + ", ".join(sorted(SYMPTOMS[-9:]))
    rewrite = {"action": "rewrite", "reason": "More terms", "id": "mine", "text": text}
    server.reply = with_analyst([rewrite], [rule(EVERY_SYMPTOM)])
    cli(*ANALYST, "--rounds", 2)
    assert [trial["verdict"] for trial in trials()][:2] == ["accepted", "accepted"]
    assert "Never mark a guess." in Path("prompts/t/rules.yaml").read_text()


def test_a_run_ends_well_once_every_train_row_is_an_example(cli, server):
    rows = rows_of("classify", "train")[:2] + rows_of("classify", "train")[5:9:2]
    files = [f"--{s}={write_rows(f'{s}.csv', rows_of('classify', s))}" for s in ("dev", "test")]
    cli("init", "t", "--train", write_rows("train.csv", rows), *files, "--model", "fake:m")
    Path("prompts/t/examples.yaml").write_text("")
    hashed = [error["row"] for error in cli.json("errors", "t", "--search", "got")["matches"]]
    edits = [{"action": "add_train_row", "category": "types", "row": row} for row in hashed]
    turn = {"findings": "", "calls": [], "proposals": [{"reason": "All", "edits": edits}]}
    server.reply = lambda m, s: (
        json.dumps(turn) if "findings" in s["properties"] else labeller(m, s)
    )
    result = cli.json("optimize", "t", "--only", "analyst")
    assert (result["version"], result["rounds"], result["stopped"]) == (3, 1, "plateau")
    assert result["test"]["after"] is not None


def test_examples_that_cover_every_group_are_refused_before_anything_is_spent(cli, server):
    cli.init("classify", "--group-column", "language")
    assert "group" in cli.refused("optimize", "t")
    assert server.requests == []


def test_a_prompt_that_is_over_its_limits_already_says_so(cli):
    cli.init("spans")
    path = Path("tasks/t.yaml")
    path.write_text(path.read_text() + "limits: {prompt_tokens: 50}\n")
    assert "prompt_tokens" in cli("optimize", "t", "--only", "miner", "--rounds", 1).err


def test_the_miner_shortens_a_list_of_terms_that_matches_dev_by_chance(cli):
    def listed(*options):
        cli("init", "t", *options, "--model", "fake:m")
        Path("tasks/t.yaml").write_text(Path("tasks/t.yaml").read_text() + "limits: {nearest: 0}\n")
        cli("optimize", "t", "--only", "miner", "--rounds", 1)
        [trial] = [trial for trial in trials() if trial["strategy"] == "missed terms"]
        return trial["verdict"], trial["edits"][0]["item"]["text"].removeprefix("Look out for: ")

    options = write_corpus("spans")
    _, terms = listed(*options)
    for made in (".git", "tasks", "prompts", "runs"):
        shutil.rmtree(made)
    write_rows(options[3], [*rows_of("spans", "dev"), {"text": terms, "spans": []}])
    verdict, fewer = listed(*options)
    assert verdict != "refused"
    assert len(fewer) < len(terms)


def test_long_documents_do_not_fill_the_first_prompt_with_examples(cli):
    rows = [
        {"text": f"Report {n}. " + f"Line {n} of a long story. " * 400, "label": n % 2}
        for n in range(40)
    ]
    cli("init", "t", "--train", write_rows("train.csv", rows), "--model", "fake:m")
    assert len(cli("show", "t", "--messages").out) < 4 * 6000


@pytest.mark.parametrize("odd", ["\ud83d", "\0\x85\u2028\r- [a]: {b} # c\n*d"])
@pytest.mark.parametrize("field", ["reason", "group", "text"])
def test_no_text_from_an_analyst_breaks_the_run(cli, server, field, odd):
    cli.init("spans")
    edit = rule(EVERY_SYMPTOM)
    edit[field] = odd + EVERY_SYMPTOM if field == "text" else odd
    server.reply = with_analyst([edit, rule(f"Skip {FALSE_FRIEND}.")])
    result = cli.json(*ANALYST, "--rounds", 1)
    assert result["version"] > 1
    assert cli.json(*ANALYST, "--rounds", 1)["run"] == result["run"]
    assert git("status", "--porcelain", "tasks", "prompts") == ""


def test_rows_that_end_in_half_an_emoji_are_labelled_and_learnt_from(cli):
    rows = [row | {"text": row["text"] + " \ud83d"} for row in rows_of("spans", "train")]
    cli.init("spans", "--train", write_rows("cut.jsonl", rows))
    assert cli.json("optimize", "t", "--rounds", 1, "--train-rows", 30)["version"] > 1


def test_ctrl_c_at_the_review_question_commits_nothing(cli, server):
    cli.init("spans")
    server.reply = with_analyst([rule(EVERY_SYMPTOM), rule(f"Mark {DECOY}.")])
    command = [sys.executable, "-m", "promptopt", *ANALYST, "--rounds", "1", "--review"]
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


def test_a_run_in_a_fresh_clone_keeps_the_data_out_of_git(cli, workspace, monkeypatch):
    cli.init("spans")
    git("clone", ".", "../clone")
    (workspace / "data").rename("../clone/data")
    monkeypatch.chdir("../clone")
    cli("optimize", "t", "--only", "miner", "--rounds", 1)
    assert git("status", "--porcelain", "data") == ""
