"""Tells a cell with line breaks from rows that a stray quote has run together.

Both are valid CSV. But where rows have run together, what stands beside each line break looks like
the table's other columns: a label that the file uses, an id of the same form, or a single word.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

_BREAK = re.compile(r"[\r\n]+")
_ONE_WORD = re.compile(r"\w\S*")


class StrayQuoteDetector:
    """Judges each row that spans several lines against a sample of the file's first rows."""

    def __init__(self, sample: Sequence[Sequence[str]], separator: str) -> None:
        self._separator = separator
        self._used: dict[int, set[str]] = {}
        for cells in sample:
            for column, cell in enumerate(cells):
                self._used.setdefault(column, set()).add(cell)
        self._breaks_are_usual = any(
            _BREAK.search(cell) and not self._row_breaks(cells, column, loosely=True)
            for cells in sample
            for column, cell in enumerate(cells)
        )

    def holds_rows(self, cells: Sequence[str]) -> bool:
        # Where texts often run over lines, one line that starts "1,000 mg" proves nothing.
        enough, loosely = (2, False) if self._breaks_are_usual else (1, True)
        columns = range(len(cells))
        return any(self._row_breaks(cells, at, loosely=loosely) >= enough for at in columns)

    def _row_breaks(self, cells: Sequence[str], column: int, *, loosely: bool) -> int:
        """The number of line breaks in this cell if each could end a row, and otherwise 0."""
        lines = [line.split(self._separator) for line in _BREAK.split(cells[column])]
        before, after = column, len(cells) - column - 1
        # Prose puts a space after its commas. Once may be a slip, but not line after line.
        loosely = loosely and len(lines) > 2
        for ending, starting in pairwise(lines):
            if len(ending) <= after or len(starting) <= before:
                return 0
            beside = [*starting[:before], "", *ending[len(ending) - after :]]
            pairs = enumerate(zip(beside, cells, strict=True))
            if not any(self._alike(at, *pair, loosely=loosely) for at, pair in pairs):
                return 0
        return len(lines) - 1

    def _alike(self, column: int, found: str, own: str, *, loosely: bool) -> bool:
        """Whether what stands beside a break could be a cell of this column."""
        form = _form(found)
        # Row 10 follows row 9, so an id may have one digit fewer.
        same_form = found != form and _form(own) in (form, form.replace("#", "", 1))
        one_word = loosely and all(map(_ONE_WORD.fullmatch, (found, own)))
        return bool(found) and (same_form or one_word or found in self._used.get(column, ()))


def _form(cell: str) -> str:
    return re.sub(r"\d", "#", cell)
