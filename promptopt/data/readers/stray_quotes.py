"""Tells a cell with line breaks from rows that a stray quote has run together.

Both are valid CSV. But in swallowed rows, what stands beside each break looks like the other
columns: a label that the file uses, or an id of the same form.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

_BREAK = re.compile(r"[\r\n]+")


class StrayQuoteDetector:
    def __init__(self, sample: Sequence[Sequence[str]], separator: str) -> None:
        """`sample` holds the file's first rows."""
        self._separator = separator
        self._used: dict[int, set[str]] = {}
        for cells in sample:
            for column, cell in enumerate(cells):
                self._used.setdefault(column, set()).add(cell)
        # Where texts run over lines, one line that starts "1,000 mg" proves nothing.
        usual = any(
            _BREAK.search(cell) and not self._breaks_between_rows(cells, column)
            for cells in sample
            for column, cell in enumerate(cells)
        )
        self._enough = 2 if usual else 1

    def rows_in(self, cells: Sequence[str]) -> bool:
        columns = range(len(cells))
        return any(self._breaks_between_rows(cells, at) >= self._enough for at in columns)

    def _breaks_between_rows(self, cells: Sequence[str], column: int) -> int:
        """The line breaks in this cell if each could end a row, and otherwise none."""
        if self._separator not in cells[column]:
            return 0
        first, *later = (line.split(self._separator) for line in _BREAK.split(cells[column]))
        if not later:
            return 0
        rows = [[*cells[:column], *first], *later[:-1], [*later[-1], *cells[column + 1 :]]]
        if any(len(row) != len(cells) for row in rows):
            return 0
        for ending, starting in pairwise(rows):
            beside = [*starting[:column], "", *ending[column + 1 :]]
            if not any(self._alike(beside, cells)):
                return 0
        return len(later)

    def _alike(self, found: Sequence[str], own: Sequence[str]) -> Iterator[bool]:
        for column, (cell, true) in enumerate(zip(found, own, strict=True)):
            numbered = cell != (form := _form(cell)) and _form(true) in (form, _shorter(form))
            yield bool(cell) and (numbered or cell in self._used.get(column, ()))


def _form(cell: str) -> str:
    return re.sub(r"\d", "#", cell)


def _shorter(form: str) -> str:
    """Row 10 follows row 9."""
    return form.replace("#", "", 1)
