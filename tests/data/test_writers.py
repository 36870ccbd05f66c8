import csv
import re
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from promptopt.data.columns import Columns
from promptopt.data.data_file import data_file
from promptopt.data.read import read_rows
from promptopt.data.records import read_records
from promptopt.data.rows import Row, Span
from promptopt.data.tags import parse_spans
from promptopt.data.writers import PREDICTION_COLUMNS, open_writer, output_format, xlsx
from promptopt.errors import InputError

TABLES = ["csv", "tsv", "jsonl", "parquet", "xlsx"]
PIECES = [*"'=+-@\",;\t\r\n \x00\x0b\x85\u2028\ufeff\uffff＝é😀a3", "_x000D_", "_x005F_", "_x0041"]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text()
RASH = (Span(2, 6, "ADR"),)
TOKENISED = Row("A rash", columns={"ID": "007"}, given_tokens=((0, 1), (2, 6)))


def written(path, rows, **options):
    with open_writer(path, **options) as writer:
        for number, values in enumerate(rows, 1):
            own = {name: value for name, value in values.items() if name not in PREDICTION_COLUMNS}
            prediction = {name: values[name] for name in values if name not in own}
            writer.write_row(Row("", columns=own, where=f"row {number}"), prediction)
    return [record.values for record in read_records(path)]


@pytest.mark.parametrize("ending", TABLES)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=20))
def test_any_text_reads_back_exactly(tmp_path_factory, ending, pairs):
    rows = [{"id": "007", "text": text, "=note": note} for text, note in pairs]
    back = written(tmp_path_factory.getbasetemp() / f"round.{ending}", rows)
    assert [{name: cell or "" for name, cell in row.items()} for row in back] == rows


@pytest.mark.parametrize("ending", TABLES)
def test_late_columns_are_kept_before_the_predictions(tmp_path, ending):
    rows = [{"text": "a", "note": None, "prediction_status": "ok"}] * 1001
    last = {"text": "b", "note": "n", "late": "x", "prediction_status": "ok"}
    back = written(tmp_path / f"a.{ending}", [*rows, last])
    assert (len(back), list(back[-1].items())) == (1002, list(last.items()))


@pytest.mark.parametrize("ending", TABLES)
def test_predicted_spans_read_back(tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    row = Row("= rash", columns={"text": "= rash"})
    with open_writer(path) as writer:
        writer.write_row(row, {"predicted_spans": None, "prediction_status": "failed"})
        writer.write_row(row, {"predicted_spans": (), "prediction_status": "ok"})
        writer.write_row(row, {"predicted_spans": RASH, "prediction_status": "ok"})
    failed, *done = read_rows(path, Columns(text="text"), gold="ignored")
    assert not failed.columns["predicted_spans"]
    assert [parse_spans(row.columns["predicted_spans"], row) for row in done] == [(), RASH]


@pytest.mark.parametrize("ending", TABLES)
def test_half_an_emoji_does_not_stop_the_file(tmp_path, ending, caplog):
    [row] = written(tmp_path / f"a.{ending}", [{"text": "cut \ud83d"}])
    exact = ending in ("jsonl", "xlsx")
    assert row["text"] == ("cut \ud83d" if exact else "cut \\ud83d")
    assert ("lone surrogates" in caplog.text) != exact


def test_formulas_are_escaped_with_one_notice_but_numbers_are_not(tmp_path, caplog):
    cells = ["=1+1", "@user", " -x", "'=a", "'tis", "-3", "+1.5", "-1e-05"]
    path = tmp_path / "a.csv"

    def raw(**options):
        written(path, [{"text": cell} for cell in cells], **options)
        return [cell for [cell] in csv.reader(path.read_text().splitlines()[1:])]

    assert raw() == ["'=1+1", "'@user", "' -x", "''=a", *cells[4:]]
    assert raw(escape=False) == cells
    assert caplog.text.count("as a formula") == 1


def test_xlsx_keeps_formulas_and_long_ids_as_text(tmp_path):
    written(tmp_path / "a.xlsx", [{"text": "=1+1", "note": "#N/A", "id": 10**18 + 1, "n": 3}])
    cells = load_workbook(tmp_path / "a.xlsx").active[2]
    assert [cell.data_type for cell in cells] == ["s", "s", "s", "n"]
    assert cells[2].value == "1000000000000000001"


def test_xlsx_refuses_what_excel_cannot_hold(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="row 1: 'text' is longer than the 32,767"):
        written(tmp_path / "a.xlsx", [{"text": "a" * 32_768}])
    monkeypatch.setattr(xlsx, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="row 3: an Excel sheet holds"):
        written(tmp_path / "a.xlsx", [{"text": "a"}] * 3)


@pytest.mark.parametrize(("name", "format"), [("in.parquet", None), ("part-0", "parquet")])
def test_parquet_keeps_the_types_of_parquet_input(tmp_path, name, format):
    table = pa.table(
        {
            "small": pa.array([1, None], pa.int8()),
            "empty": pa.array([None, None], pa.float32()),
            "when": pa.array([datetime(2026, 1, 2, tzinfo=UTC), None], pa.timestamp("ms", "UTC")),
            "nanos": pa.array([1_700_000_000_000_000_001, None], pa.timestamp("ns")),
            "dose": pa.array([Decimal("1.50"), None], pa.decimal128(5, 2)),
            "language": pa.array(["en", "en"]).dictionary_encode(),
            "map": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int32())),
        }
    )
    pq.write_table(table, source := tmp_path / name)
    rows = [record.values for record in read_records(data_file(source, format, None))]
    written(tmp_path / "out.parquet", rows, source=data_file(source, format, None))
    assert pq.read_table(tmp_path / "out.parquet").equals(pq.read_table(source))


