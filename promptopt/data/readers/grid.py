"""From a grid of cells to records: what CSV, TSV and xlsx share."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from promptopt.data.cells import as_text, is_empty
from promptopt.data.column_names import is_usual, listed
from promptopt.data.readers import Record
from promptopt.errors import InputError

log = logging.getLogger(__name__)

HEAD_ROWS = 30
"""The header is sought among this many rows that are not blank."""


def _filled(cells: Sequence[Any]) -> int:
    return sum(not is_empty(cell) for cell in cells)


def names_a_column(cells: Sequence[Any]) -> bool:
    return any(isinstance(cell, str) and is_usual(cell) for cell in cells)


def find_header(head: Sequence[Sequence[Any]]) -> int:
    """The header's index. Only rows narrower than it, or of one cell, can be a title above it."""
    widest = 0
    for index, cells in enumerate(head):
        if (_filled(cells) > widest or widest == 1) and names_a_column(cells):
            return index
        widest = max(widest, _filled(cells))
    [(usual_width, _)] = Counter(map(len, head)).most_common(1)
    wide = (i for i, cells in enumerate(head) if 1 < usual_width <= len(cells) and _spread(cells))
    return next(wide, 0)


def _spread(cells: Sequence[Any]) -> bool:
    """Unlike a title. pandas and R give their column of row numbers no name."""
    return _filled(cells) > 1 or (len(cells) == 2 and not is_empty(cells[1]))


def _names(header: Sequence[Any], where: str) -> list[str]:
    names = [as_text(cell) for cell in header]
    while is_empty(names[-1]):
        names.pop()
    if sum(map(is_empty, names)) > 1:
        names = [f"column_{n}" if is_empty(name) else name for n, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where}: the header repeats {listed(repeated)}. Rename one column.")
    return names


def table_records(
    source: str, rows: Iterator[tuple[int, list[Any]]], *, ragged: bool = False
) -> Iterator[Record]:
    """`rows` are line numbers with their cells. Where `ragged`, empty last cells may be absent."""
    head = list(islice((row for row in rows if _filled(row[1]) or row[1] == [""]), HEAD_ROWS))
    while head and not _filled(head[0][1]):
        del head[0]
    if not head:
        return
    index = find_header([cells for _, cells in head])
    line, header = head[index]
    if index:
        log.warning("%s: took line %d as the header, and what is above as a title.", source, line)
    names = _names(header, f"{source}:{line}")
    width = len(names)
    for line, cells in chain(head[index + 1 :], rows):
        # In a table of one column, a quoted empty cell is the only way to write an empty text.
        if all(map(is_empty, cells)) and not (width == 1 and cells == [""]):
            continue
        where = f"{source}:{line}"
        if cells == header and width > 1:
            log.warning("%s: skipped a repeat of the header.", where)
            continue
        if len(cells) != width:
            cells = _fitted(cells, width, where, ragged)
        yield Record(dict(zip(names, cells)), where)  # noqa: B905 (just checked; this is hot)


def _fitted(cells: list[Any], width: int, where: str, ragged: bool) -> list[Any]:
    if not _filled(cells[width:]) and (ragged or len(cells) > width):
        return cells[:width] + [None] * (width - len(cells))
    remedy = "Name every column" + (
        "." if ragged else ", and put quotes round text that holds the separator or a line break."
    )
    raise InputError(
        f"{where}: the row has {len(cells)} cell(s) but the header has {width}. {remedy}"
    )
