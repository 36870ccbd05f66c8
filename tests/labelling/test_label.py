"""What `label` writes, and what it asks for."""

import asyncio
import json
from pathlib import Path

import pytest

from promptopt.data.records import read_records
from promptopt.errors import InputError, Stopped
from tests.fake_server import Reply
from tests.labelling.conftest import (
    SPANS,
    answer,
    assert_labelled,
    freeze,
    label,
    label_of,
    posts,
    read_csv,
    refusing,
    side_file,
    texts_sent,
    write_texts,
)


def test_rows_keep_their_order_and_columns_when_answers_come_in_any_order(server):
    async def first_is_last(messages, schema):
        while messages[-1]["content"] == "post number 1" and len(server.requests) < 300:
            await asyncio.sleep(0.005)
        return answer(messages, schema)

    server.reply = first_is_last
    write_texts(posts(300))
    steps = []
    result = label(progress=lambda *step: steps.append(step))
    assert_labelled(posts(300))
    assert read_csv()[7] == {
        "id": "007",
        "text": "post number 7",
        "predicted_label": label_of("post number 7"),
        "prediction_status": "ok",
        "prediction_error": "",
        "prediction_confidence": read_csv()[7]["prediction_confidence"],
        "prediction_stage": "main",
    }
    assert float(read_csv()[7]["prediction_confidence"]) == pytest.approx(0.9)
    assert (result["rows"], result["failed"], result["usage"]["calls"]) == (300, 0, 300)
    assert (steps[0], steps[-1]) == ((0, 300), (300, 300))


@pytest.mark.parametrize("name", ["out.tsv", "out.jsonl", "out.parquet", "out.xlsx"])
def test_every_table_format_holds_spans_and_failures(server, name):
    freeze("t.json", SPANS)
    write_texts(["=aspirin, then aspirin", "", "tea"])
    assert label(name)["failed"] == 1
    first, empty, last = (record.values for record in read_records(name))
    spans = first["predicted_spans"]
    spans = json.loads(spans) if isinstance(spans, str) else spans
    assert [(span["start"], span["end"], span["text"]) for span in spans] == [
        (1, 8, "aspirin"),
        (15, 22, "aspirin"),
    ]
    assert (first["id"], first["text"]) == ("000", "=aspirin, then aspirin")
    assert (empty["prediction_status"], empty["predicted_spans"] or None) == ("failed", None)
    assert last["predicted_spans"] in ("[]", [])