@pytest.mark.parametrize("gap", [1, 1000])
@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        (7, "007", ["7", "007"]),
        (1, 2.5, [1, 2.5]),
        (2**60 + 1, 0.5, [str(2**60 + 1), "0.5"]),
        (0.5, True, ["0.5", "true"]),
        (True, 2, ["true", "2"]),
        ("a", ["b"], ["a", '["b"]']),
        (["b"], "ab", ['["b"]', "ab"]),
        (2**70, 1, [str(2**70), "1"]),
        ({}, {}, ["{}", "{}"]),
        ({"a": 1}, {"b": 2}, [{"a": 1, "b": None}, {"a": None, "b": 2}]),
    ],
)
def test_parquet_loses_nothing_of_a_mixed_column(tmp_path, gap, first, last, expected):
    back = written(tmp_path / "a.parquet", [{"x": first}] * gap + [{"x": last}])
    assert [back[0]["x"], back[-1]["x"]] == expected


@pytest.mark.parametrize(
    ("format", "prediction", "expected"),
    [
        ("conll", {"predicted_spans": RASH}, "A\tO\nrash\tB-ADR\n\n"),
        (
            "smm4h-task7",
            {"predicted_spans": RASH},
            "ID,predicted_ner_tags\n007,\"['O', 'B-ADR']\"\n",
        ),
        ("smm4h-task1", {"predicted_label": "-neg"}, "id,predicted_label\n007,-neg\n"),
        ("smm4h-task5", {"predicted_label": "1"}, "pmcid\tlabel\n007\t1\n"),
    ],
)
def test_formats_with_fixed_columns(tmp_path, format, prediction, expected):
    path = tmp_path / "out"
    assert not output_format(path, format).has_status
    with open_writer(path, format) as writer:
        writer.write_row(TOKENISED, {**prediction, "prediction_status": "ok"})
        with pytest.raises(InputError, match="no status column"):
            writer.write_row(TOKENISED, dict.fromkeys(prediction))
    assert path.read_text() == expected


@pytest.mark.parametrize(
    ("format", "row", "message"),
    [
        ("conll", Row(""), "no tokens"),
        ("smm4h-task7", Row("A rash", columns={"ID": 1}), "own `tokens` column"),
        ("smm4h-task7", Row("A", columns={"x": 1}, given_tokens=((0, 1),)), "a column 'ID'"),
        ("smm4h-task1", TOKENISED, "holds predicted_label"),
    ],
)
def test_a_row_that_a_format_cannot_hold_is_refused(tmp_path, format, row, message):
    with (
        pytest.raises(InputError, match=re.escape(message)),
        open_writer(tmp_path / "out", format) as writer,
    ):
        writer.write_row(row, {"predicted_spans": ()})


def test_earlier_predictions_in_the_input_are_kept_apart(tmp_path):
    row = Row("a", columns={"predicted_label": "1", "previous_predicted_label": "0"})
    with open_writer(tmp_path / "a.jsonl") as writer:
        writer.write_row(row, {"predicted_label": "2"})
    assert next(read_records(tmp_path / "a.jsonl")).values == {
        "previous_previous_predicted_label": "0",
        "previous_predicted_label": "1",
        "predicted_label": "2",
    }


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(saved):
    path = saved("a.csv", "old")
    with pytest.raises(KeyboardInterrupt), open_writer(path) as writer:
        writer.write_row(Row("new", columns={"text": "new"}), {})
        raise KeyboardInterrupt
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


def test_the_input_is_never_overwritten(saved):
    path = saved("a.csv", "text\na\n")
    (link := path.with_name("link.csv")).symlink_to(path)
    with pytest.raises(InputError, match="overwrite the input"):
        written(link, [], source=path)
