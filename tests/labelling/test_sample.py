"""The sample chain, by the commands in tasks/README.md."""

import json
import shutil
from pathlib import Path

import pytest

from promptopt.data.records import read_records
from tests.conftest import git
from tests.labelling.chains import step_of

ROOT = Path(__file__).parents[2]
GOLD = "tasks/effects/test.jsonl"


@pytest.mark.slow
def test_with_right_spans_the_sample_codes_most_pairs(cli, server):
    """A scripted model gives the gold spans, and spelling alone codes them."""
    for folder in ("tasks", "prompts"):
        shutil.copytree(ROOT / folder, folder)
    git("init")
    spans = {row["text"]: [s["text"] for s in row["spans"]] for row, _ in read_records(GOLD)}

    def reply(messages, schema):
        [found] = (own for text, own in spans.items() if text in messages[-1]["content"])
        detected = {"label": "yes" if found else "no"}
        return json.dumps(detected if step_of(schema) == "detect" else {"Effect": found})

    server.reply = reply
    for task in ("ade", "effects"):
        cli("submit", task, "-m", "Starter prompt")
    assert "has changed" not in cli("train", "coding", "--set", "retrieve.retrievers=[ngrams]").err
    chain = [f"{task}.json" for task in ("ade", "effects", "coding")]
    for name in chain:
        cli("freeze", Path(name).stem, "-o", name)
    cli("label", *chain, GOLD, "-o", "events.jsonl", "--model", "fake:m")
    counts = cli.json("summarize", "events.jsonl", "--by", "drug")
    assert (counts["labelled"], counts["with_events"], len(counts["groups"])) == (40, 22, 5)
    server.requests.clear()
    assert cli.json("eval", *chain, "--gold", GOLD, "--model", "fake:m")["score"] > 0.6
    assert not server.requests