@pytest.mark.parametrize("pack", [1, 7])
def test_a_text_is_asked_once_however_far_apart_its_copies_are(server, pack):
    write_texts(posts(100) * 3)
    label(pack=pack)
    assert_labelled(posts(100) * 3)
    assert sorted(texts_sent(server)) == sorted(posts(100))
    assert len(server.requests) == -(-100 // pack)


def test_one_text_with_two_contexts_is_two_questions(server):
    freeze("t.json", pipeline={"type": "prompt", "context": ["id"]})
    write_texts(["same", "same"])
    label()
    assert sorted(texts_sent(server)) == ["[000] same", "[001] same"]


def test_an_empty_text_fails_without_a_call_and_is_not_retried(server):
    write_texts(["a", " ", "b"])
    result = label()
    assert (result["failed"], result["empty"]) == (1, 1)
    assert result["errors"] == {"the text is empty": 1}
    assert [row["predicted_label"] for row in read_csv()] == [label_of("a"), "", label_of("b")]
    assert label()["failed"] == 1
    assert sorted(texts_sent(server)) == ["a", "b"]


def test_an_input_with_no_rows_gives_an_output_with_none(server, caplog):
    write_texts([])
    assert label()["rows"] == 0
    assert read_csv() == []
    assert "in.csv has no rows" in caplog.text


def test_no_escape_leaves_formulas_as_they_are(server):
    write_texts(["=1+1"])
    label()
    assert read_csv()[0]["text"] == "'=1+1"
    label(escape=False)
    assert read_csv()[0]["text"] == "=1+1"
    assert len(server.requests) == 1


def test_a_named_column_is_used_and_must_exist(server):
    Path("in.csv").write_text("text,english\nhallo,hello\n")
    with pytest.raises(InputError, match="no column 'englisch'"):
        label(text_column="englisch")
    label(text_column="english")
    assert texts_sent(server) == ["hello"]


def test_a_named_text_column_wins_over_the_tasks_tokens(server):
    freeze("t.json", SPANS, data={"train": "-", "columns": {"tokens": "tokens", "tags": "tags"}})
    Path("in.csv").write_text("tokens,english\nnahm Aspirin,took aspirin\n")
    label(text_column="english")
    assert texts_sent(server) == ["took aspirin"]


@pytest.mark.parametrize(
    ("last_line", "output", "options", "cause"),
    [
        ("9,one,two", "out.csv", {}, "in.csv:202: the row has 3 cell"),
        ("9," + "x" * 40_000, "out.xlsx", {}, "in.csv:202: 'text' is longer"),
        ("9,", "out.csv", {"format": "smm4h-task1"}, "in.csv:202: the text is empty.*--on-failure"),
        ("9,x", "out.conll", {}, "holds predicted_spans"),
        ("9,x", "out.doc", {}, "cannot write the format"),
        ("9,x", "out.csv", {"on_failure": "no"}, "has a status column"),
        ("9,x", "out.csv", {"format": "smm4h-task1", "on_failure": "maybe"}, "nothing or no or"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_or_written_is_found_before_any_call(
    server, last_line, output, options, cause
):
    with write_texts(posts(200)).open("a") as file:
        file.write(last_line + "\n")
    with pytest.raises(InputError, match=cause):
        label(output, **options)
    assert not server.requests
    assert not Path(output).exists()


def test_a_submission_refuses_failed_rows_until_told_how_to_fill_them(server):
    texts = ["b", "bad", "a"]
    server.reply = refusing("bad")
    write_texts(texts)
    with pytest.raises(Stopped, match=r"1 of 3 rows failed.*--on-failure"):
        label(format="smm4h-task1")
    assert not Path("out.csv").exists()
    assert label(format="smm4h-task1", on_failure="yes")["failed"] == 1
    labels = [label_of("b"), "yes", label_of("a")]
    assert read_csv() == [{"id": f"00{n}", "predicted_label": x} for n, x in enumerate(labels)]
    assert sorted(texts_sent(server)) == ["a", "b", "bad", "bad"]


def test_conll_fills_a_failed_row_with_no_spans(server):
    freeze("t.json", SPANS)
    server.reply = refusing("bad aspirin")
    write_texts(["took aspirin", "bad aspirin"])
    with pytest.raises(InputError, match="must be nothing, not 'drug'"):
        label("out.conll", on_failure="drug")
    label("out.conll", on_failure="nothing")
    assert Path("out.conll").read_text() == "took\tO\naspirin\tB-drug\n\nbad\tO\naspirin\tO\n\n"


def test_the_side_file_accounts_for_every_run_of_the_job(server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "1,1,2")
    server.rules.rejects = ("temperature",)
    server.reply = refusing("post number 2")
    write_texts(posts(4))
    label()
    server.reply = answer
    result = label()
    side = side_file()
    assert side["prompt_sha256"] == json.loads(Path("t.json").read_text())["sha256"]
    assert (side["format"], side["model"], side["rows"], side["failed"]) == (1, "fake:m", 4, 0)
    assert side["dropped_parameters"] == {"fake:m": ["temperature"]}
    usage = side["usage"]
    assert (result["usage"]["calls"], usage["calls"]) == (1, 5)
    assert usage["cost"] == pytest.approx(
        (usage["input_tokens"] + 2 * usage["output_tokens"]) / 1e6
    )
    assert "post number" not in Path("out.csv.meta.json").read_text()


def test_a_model_in_the_frozen_file_is_no_consent_but_naming_it_is(server, monkeypatch, caplog):
    monkeypatch.setenv("FAKE_API_KEY", "sk-private")
    write_texts(posts(2))
    with pytest.raises(InputError, match="--model fake:m"):
        label()
    assert not server.requests
    label(model="fake:m")
    assert "no longer apply" not in caplog.text
    label("again.csv")
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert not any(b"sk-private" in path.read_bytes() for path in files)


def test_another_model_is_used_with_a_warning(server, caplog):
    write_texts(posts(1))
    assert label(model="fake:other")["model"] == "fake:other"
    assert server.requests[0].body["model"] == "other"
    assert "no longer apply" in caplog.text


def test_concurrency_bounds_the_calls_in_flight(server):
    server.latency = 0.005
    write_texts(posts(150))
    label(concurrency=5)
    assert server.most_at_once == 5


def test_a_rejected_key_stops_the_job_and_labels_nothing(server):
    server.reply = lambda *_: Reply("no", status=401)
    write_texts(posts(200))
    with pytest.raises(Stopped, match=r"does not accept the key.*0 of 200 rows"):
        label()
    assert not Path("out.csv").exists()
    assert len(server.requests) == 1
