"""Cuts a long text into windows, between sentences where it can."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from promptopt.data.rows import Row
from promptopt.kinds.spans.align import token_range

_SENTENCE_END = re.compile(r"[.!?؟…]\s|[。！？\n]")


class Window(NamedTuple):
    """A stretch of a text, in character offsets."""

    start: int
    stop: int
    """Where the next window starts."""
    end: int
    """Past `stop` when a sentence had to be cut, so that a span across the cut is seen whole."""


def windows(row: Row, size: int) -> Iterator[Window]:
    text = row.text
    if len(text) <= size:
        yield Window(0, len(text), len(text))
        return
    tokens = row.tokens
    token_starts = [start for start, _ in tokens]
    sentence_ends = {match.end() for match in _SENTENCE_END.finditer(text)}
    sentence_starts = [
        start
        for (_, previous), (start, _) in pairwise(tokens)
        if not sentence_ends.isdisjoint(range(previous, start + 1))
    ]
    start = 0
    while len(text) - start > size:
        stop = end = _last(sentence_starts, start + size // 4, start + size)
        if stop is None or end is None:
            overlap = start + size * 3 // 4
            end = _last(token_starts, overlap, start + size) or start + size
            stop = _last(token_starts, start, overlap) or overlap
        yield Window(start, stop, end)
        start = stop
    yield Window(start, len(text), len(text))


def window_row(row: Row, window: Window) -> Row:
    """The row as far as the window shows it. The caller must cut the gold to match."""
    start, _, end = window
    if end - start == len(row.text):
        return row
    tokens = row.given_tokens
    if tokens is not None:
        inside = token_range(start, end, tokens)
        tokens = tuple(
            (max(a, start) - start, min(b, end) - start)
            for a, b in tokens[inside.start : inside.stop]
        )
    return replace(row, text=row.text[start:end].rstrip(), given_tokens=tokens)


def _last(places: list[int], after: int, limit: int) -> int | None:
    index = bisect_right(places, limit) - 1
    return places[index] if index >= 0 and places[index] > after else None
