"""Which language a row is in, as far as its file says."""

from collections.abc import Sequence

from promptopt.data.cells import as_text
from promptopt.data.columns import column_value, find_column
from promptopt.data.rows import Row

_USUAL = ("language", "lang")


def language_column(rows: Sequence[Row], named: str | None = None) -> str | None:
    """The one named, which the rows must have; or else one with a usual name, if they have it."""
    if named:
        for row in rows[:1]:
            column_value(row, named)
        return named
    found = (name for row in rows[:1] for name in _USUAL if find_column(row.columns, name))
    return next(found, None)


def language_of(row: Row, column: str | None) -> str:
    """Empty if it is not stated."""
    found = column and (column if column in row.columns else find_column(row.columns, column))
    return as_text(row.columns[found]).strip().casefold() if found else ""
