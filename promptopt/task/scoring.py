"""Official metrics for a prediction file that anything may have written."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from promptopt.data.cells import as_text, canonical_label
from promptopt.data.columns import Columns, column_value, find_column, infer_columns
from promptopt.data.read import read_rows, unify_labels
from promptopt.data.records import Record, read_records
from promptopt.data.rows import Row
from promptopt.data.text import words
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction
from promptopt.kinds.objective import Scorer, is_excluded
from promptopt.kinds.spec import kind_for_scoring
from promptopt.task.evaluation import Evaluation


def score_file(
    gold: str | Path,
    predictions: str | Path,
    *,
    columns: Columns,
    labels: Sequence[str],
    positive: str | None,
    objective: str | None,
    exclude: Mapping[str, Sequence[str]],
) -> Evaluation:
    columns = infer_columns(gold, columns)
    labels, positive = [*map(canonical_label, labels)], positive and canonical_label(positive)
    rows = unify_labels(read_rows(gold, columns), labels)
    pairs = _pair(rows, list(read_records(predictions)), columns, predictions)
    # Each prediction is read against its gold row's text, and blamed on its own line.
    answers = [
        (None if _failed(record) else record.values, replace(row, where=record.where))
        for row, record in pairs
        if not is_excluded(row, exclude)
    ]
    if not answers:
        raise InputError("Every row is excluded, so there is nothing to score.")
    kind = kind_for_scoring(rows, answers, labels, positive)
    scorer = Scorer(kind, [kind.fit(row) for _, row in answers], objective)
    return Evaluation(scorer, [_prediction(kind, values, row) for values, row in answers])


def _prediction(kind: Kind, values: Mapping[str, object] | None, row: Row) -> Prediction:
    return (
        Prediction(None, "failed") if values is None else Prediction(kind.read_output(values, row))
    )


def _failed(record: Record) -> bool:
    return _cell(record, "prediction_status") == "failed"


def _cell(record: Record, name: str | None) -> str | None:
    found = find_column(record.values, name) if name else None
    return None if found is None else as_text(record.values[found]).strip()


def _pair(
    rows: list[Row], records: list[Record], columns: Columns, source: str | Path
) -> list[tuple[Row, Record]]:
    """Rows pair by position. Ids only reorder them when both files hold the same unique ids."""
    if len(rows) != len(records):
        raise InputError(f"{source} has {len(records):,} rows, and the gold has {len(rows):,}.")
    ids = [_cell(record, columns.id) for record in records]
    if columns.id and None not in ids:
        wanted = [column_value(row, columns.id) for row in rows]
        if ids != wanted and set(ids) == set(wanted) and len(set(ids)) == len(ids):
            by_id = dict(zip(ids, records, strict=True))
            records = [by_id[key] for key in wanted]
    for row, record in zip(rows, records, strict=True):
        for name in (columns.id, columns.text, columns.tokens):
            if name and not _agree(_cell(record, name), column_value(row, name)):
                raise InputError(
                    f"{record.where}: its {name} differs from that of {row.where}. Predictions "
                    "must be in the gold's order, unless both files have the same unique ids."
                )
    return list(zip(rows, records, strict=True))


def _agree(given: str | None, wanted: str) -> bool:
    """Two formats may spell one list of tokens differently, so only the words are compared."""
    return given is None or words(given) == words(wanted)
