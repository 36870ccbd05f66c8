"""Gives a row the fields of an ALTA 2025 submission."""

from collections.abc import Mapping, Sequence
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.terminology.coded_mentions import MENTION_ID, renumbered
from promptopt.errors import InputError

type Terms = Sequence[Mapping[str, Any]]


def alta_values(row: Row, terms: Terms, id_column: str | None, base: int = 0) -> dict[str, Any]:
    """`base` is the number of a document's first mention."""
    if not (key := renumbered(str(row.columns.get(MENTION_ID, "")), base)):
        raise InputError(
            f"{row.where}: this submission needs documents that list their mentions, or a "
            f"column {MENTION_ID!r} that holds DOCUMENT-NUMBER."
        )
    return {"id": key, "preds": [term["id"] for term in terms]}
