"""Finds the header of a CSV, TSV or Excel table, and turns the rows below it into records."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from promptopt.data.cells import as_text, canonical_label, is_empty
from promptopt.data.column_names import candidates, find_column, is_usual, listed
from promptopt.data.data_file import DataFile
from promptopt.data.notes import note
from promptopt.data.phrase_index import length
from promptopt.data.readers import Record
from promptopt.data.text import fold, words
from promptopt.errors import InputError

log = logging.getLogger(__name__)

HEAD_ROWS = 30
"""The header is sought among this many rows that are not blank."""


def _filled(cells: Sequence[Any]) -> int:
    return sum(not is_empty(cell) for cell in cells)


def names_a_column(cells: Sequence[Any]) -> bool:
    return any(isinstance(cell, str) and is_usual(cell) for cell in cells)


def _names_text_and_gold(cells: Sequence[Any]) -> bool:
    names = [cell for cell in cells if isinstance(cell, str) and is_usual(cell)]
    return bool(
        candidates(names, "text") and any(find_column(names, n) for n in ("label", "spans"))
    )


def find_header(head: Sequence[Sequence[Any]]) -> int:
    """The header's index. A title above it is narrower, or else does not name text and gold."""
    widest, found = 0, None
    for index, cells in enumerate(head):
        if _names_text_and_gold(cells):
            return index
        if found is None and (_filled(cells) > widest or widest == 1) and names_a_column(cells):
            found = index
        widest = max(widest, _filled(cells))
    if found is not None:
        return found
    [(usual_width, _)] = Counter(map(len, head)).most_common(1)
    wide = (
        i
        for i, cells in enumerate(head)
        if 1 < usual_width <= len(cells) and _could_be_header(cells)
    )
    return next(wide, 0)


def _could_be_header(cells: Sequence[Any]) -> bool:
    """A title has one cell. So has a header beside the unnamed row numbers of pandas or R."""
    return _filled(cells) > 1 or (len(cells) == 2 and not is_empty(cells[1]))


def _names_without_header(rows: Sequence[Sequence[Any]]) -> list[str] | None:
    """Column names for a table whose first row is data, and None for one that has a header.

    Such a row holds a sentence, beside a number or a value that its column repeats.
    """
    first = [fold(canonical_label(cell)) for cell in rows[0]]
    below = [row for row in rows[1:] if len(row) == len(first) and row != rows[0]]
    sentences = [cell for cell in first if " " in cell or not cell.isascii()]
    if not below or all(length(words(cell)) < 3 for cell in sentences):
        return None
    columns = [[fold(canonical_label(row[at])) for row in below] for at in range(len(first))]
    if not any(
        cell and (cell in column or all(map(str.isdecimal, [cell, *column])))
        for cell, column in zip(first, columns, strict=True)
    ):
        return None
    names = [f"column_{at + 1}" for at in range(len(first))]
    text = max(range(len(first)), key=lambda at: sum(len(words(cell)) for cell in columns[at]))
    names[text] = "text"
    repeating = [at for at, own in enumerate(columns) if len({first[at], *own}) <= len(own)]
    if len(repeating := [at for at in repeating if at != text and first[at]]) == 1:
        names[repeating[0]] = "label"
    return names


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
    source: DataFile, rows: Iterator[tuple[int, list[Any]]], *, ragged: bool = False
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
    is_named = source.gold_column and find_column(map(as_text, header), source.gold_column)
    if not is_named and (names := _names_without_header([cells for _, cells in head[index:]])):
        note(f"{source}: has no header, so its columns are called {listed(names)}.")
        index, header = index - 1, []
    else:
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
            cells = _to_width(cells, width, where, ragged)
        yield Record(dict(zip(names, cells)), where)  # noqa: B905 (just checked; this is hot)


def _to_width(cells: list[Any], width: int, where: str, ragged: bool) -> list[Any]:
    if not _filled(cells[width:]) and (ragged or len(cells) > width):
        return cells[:width] + [None] * (width - len(cells))
    remedy = "Name every column" + (
        "." if ragged else ", and put quotes round text that holds the separator or a line break."
    )
    raise InputError(
        f"{where}: the row has {len(cells)} cell(s) but the header has {width}. {remedy}"
    )
