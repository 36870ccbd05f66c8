"""Spans given as character offsets, checked against their text."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from promptopt.data.cells import canonical_label, is_empty, shown
from promptopt.data.column_names import find_column
from promptopt.data.rows import Span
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


def span_values(span: Span, text: str) -> dict[str, Any]:
    """A span as files hold it."""
    return {**span._asdict(), "text": text[span.start : span.end]}


def span_from_item(item: object, text: str, where: str) -> Span:
    """From `{"start": 0, "end": 4, "type": "ADR"}` or `[0, 4, "ADR"]`; either may add the text."""
    if isinstance(item, Mapping):
        start, end, kind, quoted = (_first(item, keys) for keys in _KEYS)
    elif isinstance(item, list | tuple) and len(item) in (3, 4):
        start, end, kind, quoted = (*item, None)[:4]
    else:
        start = end = kind = quoted = None
    if isinstance(kind, list) and len(kind) == 1:
        [kind] = kind
    if start is None or end is None or isinstance(kind, list | dict):
        raise InputError(f"{where}: the span {shown(item)} needs a start, an end and one type.")
    return checked_span(text, start, end, kind, quoted if isinstance(quoted, str) else None, where)


def _first(item: Mapping[Any, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        name = key if key in item else find_column(map(str, item), key)
        if (value := item.get(name)) is not None:
            return value
    return None


def checked_span(
    text: str, start: object, end: object, kind: object, quoted: str | None, where: str
) -> Span:
    span = Span(_offset(start, where), _offset(end, where), canonical_label(kind))
    name = f"the span {span.start}-{span.end}"
    if is_empty(kind):
        raise InputError(f"{where}: {name} has no type.")
    if not 0 <= span.start < span.end <= len(text):
        raise InputError(
            f"{where}: {name} is empty or lies outside the text, which has {len(text)} characters."
        )
    if quoted is not None:
        check_quote(text[span.start : span.end], quoted, f"{where}: {name}")
    return span


def check_quote(found: str, quoted: str, which: str) -> None:
    """Compares what a span's offsets cover with the text that its file gives for it."""
    # Corpora pad a span's text, or blank out its quotes and line breaks, under right offsets.
    if found in (quoted, quoted.strip()):
        return
    mismatch = f"{which} covers {shown(found)} but is given as {shown(quoted)}."
    blanked = len(found) == len(quoted) and words(found) == words(quoted)
    if not blanked and found.strip() != quoted.strip():
        raise InputError(
            f"{mismatch} Offsets count characters from 0 and exclude the end; "
            "an emoji counts as one and a CRLF line end as two."
        )
    log.warning("%s Kept the offsets.", mismatch)


def _offset(value: object, where: str) -> int:
    if not _OFFSET.fullmatch(number := canonical_label(value)):
        raise InputError(f"{where}: the offset {shown(value)} is not a whole number.")
    return int(number)
