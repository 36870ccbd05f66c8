"""Reads files of posts, each with the codes of all its events."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptopt.data.cells import as_list, is_empty, shown
from promptopt.data.column_names import candidates, find_column, listed
from promptopt.data.columns import Columns
from promptopt.data.read import read_rows
from promptopt.data.rows import Codes, Row
from promptopt.data.terminology.coded_mentions import parse_codes
from promptopt.errors import InputError

EVENTS = "predicted_events"

_LISTS = ("events", "mentions", "spans", "entities", "annotations")


def coded_posts(source: str | Path, columns: Columns, types: tuple[str, ...]) -> Iterator[Row]:
    """Given `types`, a mention that states another type is left out."""
    for row in read_rows(source, columns, gold="unparsed"):
        if is_empty(row.text):
            raise InputError(f"{row.where}: the text is empty. Fill it in, or remove the row.")
        yield replace(row, gold=_codes(row, columns.code, types))


def written_events(value: object, where: str) -> list[Mapping[str, Any]]:
    """The cell that a chain wrote for a post that did not fail."""
    if is_empty(value):
        raise InputError(f"{where}: {EVENTS!r} is empty. Write [] for no events.")
    events = as_list(value, where)
    if not all(isinstance(event, Mapping) and {"id", "term"} <= event.keys() for event in events):
        raise InputError(f"{where}: each event needs an id and a term: {shown(value)}.")
    return events


def _codes(row: Row, column: str | None, types: tuple[str, ...]) -> Codes:
    names = [column] if column else candidates(row.columns, "code")
    lists = [found for name in _LISTS if (found := find_column(row.columns, name))]
    if len(names) > 1 or not (names or lists):
        raise InputError(
            f"{row.where}: a chain is scored on one column `codes`, or on a column `mentions` "
            f"that lists coded mentions. The columns are {listed(row.columns)}."
        )
    if is_empty(cell := row.columns.get(name := (names or lists)[0])):
        raise InputError(f"{row.where}: {name!r} is empty. Write [] if the post has no event.")
    if names:
        return parse_codes(cell, row.where) or ()
    mentions = as_list(cell, row.where)
    return tuple(code for item in mentions for code in _mention_codes(item, types, row.where))


def _mention_codes(item: object, types: tuple[str, ...], where: str) -> Codes:
    own = item if isinstance(item, Mapping) else {}
    if types and own.get("type") not in (None, *types):
        return ()
    names = candidates(own, "code")
    if not names or (codes := parse_codes(own[names[0]], where)) is None:
        raise InputError(
            f"{where}: the mention {shown(item)} has no `code`. Code it, write NIL if no term "
            "fits, or leave its type out with --span-types."
        )
    return codes
