"""The judge as a plain prompt, and the whole judge-vote recipe on a tiny model."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest

from promptopt.training.lora import fit
from tests.corpora import SYMPTOMS, find, labeller, write_corpus
from tests.fake_server import Reply

PLAIN = "--recipe", "judge", "--set", "judge.model=fake:judge"


def always_no_then(judge):
    def reply(messages, schema):
        if "provisional label: " in messages[-1]["content"]:
            return judge(messages, schema)
        return json.dumps({"label": "no"})

    return reply


def oracle(messages, schema):
    return json.dumps({"label": "yes" if find(messages[-1]["content"], {"s": SYMPTOMS}) else "no"})


def test_a_judge_sees_the_provisional_label_and_overturns_it(cli, server):
    cli.init("classify", *PLAIN)
    server.reply = always_no_then(oracle)
    result = cli.json("eval", "t")
    assert (result["score"], result["usage"]["calls"]) == (1, 120)
    assert [(line["rows"], line["right"]) for line in result["findings"]["judge"]] == [(30, 30)] * 2
    asked = [r.messages[-1]["content"] for r in server.requests if r.body["model"] == "judge"]
    assert len(asked) == 60 and all("provisional label: no\n" in text for text in asked)
    scores = {line["name"]: line["score"] for line in cli.json("ablate", "t")["variants"]}
    assert scores == {"as trained": 1, "main": 0, "main + judge": 1}


def test_a_row_fails_if_its_judge_does(cli, server):
    cli.init("classify", *PLAIN)
    server.reply = always_no_then(lambda *_: Reply("No.", finish="refused"))
    assert cli.json("eval", "t", status=3)["failed"] == 60


def test_optimize_improves_a_plain_judge_and_freeze_keeps_its_examples(cli, server):
    cli.init("classify", *PLAIN)
    server.reply = always_no_then(labeller)
    result = cli.json("optimize", "t", "--only", "miner", "--rounds", 1)
    assert result["dev"]["after"] > result["dev"]["before"]
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", "data/dev.csv", "-o", "out.csv")
    assert cli.json("score", "data/dev.csv", "out.csv")["score"] == result["dev"]["after"]


def test_a_judge_needs_classes(cli):
    assert "checks classes" in cli.refused("init", "t", *write_corpus("spans"), *PLAIN)


def helper(messages, schema):
    """The teacher and the translator."""
    text = messages[-1]["content"]
    if "reason" in schema["properties"]:
        return json.dumps({"reason": "" if "Kofi" in text else f"Because {text[-8:]}"})
    return json.dumps({"translation": text[::-1]})


@pytest.fixture
def plans(monkeypatch):
    seen, fit_adapter = [], fit.fit_adapter
    monkeypatch.setattr(fit, "fit_adapter", lambda *a: seen.append(a[4]) or fit_adapter(*a))
    return seen


def test_judge_vote_runs_from_init_to_label(cli, start, server, plans):
    server.reply = helper
    quick = [
        f"{s}.lora.{k}" for s in ("classifier", "judge") for k in ("epochs=2", "batch_size=32")
    ]
    start("judge-vote", *quick, "classifier.lora.learning_rate=0.02", "judge.cases=40")
    helpers = "--set", "judge.teacher=fake:teacher", "--translator", "fake:translator"
    stages = cli.json("train", "t", *helpers, "--translate-into", "ja")["stages"]
    size = len(stages["vote"]["seated"])
    assert stages["vote"]["together"] >= max(stages["vote"]["alone"].values())

    *classifiers, judge, _ = plans
    learnt = len(classifiers[1].phases[0].examples)
    assert [len(c.phases[0].examples) for c in classifiers] == [2 * learnt, learnt] * 2
    reasons, verdicts = (step.examples for step in judge.phases)
    cases = Counter((e.answer, e.messages[-1].content.split("\n")[1]) for e in reasons)
    assert [*cases.values()] == [10] * 4
    for messages, answer, rationale in reasons:
        assert (
            rationale
            == ("" if "Kofi" in messages[-1].content else f"Because {answer[-8:].strip()}").strip()
        )
    assert sum(request.body["model"] == "teacher" for request in server.requests) == 40
    assert len(verdicts) == 120 + (120 - learnt) and not any(e.rationale for e in verdicts)

    lines = cli.json("ablate", "t", "--by", "language")["variants"]
    names = ["as trained", "classifier", "classifier + judge", f"vote, asking all {size}"]
    assert [line["name"] for line in lines] == names
    assert lines[0]["metrics"] == lines[3]["metrics"]
    assert lines[1]["score"] == stages["vote"]["alone"]["classifier"]
    assert set(lines[2]["by_column"]["groups"]) == {"en", "de", "fr"}

    cli("freeze", "t", "-o", "t.json")
    assert len(list(Path("t.weights").glob("*/adapter_model.safetensors"))) >= size
    cli("label", "t.json", "data/test.csv", "-o", "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(r["prediction_status"], r["prediction_stage"]) for r in rows] == [("ok", "vote")] * 40


def test_a_judge_of_a_plain_prompt_refits_on_dev_without_a_teacher(cli, server, tiny, plans):
    settings = "--set", f"judge.model=local:{tiny}", "--set", "judge.lora={epochs: 1}"
    cli.init("classify", "--recipe", "judge", *settings)
    judge = cli.json("train", "t", "--final")["stages"]["judge"]
    assert [len(plan.phases[0].examples) for plan in plans] == [120, 180]
    assert any("no rationales" in note for note in judge["notes"])
    assert cli.json("eval", "t", "--split", "test")["failed"] == 0


def test_a_fine_tuned_judge_that_lowers_dev_is_not_asked(cli, server, tiny):
    server.reply = oracle
    settings = "--set", f"judge.model=local:{tiny}", "--set", "judge.lora={epochs: 1}"
    cli.init("classify", "--recipe", "judge", *settings, "--set", "judge.cases=4")
    trained = cli.json("train", "t")
    assert "lowers dev from 1.000" in trained["stages"]["judge"]["notes"][-1]
    assert trained["dev"]["score"] == 1
    scores = {line["name"]: line["score"] for line in cli.json("ablate", "t")["variants"]}
    assert scores["main + judge"] < scores["as trained"] == 1
