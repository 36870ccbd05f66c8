"""Nested spans, and relations between spans."""

import json
from pathlib import Path

import pytest

from promptopt.data.rows import Row, Span
from promptopt.kinds.base import Prediction
from promptopt.kinds.spans.kind import Spans
from tests.corpora import SIZES, posts


def annotated(split):
    """Each text, with spans of which the last holds the others, and whether they are related."""
    for post in posts(split)[:24]:
        spans = [(span["start"], span["end"], span["type"]) for span in post["spans"]]
        related = len(spans) == 2
        yield post["text"], [*spans, (spans[0][0], spans[1][1], "event")] if related else spans


def write_brat(split):
    Path(split).mkdir()
    for n, (text, spans) in enumerate(annotated(split)):
        lines = [f"T{k}\t{label} {a} {b}\t{text[a:b]}" for k, (a, b, label) in enumerate(spans)]
        lines += ["R1\tcauses Arg1:T1 Arg2:T0\t"] * (len(spans) == 3)
        Path(split, f"{n}.txt").write_text(text)
        Path(split, f"{n}.ann").write_text("".join(f"{line}\n" for line in lines))
    return split


def write_label_studio(split):
    tasks = []
    for n, (text, spans) in enumerate(annotated(split)):
        values = [{"start": a, "end": b, "text": text[a:b], "labels": [x]} for a, b, x in spans]
        results = [{"id": f"s{k}", "type": "labels", "value": v} for k, v in enumerate(values)]
        relation = {"type": "relation", "from_id": "s0", "to_id": "s1", "direction": "left"}
        results += [relation | {"labels": ["causes"]}] * (len(spans) == 3)
        tasks.append({"id": n, "data": {"text": text}, "annotations": [{"result": results}]})
    Path(f"{split}.json").write_text(json.dumps(tasks))
    return f"{split}.json"


def gold(messages, schema):
    text = messages[-1]["content"]
    spans = next(spans for split in SIZES for own, spans in annotated(split) if own == text)
    quotes = [{"text": text[a:b], "type": label} for a, b, label in spans]
    if "relations" not in schema["properties"]:
        types = schema["properties"]
        return json.dumps({x: [q["text"] for q in quotes if q["type"] == x] for x in types})
    pairs = [(quotes[1]["text"], quotes[0]["text"])] if len(spans) == 3 else []
    relations = [{"type": "causes", "from": a, "to": b} for a, b in pairs]
    return json.dumps({"spans": quotes, "relations": relations})


@pytest.mark.parametrize("write", [write_brat, write_label_studio])
@pytest.mark.parametrize("relations", [False, True])
def test_a_model_that_answers_the_gold_scores_1(cli, server, write, relations):
    options = [part for split in SIZES for part in (f"--{split}", write(split))]
    options += ["--label-column", "spans", "--label-column", "relations"] * relations
    cli("init", "t", *options, "--model", "fake:m")
    server.reply = gold
    result = cli.json("eval", "t")
    assert result["score"] == 1
    assert result["by_label"]["relations" if relations else "event"]["support"] == 6
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", options[5], "-o", "out.jsonl")
    assert Path("out.jsonl").read_text().count('"type": "event"') >= 6
    if not relations:
        as_tags = "-o", "out.conll", "--on-failure", "nothing"
        assert "cannot hold nested" in cli.refused("label", "t.json", options[5], *as_tags)


def test_a_correction_keeps_the_models_nested_spans_but_adds_no_overlap():
    kind, row = Spans(["part", "symptom"], nested=True), Row("sharp chest pain")
    said = kind.read({"part": ["chest"], "symptom": ["chest pain"]}, row, None)
    assert said.value == (Span(6, 11, "part"), Span(6, 16, "symptom"))
    chances = dict.fromkeys(said.value, 0.9) | {Span(0, 16, "symptom"): 0.8}
    assert kind.corrected(Prediction(said.value), chances, 0.5).value == said.value
    assert len(Spans(kind.labels).read({"part": ["chest", "chest pain"]}, row, None).value) == 1
