"""The large changes: each is found when it alone helps, is sized, and survives `freeze`."""

import json
import re
from pathlib import Path

import pytest

from tests.corpora import DRUGS, FALSE_FRIEND, labeller, write_rows
from tests.fake_server import Reply, Rules
from tests.optimize.scripts import (
    FIRST_MESSAGES,
    MINER,
    files_of,
    has_symptom,
    label,
    small,
    texts,
    trials,
)

pytestmark = pytest.mark.slow

NOTE = "How the annotators treated"


def helped_by(helps):
    """A labeller that finds nothing until it gets this help, and is right from then on."""

    def reply(messages, schema):
        if "rules" in schema["properties"]:
            return json.dumps({"rules": ["Heed the body.", small("classify")["train"][0]["text"]]})
        answer = json.loads(label(helps(messages, schema) and has_symptom(messages)))
        return json.dumps(dict.fromkeys(schema["properties"], "Well.") | answer)

    return reply


def add_example(item):
    with Path("prompts/t/examples.yaml").open("a") as file:
        file.write(f"mine:\n  - {json.dumps({'id': 'mine', **item})}\n")


def kept(result):
    return [tried["name"] for tried in result["tried"] if tried["version"]]


def labelled_score(cli, *options):
    cli("label", "t.json", "data/dev.jsonl", "-o", "out.jsonl", *options)
    score = cli.json("score", "data/dev.jsonl", "out.jsonl")["score"]
    Path("out.jsonl").unlink()
    return score


def assert_frozen_asks_alike(cli, server):
    def asked(model):
        return sorted(
            str((r.messages, r.schema)) for r in server.requests if r.body["model"] == model
        )

    cli("freeze", "t", "-o", "t.json")
    assert labelled_score(cli, "--model", "fake:a") == 1
    cli("eval", "t", "--model", "fake:b")
    assert asked("a") == asked("b")


@pytest.mark.parametrize(
    ("name", "helps"),
    [
        ("8 nearest examples", lambda messages, _: len(messages) == FIRST_MESSAGES + 2 * 8),
        ("60 fixed examples", lambda messages, _: len(messages) > FIRST_MESSAGES + 2 * 32),
        ("notes on phrases", lambda messages, _: NOTE in messages[-1]["content"]),
        ("reasoning", lambda _, schema: next(iter(schema["properties"])) == "reasoning"),
        ("guideline", lambda messages, _: "Heed the body." in messages[0]["content"]),
    ],
)
def test_the_one_change_that_helps_is_kept(cli, server, start, name, helps):
    start("classify")
    if "examples" not in name:
        add_example({"nearest": 1, "locked": True})  # So no other examples are raced.
    server.reply = helped_by(helps)
    result = cli.json("optimize", "t")
    assert (kept(result), result["test"]["after"], result["gain_shown"]) == ([name], 1, True)
    assert_frozen_asks_alike(cli, server)


def test_a_guideline_is_sized_to_the_context_and_judged_on_rows_it_did_not_read(cli, server, start):
    start("classify")
    labels = helped_by(lambda messages, _: "Heed the body." in messages[0]["content"])

    def short_context(messages, schema):
        if messages[-1]["content"].count(" -> ") > 40:
            return Reply("This model's maximum context length is 900 tokens.", status=400)
        return labels(messages, schema)

    server.reply = short_context
    assert kept(cli.json("optimize", "t", "--only", "analyst")) == ["guideline"]
    [trial] = trials()
    assert (len(trial["read"]), len(trial["edits"])) == (30, 1)
    [*_, read] = (r.messages[-1]["content"] for r in server.requests if "rules" in str(r.schema))
    judged = {r.messages[-1]["content"] for r in server.requests if "Heed" in str(r.messages[0])}
    assert judged & texts("classify", "train") and not any(text in read for text in judged)


def fixed_examples():
    return next(int(t["strategy"].split()[0]) for t in trials() if "fixed" in t["strategy"])


def test_fixed_examples_are_sized_to_the_context(cli, server, start):
    start("classify", settings="limits: {nearest: 1}")
    server.rules = Rules(context=1400)
    server.reply = helped_by(lambda messages, _: len(messages) > FIRST_MESSAGES)
    result = cli.json(*MINER)
    assert 24 <= fixed_examples() < 60
    assert (result["test"]["after"], result["test"]["failed"]) == (1, 0)


def test_no_change_may_cost_more_to_label_with_than_the_user_allows(
    cli, server, start, monkeypatch
):
    start("classify")
    assert "price of fake:m is unknown" in cli.refused(*MINER, "--max-cost-per-1000", 1.1)
    monkeypatch.setenv("FAKE_PRICES", "1,1,1")
    server.reply = helped_by(lambda messages, _: len(messages) > FIRST_MESSAGES)
    result = cli.json(*MINER, "--max-cost-per-1000", 1.1)
    assert result["version"] == 2 and 24 <= fixed_examples() < 60
    assert all(0 < tried["cost_per_1000"] <= 1.1 for tried in result["tried"])
    [dear] = [trial for trial in trials() if trial["verdict"] == "refused"]
    assert dear["strategy"] == "32 nearest examples" and "for 1,000 rows" in dear["why"]


