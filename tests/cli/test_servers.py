"""What the commands do when a server or its answers misbehave."""

import json
from pathlib import Path

import pytest

from promptopt.models.http import retry
from tests.corpora import labeller, rows_of
from tests.fake_server import FAULTS, by_schema


@pytest.mark.slow
@pytest.mark.parametrize("what", [["t"], ["t.json", "--gold", "data/dev.jsonl"]])
def test_a_guard_does_not_pass_on_the_answers_of_other_weights(cli, server, what):
    cli.init("spans")
    cli("freeze", "t", "-o", "t.json")
    score = cli.json("eval", *what)["score"]
    assert "came from the cache" in cli("eval", *what).err
    assert cli.json("eval", *what, "--fail-under", score)["usage"]["calls"] == 8
    server.reply = by_schema
    assert cli.json("eval", *what, "--fail-under", score, status=1)["score"] == 0


@pytest.mark.slow
def test_eval_counts_a_row_on_which_the_server_always_fails(cli, server, monkeypatch):
    def reply(messages, schema):
        breaks = rows_of("spans", "dev")[3]["text"] in messages[-1]["content"]
        return FAULTS["500"] if breaks else labeller(messages, schema)

    monkeypatch.setattr(retry, "TRIES", 2)
    cli.init("spans")
    server.reply = reply
    assert cli.json("eval", "t", status=3)["failed"] == 1


def test_label_counts_the_spans_that_it_drops(cli, server):
    cli.init("spans")
    cli("freeze", "t", "-o", "t.json")
    server.reply = lambda *asked: json.dumps(json.loads(by_schema(*asked)) | {"other": ["one"]})
    Path("in.csv").write_text("text\nday one\nday one\nweek one\n")
    assert "3 items dropped" in cli("label", "t.json", "in.csv", "-o", "out.csv").out
    assert cli.json("label", "t.json", "in.csv", "-o", "out.csv")["dropped"] == 3
