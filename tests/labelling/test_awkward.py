"""Rows and values that once stopped a job or spoilt its output."""

import json
import math
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from promptopt.api.labeller import Labeller
from promptopt.data.records import read_records
from promptopt.errors import Stopped
from tests.fake_server import FAULTS
from tests.labelling.conftest import answer, assert_labelled, freeze, label, posts, write_texts


@pytest.mark.parametrize("pack", [1, 3])
@pytest.mark.parametrize("fault", ["500", "timeout"])
def test_a_row_that_always_breaks_the_server_fails_alone_and_is_named(
    cli, server, monkeypatch, fault, pack
):
    def breaks(messages, schema):
        broken = "post number 1" in messages[-1]["content"]
        probe = "post" not in messages[-1]["content"]
        return FAULTS[fault] if broken else "{}" if probe else answer(messages, schema)

    monkeypatch.setattr("promptopt.models.http.retry.TRIES", 1)
    freeze("t.json", models={"timeout": 1 if fault == "timeout" else 60})
    server.reply = breaks
    write_texts(posts(3))
    shown = cli("label", "t.json", "in.csv", "-o", "out.csv", "--pack", pack, status=3).out
    assert "1 failed: the server kept failing on this text" in shown
    assert "(in.csv:3)" in shown
    server.reply = answer
    label()
    assert_labelled(posts(3))


@pytest.mark.parametrize("fault", ["500", "429"])
def test_a_server_that_is_down_or_busy_fails_no_row(server, monkeypatch, fault):
    def breaks(messages, schema):
        spared = fault == "429" and "post" not in messages[-1]["content"]
        return answer(messages, schema) if spared else FAULTS[fault]

    monkeypatch.setattr("promptopt.models.http.retry.TRIES", 2)
    server.reply = breaks
    write_texts(posts(3))
    with pytest.raises(Stopped, match="0 of 3 rows"):
        label()


@pytest.mark.parametrize(
    ("format", "header"),
    [
        ("csv", "text,predicted_label,prediction_status,prediction_error,prediction_stage"),
        ("smm4h-task1", "id,predicted_label"),
    ],
)
def test_an_output_with_no_rows_has_a_header(server, format, header):
    write_texts([])
    label(format=format)
    assert Path("out.csv").read_text() == header + "\n"


def test_json_lines_hold_no_nan(server):
    table = {"text": ["NaN"], "dose": [math.nan], "doses": [[1.5, math.nan, -math.inf]]}
    pq.write_table(pa.table(table), "in.parquet")
    Labeller("t.json").label_file("in.parquet", "out.jsonl")
    row = json.loads(Path("out.jsonl").read_text(), parse_constant=pytest.fail)
    assert [row[name] for name in table] == ["NaN", None, [1.5, None, "-Infinity"]]


@pytest.mark.parametrize("ending", ["parquet", "csv", "xlsx", "jsonl"])
def test_half_an_emoji_in_a_name_is_written(server, ending):
    Path("in.jsonl").write_text('{"text": "a", "n\\ud83d": 1, "inner": {"\\ud83d": 2}}')
    Labeller("t.json").label_file("in.jsonl", f"out.{ending}")
    [record] = read_records(f"out.{ending}")
    assert str([*record.values.values()][1]) == "1"