def test_retrieved_examples_count_in_limits_and_estimates(cli, server):
    splits = small("classify")
    for number, row in enumerate(splits["train"]):
        row["text"] += "".join(f" Line {number} of {n}." for n in range(60))
    cli("init", "t", *files_of(splits), "--model", "fake:m")
    path = Path("tasks/t.yaml")
    path.write_text(path.read_text() + "limits: {prompt_tokens: 3000}\n")
    cli("submit", "t", "-m", "Set a limit", "--force")
    plain = cli.json(*MINER, "--dry-run")["least"]["input_tokens"]
    add_example({"nearest": 16})
    assert "limit of 3000 prompt tokens" in cli.json("submit", "t", "-m", "r", status=1)["reason"]
    least = cli.json(*MINER, "--dry-run")["least"]
    used = cli.json("eval", "t", "--limit", 5)["usage"]
    assert least["input_tokens"] > 2 * plain
    assert least["input_tokens"] / least["calls"] == pytest.approx(
        used["input_tokens"] / 5, rel=0.4
    )


def test_no_nearest_examples_means_no_train_in_the_frozen_file(cli, start):
    start("classify", settings="limits: {nearest: 0}")
    cli(*MINER)
    cli("freeze", "t", "-o", "t.json")
    assert sum(text in Path("t.json").read_text() for text in texts("classify", "train")) == 8


@pytest.mark.parametrize("item", [{"train": 100}, {"phrases": 64}])
def test_a_train_row_learns_nothing_from_itself_or_its_copies(cli, server, item):
    splits = small("spans")
    text = "Nobody warned me that the zorblax would last all through the long winter"
    own = {"text": text, "spans": [{"start": 26, "end": 33, "type": "symptom"}]}
    splits["train"] += [own, own | {"text": f"{text} again"}, own | {"text": text.upper()}]
    cli("init", "t", *files_of(splits), "--model", "fake:m")
    Path("prompts/t/examples.yaml").write_text("")
    Path("prompts/t/ontology.yaml").write_text("")
    add_example(item)
    cli("errors", "t")
    times = {
        str(r.messages).lower().count("zorblax")
        for r in server.requests
        if text in r.messages[-1]["content"]
    }
    assert times == {1}
    assert str(cli.json("show", "t", "--messages", "--text", "zorblax")).count("zorblax") > 1


def test_classes_are_corrected_through_freeze_and_for_one_model_alone(cli, server):
    splits = small("classify")
    for number, row in enumerate(row for rows in splits.values() for row in rows):
        row["text"] += " Ouch ouch." * (number % 6 == 1)
    cli("init", "t", *files_of(splits), "--model", "fake:m")
    add_example({"nearest": 1, "locked": True})
    server.reply = lambda m, s: label(has_symptom(m) and "Ouch" not in m[-1]["content"])
    assert_corrected(cli, cli.json(*MINER, "--model", "fake:tiny-1b"))


def test_spans_are_corrected_through_freeze_and_for_one_model_alone(cli, server, start):
    start("spans")
    add_example({"nearest": 1, "locked": True})

    def blind_to_drugs(messages, schema):
        told = {"content": f"{FALSE_FRIEND} {messages[-1]['content'].rpartition('The text:')[2]}"}
        question = {"content": messages[-1]["content"].rpartition("The text:\n")[2]}
        answer = json.loads(labeller([told, question], schema))
        return json.dumps(answer | {"drug": []})

    server.reply = blind_to_drugs
    assert_corrected(cli, cli.json(*MINER, "--model", "fake:tiny-1b"))
    assert not any(drug in Path("tasks/t.yaml").read_text() for drug in DRUGS)


def assert_corrected(cli, result):
    assert kept(result) == ["correction"]
    assert result["test"]["after"] > result["test"]["before"]
    cli("freeze", "t", "-o", "t.json")
    assert labelled_score(cli) == result["dev"]["after"] > result["dev"]["before"]
    assert labelled_score(cli, "--model", "fake:other") == result["dev"]["before"]


def test_a_threshold_set_by_hand_decides_for_its_model(cli, server, start):
    start("classify", settings="thresholds: {main: {model: 'fake:m', at: 0.3}}")

    def timid(messages, schema):
        chance = 0.4 if has_symptom(messages) else 0.1
        return Reply(label(False), probabilities={"yes": chance, "no": 1 - chance})

    server.reply = timid
    assert cli.json("submit", "t", "-m", "Be bolder")["dev"] == {"before": 0, "after": 1}
    assert cli.json("eval", "t", "--model", "fake:other")["score"] == 0


def test_the_first_version_asks_the_question_in_words(cli):
    question = "does the writer report a complaint?"
    cli("init", "t", *files_of(small("classify")), "--question", question)
    assert question in Path("prompts/t/instruction.yaml").read_text().replace("\n    ", " ")
    rows = [
        {"text": row["text"], "side_effect": row["label"]} for row in small("classify")["train"]
    ]
    cli("init", "u", "--train", write_rows("u.csv", rows), "--label-column", "side_effect")
    assert re.search(
        r"is\s+it\s+a\s+case\s+of\s+side\s+effect\?", cli("show", "u", "--messages").out
    )


def test_the_first_version_shows_no_example_that_the_rest_of_train_contradicts(cli):
    def post(number):
        other = "rash" if number % 8 else "ache"
        text = f"Note {number} says headache and {other} on day {number * 7}"
        start = text.index("headache")
        spans = [{"start": start + 13, "end": start + 17, "type": "symptom"}]
        if number % 8:
            spans.append({"start": start, "end": start + 8, "type": "symptom"})
        return {"text": text, "spans": spans}

    splits = small("spans") | {"train": [post(number) for number in range(100, 164)]}
    for seed in range(3):
        cli("init", f"t{seed}", *files_of(splits), "--seed", seed)
        shown = cli("show", f"t{seed}", "--messages").out
        assert shown.count("headache and rash on") >= 4 and "headache and ache" not in shown
