"""Re-rankers, the generator and descriptions, against a scripted server."""

import json
import random
from pathlib import Path

import pytest

from promptopt.stages.retrieve.rerank import mean_rank
from tests.fake_server import Reply
from tests.linking.conftest import (
    CODES,
    LAY,
    SPELLING,
    asked_about,
    names,
    right_name,
    write_corpus,
    write_terms,
)
from tests.optimize.scripts import SINGLE, rule, with_analyst

EVERY_TERM = "retrieve.aids=[]", "rerank.take=24", "rerank.earlier=0", "rerank.below=null"


def start(cli, *settings, recipe="link-llm", more=SPELLING):
    options = [word for setting in settings for word in ("--set", setting)]
    cli("init", "t", *write_corpus(), "--model", "fake:m", "--recipe", recipe, *more, *options)


def terms(*said):
    return json.dumps({"terms": said})


def oracle(messages, schema):
    """Right in every role."""
    question, keys = messages[-1]["content"], list(schema["properties"])
    if keys[0] == "1":
        phrases = json.loads(question[question.index("{") :])
        return json.dumps({n: {"phrase": p, "description": p} for n, p in phrases.items()})
    if keys[0] == "phrase":
        phrase = question.partition("⟦")[2].partition("⟧")[0] or question
        return json.dumps(
            {"phrase": phrase, "description": phrase if phrase in CODES else right_name(phrase)}
        )
    name = right_name(asked_about(messages)[0])
    return terms(name) if keys == ["terms"] else json.dumps({"term": name.lower()[:-1]})


def test_a_reranker_can_only_order_its_candidates(cli, code, server):
    start(cli, "rerank.take=3", "rerank.earlier=0", "rerank.below=null")

    def reply(messages, schema):
        last = asked_about(messages)[1][-1]
        return terms("Invented", "Vertigo NOS", last.upper(), last, 7)

    server.reply = reply
    [row] = code("otic pain")
    first, second, third = asked_about(server.requests[-1].messages)[1]
    assert names(row)[:3] == [third, first, second] and len(set(names(row))) == 10
    assert row["prediction_stage"] == "rerank" and row["prediction_confidence"] < 0.6


@pytest.mark.parametrize("reply", [terms("Invented"), terms(), Reply("No.", finish="refused")])
def test_a_failed_reranker_leaves_the_order_and_is_counted(cli, server, reply):
    start(cli, *EVERY_TERM)
    server.reply = lambda messages, schema: reply
    result = cli.json("eval", "t")
    before, after = result["findings"]["By phase"]
    assert result["failed"] == 0 and before | {"phase": 2} == after
    assert result["findings"]["Prompts"] == [{"stage": "main", "answers": 40, "failed": 40}]


def test_only_doubtful_mentions_are_asked_about(cli, code, server):
    start(cli)
    server.reply = lambda messages, schema: terms(*asked_about(messages)[1][:1])
    rows = code("night sweats", "pain")
    assert [row["prediction_stage"] for row in rows] == ["retrieve", "rerank"]
    assert [asked_about(seen.messages)[0] for seen in server.requests] == ["pain"]
    estimate = cli.json("label", "t.json", "in.jsonl", "-o", "new/o.csv", "--dry-run")["estimate"]
    assert estimate["calls"] == 1


@pytest.mark.slow
def test_several_models_share_one_prompt(cli, server):
    start(cli, *EVERY_TERM, "rerank.models=[fake:a, fake:b]", "rerank.weights=[2, 1]")
    server.reply = oracle
    result = cli.json("eval", "t")
    assert (result["score"], result["usage"]["calls"]) == (1, 80)
    assert {part["model"] for part in result["breakdown"]} == {"fake:a", "fake:b"}
    lines = {line["name"]: line for line in cli.json("ablate", "t")["variants"]}
    assert lines["rerank by fake:b alone"]["estimate"]["calls"] == 40
    assert lines["retrieve, before rerank"]["score"] < 0.5


def test_mean_rank():
    orders = [(("c", "b"), 1.0), (("b",), 1.0), (("a", "b", "c"), 1.0)]
    assert mean_rank(("a", "b", "c"), orders, 30) == ("b", "c", "a")  # 5, 34 and 61 in all.
    assert mean_rank(("a", "b", "c"), [*orders[:2], (orders[2][0], 60.0)], 30)[0] == "a"
    dice, given = random.Random(0), tuple("abcdefgh")
    for _ in range(100):
        order = tuple(dice.sample(given, dice.randrange(1, 9)))
        rest = tuple(code for code in given if code not in order)
        assert mean_rank(given, [(order, 1.0)], dice.randrange(1, 9)) == order + rest


