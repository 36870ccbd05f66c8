"""Corpora with many span types, nested spans, or Japanese terms."""

import json
from pathlib import Path

from tests.corpora import rows_of, write_rows


def row(text, *marks):
    """Each mark is a phrase and its type, in the order of the text."""
    spans, at = [], 0
    for phrase, kind in marks:
        start = text.index(phrase, at)
        spans.append([start, at := start + len(phrase), kind])
    return {"text": text, "spans": spans}


def init(cli, rows, *options):
    train = write_rows("all.jsonl", rows)
    return cli.json(
        "init", "t", "--train", train, "--model", "fake:m", "--no-cross-validate", *options
    )


def test_one_phrase_can_have_two_types_in_a_text(cli, server):
    marks = [("QX", "gene"), ("QX", "illness"), ("QX", "gene")]
    rows = [row(f"Study {n}: QX causes QX unless QX is silent.", *marks) for n in range(40)]
    assert init(cli, rows)["style"] == "ordered"
    answer = {"spans": [{"text": text, "type": kind} for text, kind in marks]}
    server.reply = lambda messages, schema: json.dumps(answer)
    assert cli.json("eval", "t")["score"] == 1
    written = {"id": "mine", "text": "Our QX made QX, and so QX", "answer": answer["spans"]}
    Path("prompts/t/examples.yaml").write_text(json.dumps({"types": [written]}))
    shown = cli.json("show", "t", "--messages")
    assert json.loads(shown["messages"][2]["content"]) == answer
    assert list(shown["schema"]["properties"]) == ["spans"]
    assert "Many texts contain no span" not in shown["messages"][0]["content"]


def test_types_that_never_share_a_phrase_keep_the_shorter_answer(cli):
    assert init(cli, rows_of("spans", "train"))["style"] == "quotes"
    assert "Many texts contain no span" in cli("show", "t", "--messages").out


def test_a_long_katakana_name_is_one_term(cli):
    name = "ゼルバチノキサミドール"
    init(cli, [row(f"{n}日目に{name}を飲んだ", (name, "drug")) for n in range(40)])
    assert name in Path("prompts/t/ontology.yaml").read_text(encoding="utf-8")


def test_terms_that_match_a_row_by_chance_cost_no_other_term(cli):
    terms = ["dry mouth", "night sweats", "sore feet", "hiccups"]
    rows = [row(f"Day {n} brought {terms[n % 4]}.", (terms[n % 4], "ache")) for n in range(40)]
    dev = write_rows("dev.jsonl", [row("dry mouth, night sweats, sore feet, they said")])
    init(cli, rows, "--dev", dev, "--no-test")
    assert "hiccups" in Path("prompts/t/ontology.yaml").read_text()
    assert not cli.json("check", "t")["matches"]


def test_nested_gold_scores_full_marks_against_itself(cli):
    spans = [[0, 14, "ache"], [5, 14, "ache"]]
    gold = write_rows("gold.jsonl", [{"text": "sore left knee", "spans": spans}])
    assert cli.json("score", gold, gold)["metrics"]["relaxed_f1"] == 1


def test_tags_are_placed_by_their_own_tokens(cli):
    gold = write_rows("gold.jsonl", [row("A non-stop  ache", ("stop  ache", "ache"))])
    Path("said.conll").write_text("A O\nnon- O\nstop B-ache\nache I-ache\n")
    assert cli.json("score", gold, "said.conll")["score"] == 1
    Path("said.conll").write_text("Some O\nother O\ntext O\nstands B-ache\nhere I-ache\n")
    assert "not those of the gold" in cli.refused("score", gold, "said.conll")
