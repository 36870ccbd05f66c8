"""Gives a row the columns of an SMM4H submission file."""

from collections.abc import Sequence
from typing import Any

from promptopt.data.column_names import candidates, find_column, listed
from promptopt.data.rows import Row, Span
from promptopt.data.tags import tags_from_spans
from promptopt.errors import InputError


def task1_values(row: Row, label: str, id_column: str | None) -> dict[str, Any]:
    return {"id": _id(row, "id", id_column), "predicted_label": label}


def task5_values(row: Row, label: str, id_column: str | None) -> dict[str, Any]:
    return {"pmcid": _id(row, "pmcid", id_column), "label": label}


def task7_values(row: Row, spans: Sequence[Span], id_column: str | None) -> dict[str, Any]:
    if row.given_tokens is None and row.text:
        raise InputError(f"{row.where}: this submission needs the input's own `tokens` column.")
    tags = tags_from_spans(spans, row.tokens)
    return {"ID": _id(row, "ID", id_column), "predicted_ner_tags": repr(tags)}


def _id(row: Row, wanted: str, id_column: str | None) -> Any:
    name = find_column(row.columns, wanted) or (id_column and find_column(row.columns, id_column))
    names = [name] if name else candidates(row.columns, "id")
    if len(names) != 1:
        raise InputError(
            f"{row.where}: this submission needs a column {wanted!r}. "
            f"The columns are {listed(row.columns)}."
        )
    return row.columns[names[0]]