@pytest.mark.slow
def test_optimize_improves_the_rerankers_prompt(cli, server):
    start(cli, *EVERY_TERM)

    def reply(messages, schema):
        knows = "Latin" in messages[0]["content"]
        return oracle(messages, schema) if knows else terms(asked_about(messages)[1][-1])

    server.reply = with_analyst([rule("Think of the Latin word.")], labels=reply)
    errors = cli.json("errors", "t")["errors"]
    assert errors[0]["gold"] in CODES and "⟦" in errors[0]["text"]
    result = cli.json("optimize", "t", "--only", "analyst", "--rounds", 1, *SINGLE)
    assert result["objective"] == "acc_at_1"
    assert result["test"]["before"] < 0.3 and result["test"]["after"] == 1


def test_the_generators_answer_snaps_to_the_dictionary(cli, code, server):
    start(
        cli,
        "retrieve.retrievers=[generator, ngrams]",
        "retrieve.fusion=best",
        recipe="link",
        more=(),
    )
    server.reply = oracle
    assert names(code("bad gut itch")[0])[0] == "Enteric pruritus"
    example = json.loads(server.requests[-1].messages[2]["content"])
    assert example["term"] in LAY.values()


def test_nearest_examples_go_by_the_mention_and_not_by_its_passage(cli, server):
    start(cli, "retrieve.retrievers=[generator]", recipe="link", more=())
    Path("prompts/t/generator/examples.yaml").write_text("near: [{id: near, nearest: 3}]")
    text = "Week 3: sudden knee puffiness, daily hip twitch, sudden knee twitch, ⟦ear itch⟧"
    shown = cli.json("show", "t", "--messages", "--stage", "generator", "--text", text)
    answers = [m["content"] for m in shown["messages"] if m["role"] == "assistant"]
    assert [json.loads(answer)["term"] for answer in answers] == ["Otic pruritus"] * 3


@pytest.mark.parametrize("fault", [None, "dropped", "shifted"])
def test_terms_are_described_in_packs_once(cli, code, server, tiny_embedding, fault):
    settings = "retrieve.retrievers=[description]", "retrieve.terms_a_request=12"
    start(cli, *settings, recipe="link", more=tiny_embedding)

    def reply(messages, schema):
        said = json.loads(oracle(messages, schema))
        if fault and said.get("1", {}).get("phrase") == "Patellar pain":
            said["1"], said["2"] = said["2"], said["1"]
            said = said if fault == "shifted" else {"1": said["2"]}
        return json.dumps(said)

    server.reply = reply
    cli("freeze", "t", "-o", "t.json")
    assert (
        cli.json("label", "t.json", "train.jsonl", "-o", "o.csv", "--dry-run")["estimate"]["calls"]
        == 162
    )
    assert names(code("knee ache")[0])[0] == "Patellar pain"
    assert len(server.requests) == 2 + 1 + (12 if fault else 0)
    assert cli.json("eval", "t")["usage"]["calls"] == 40


def test_the_papers_recipe_runs_phase_by_phase(cli, server, tiny_embedding):
    start(cli, recipe="meddra-hybrid", more=tiny_embedding)
    server.reply = oracle
    result = cli.json("eval", "t")
    assert [line["acc_at_1"] for line in result["findings"]["By phase"]] == [1, 1, 1]
    stages = {part["stage"]: part["calls"] for part in result["breakdown"]}
    assert stages == {"describe-terms": 1} | dict.fromkeys(
        ["describe-mentions", "generator", "shortlist", "main"], 40
    )
    assert cli.json("train", "t")["usage"]["calls"] == 0
    assert cli.json("errors", "t", "--stage", "generator")["wrong"] == 0
    assert "no gold answers" in cli.refused("optimize", "t", "--stage", "describe-mentions")
    assert "Mention: sore" in cli("show", "t", "--messages", "--text", "sore").out
    assert "glossary" in cli("show", "t", "--messages", "--stage", "describe-terms").out


@pytest.mark.real_model
def test_a_real_embedding_model_knows_lay_words(cli, code):
    cli("init", "t", *write_terms())
    rows = code("sweating in bed at night", "not hungry")
    assert [names(row)[0] for row in rows] == ["Night sweats", "Loss of appetite"]
    assert not Path("t.weights").exists()
