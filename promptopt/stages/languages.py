"""Which language a row is in, as far as its file or its script says."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from promptopt.data.cells import as_text
from promptopt.data.columns import column_value, find_column
from promptopt.data.rows import Row

_USUAL = ("language", "lang")
_SAMPLE = 200
"""The characters of a text that decide its script."""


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


def without_region(language: str) -> str:
    return language.replace("_", "-").partition("-")[0]


def script_of(row: Row) -> str:
    """That of most of its letters, such as `latin` or `arabic`. Empty if it has none."""
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", row.text[:_SAMPLE]))
    counts = Counter(map(_script, letters))
    return max(counts, key=counts.__getitem__, default="")


@lru_cache(maxsize=8192)
def _script(letter: str) -> str:
    """A letter's Unicode name begins with it. Japanese mixes three, which count as one."""
    name = unicodedata.name(letter, "").partition(" ")[0].casefold()
    return "cjk" if name.startswith(("hiragana", "katakana", "ideographic")) else name
