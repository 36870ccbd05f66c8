"""Several input columns held as one text.

Hashes, duplicates, retrieval, the leak checks and every report go by a row's text, so each input
counts in all of them. The first input opens the text unchanged, so that spans keep their offsets.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from promptopt.data.rows import Row

_MARK = "\N{INVISIBLE SEPARATOR}"
_HEADING = re.compile(f"\n{_MARK}([^{_MARK}]+):{_MARK} ")


def join_inputs(first: str, others: Mapping[str, str]) -> str:
    """It reads as `name: value` lines under the first input. It is empty if all of them are."""
    if not others or not any(map(str.strip, (first, *others.values()))):
        return first
    lines = (f"\n{_MARK}{name}:{_MARK} {_unmarked(text.strip())}" for name, text in others.items())
    return _unmarked(first) + "".join(lines)


def split_inputs(text: str) -> tuple[str, dict[str, str]]:
    first, *rest = _HEADING.split(text)
    return first, dict(zip(rest[::2], rest[1::2], strict=True))


def first_input(row: Row) -> Row:
    """The row with only the text in which spans are marked."""
    heading = _HEADING.search(row.text)
    return replace(row, text=row.text[: heading.start()]) if heading else row


def _unmarked(text: str) -> str:
    """Of the same length, and unable to pass for a heading."""
    return text.replace(_MARK, "\N{ZERO WIDTH SPACE}")
