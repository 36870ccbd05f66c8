"""Reads spans that are given as character offsets, and checks them against their text."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from promptopt.data.cells import as_list, canonical_label, is_empty, is_list, shown
from promptopt.data.column_names import find_column
from promptopt.data.notes import note
from promptopt.data.offset_conventions import CONVENTIONS, convention_of, counts_tokens
from promptopt.data.rows import Row, Span
from promptopt.data.text import words
from promptopt.errors import InputError

log = logging.getLogger(__name__)

_KEYS = (
    ("start", "begin", "start_offset", "start_char"),
    ("end", "end_offset", "end_char"),
    ("type", "label", "entity_group", "entity_type", "entity", "tag", "category", "labels"),
    ("text",),
)
_OFFSET = re.compile(r"-?[0-9]{1,12}")


class _GivenSpan(NamedTuple):
    """A span as a file states it, not yet checked."""

    start: int
    end: int
    type: object
    quoted: str | None


def span_values(span: Span, text: str) -> dict[str, Any]:
    """A span as files hold it."""
    return {**span._asdict(), "text": text[span.start : span.end]}


def span_from_item(item: object, text: str, where: str) -> Span:
    """From `{"start": 0, "end": 4, "type": "ADR"}` or `[0, 4, "ADR"]`; either may add the text."""
    if isinstance(item, Span):  # It has been checked already.
        return item
    return checked_span(text, *_given_span(item, where), where)


def repaired_offsets(source: str, rows: Sequence[Row], cells: Sequence[object]) -> list[object]:
    """A file's cells of spans, one for each row, with offsets in our convention and no padding.

    Cells that hold something else, such as tags, are returned as they are.
    """
    given = {
        at: [_given_span(item, row.where) for item in items]
        for at, (row, cell) in enumerate(zip(rows, cells, strict=True))
        if is_list(cell) and (items := as_list(cell, row.where))
        if not isinstance(items[0], str | int)
    }
    if counts_tokens([(rows[at], span.start, span.end) for at in given for span in given[at]]):
        given = _from_token_numbers(source, rows, given)
    unquoted = [(rows[at].text, s.start, s.end) for at in given for s in given[at] if not s.quoted]
    if convention := convention_of(unquoted):
        note(
            f"{source}: converted offsets that {convention.name}, as only then do spans fit words."
        )
    repaired, padded = list(cells), 0
    for at, spans in given.items():
        text, trimmed = rows[at].text, []
        for start, end, label, quoted in spans:
            if convention and not quoted:
                start, end = convention.convert(text, start, end)
            span = checked_span(text, start, end, label, quoted, rows[at].where)
            phrase = text[span.start : span.end]
            padded += phrase != phrase.strip()
            if phrase.strip():
                start = span.end - len(phrase.lstrip())
                trimmed.append(Span(start, start + len(phrase.strip()), span.type))
        repaired[at] = trimmed
    if padded:
        note(f"{source}: trimmed the spaces at the edge of {padded:,} span(s).")
    return repaired


def _from_token_numbers(
    source: str, rows: Sequence[Row], given: dict[int, list[_GivenSpan]]
) -> dict[int, list[_GivenSpan]]:
    """A span that starts and ends at the same number shows that the file includes the end."""
    inclusive = any(span.start == span.end for spans in given.values() for span in spans)
    note(f"{source}: read offsets as token numbers, the end {'in' if inclusive else 'ex'}cluded.")

    def converted(span: _GivenSpan, row: Row) -> _GivenSpan:
        if (last := span.end if inclusive else span.end - 1) >= len(row.tokens):
            raise InputError(f"{row.where}: a span ends after the last token.")
        return span._replace(start=row.tokens[span.start][0], end=row.tokens[last][1])

    return {at: [converted(span, rows[at]) for span in spans] for at, spans in given.items()}


def _given_span(item: object, where: str) -> _GivenSpan:
    if isinstance(item, Mapping):
        start, end, label, quoted = (_first(item, keys) for keys in _KEYS)
    elif isinstance(item, list | tuple) and len(item) in (3, 4):
        start, end, label, quoted = (*item, None)[:4]
    else:
        start = end = label = quoted = None
    if isinstance(label, list) and len(label) == 1:
        [label] = label
    if start is None or end is None or isinstance(label, list | dict):
        raise InputError(f"{where}: the span {shown(item)} needs a start, an end and one type.")
    quoted = quoted if isinstance(quoted, str) else None
    return _GivenSpan(_offset(start, where), _offset(end, where), label, quoted)


def _first(item: Mapping[Any, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        name = key if key in item else find_column(map(str, item), key)
        if (value := item.get(name)) is not None:
            return value
    return None


def checked_span(
    text: str, start: object, end: object, label: object, quoted: str | None, where: str
) -> Span:
    return checked_pieces(text, [(start, end)], label, quoted, where)[0]


def checked_pieces(
    text: str, edges: Sequence[Sequence[object]], label: object, quoted: str | None, where: str
) -> list[Span]:
    """The pieces of one span, from the start and end of each. `quoted` is what they should say."""
    pieces = [(_offset(start, where), _offset(end, where)) for start, end in edges]
    name = f"{where}: the span {';'.join(f'{start}-{end}' for start, end in pieces)}"
    if is_empty(label):
        raise InputError(f"{name} has no type.")
    found = _covered(text, pieces)
    if quoted is not None and not _says(found, quoted):
        pieces = _moved_to_quote(text, pieces, quoted)
        found = _covered(text, pieces)
    if found is None:
        raise InputError(
            f"{name} is empty or lies outside the text, which has {len(text)} characters."
        )
    if quoted is not None and found not in (quoted, quoted.strip()):
        mismatch = f"{name} covers {shown(found)} but is given as {shown(quoted)}."
        if not _says(found, quoted):
            raise InputError(f"{mismatch} Offsets count characters from 0 and exclude the end.")
        log.warning("%s Kept the offsets.", mismatch)
    return [Span(start, end, canonical_label(label)) for start, end in pieces]


def _moved_to_quote(text: str, pieces: list[tuple[int, int]], quoted: str) -> list[tuple[int, int]]:
    """The offsets converted from a convention in which they cover the quote, if there is one."""
    moved = {each: [each.convert(text, *piece) for piece in pieces] for each in CONVENTIONS}
    fitting = [each for each in CONVENTIONS if _says(_covered(text, moved[each]), quoted)]
    if not fitting:
        return pieces
    best = min(fitting, key=lambda each: _covered(text, moved[each]) != quoted)
    note(f"Converted offsets that {best.name}, to cover the text that they quote.")
    return moved[best]


def _covered(text: str, pieces: Sequence[tuple[int, int]]) -> str | None:
    if all(0 <= start < end <= len(text) for start, end in pieces):
        return " ".join(text[start:end] for start, end in pieces)
    return None


def _says(found: str | None, quoted: str) -> bool:
    """Corpora pad a span's text, or blank out its quotes and line breaks, under right offsets."""
    if found is None:
        return False
    is_blanked = len(found) == len(quoted) and words(found) == words(quoted)
    return found.strip() == quoted.strip() or is_blanked


def _offset(value: object, where: str) -> int:
    if type(value) is int:
        return value
    if not _OFFSET.fullmatch(number := canonical_label(value)):
        raise InputError(f"{where}: the offset {shown(value)} is not a whole number.")
    return int(number)
