"""The other ways in which annotation tools count offsets, and how to tell that a file uses one.

Our own offsets count Unicode code points from 0, and exclude the end.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple
from unicodedata import combining

from promptopt.data.rows import Row
from promptopt.data.text import byte_size, cuts_word

_NOWHERE = -1


class OffsetConvention(NamedTuple):
    """One way to count. `name` completes the phrase "offsets that ..."."""

    name: str
    width: Callable[[str], int] | None = None
    """How many units a character takes, where that is not always one."""
    shift: tuple[int, int] = (0, 0)
    """What to add to the start and to the end."""

    def convert(self, text: str, start: int, end: int) -> tuple[int, int]:
        """An offset that falls inside a character, or beyond the text, becomes negative."""
        if self.width is None:
            return start + self.shift[0], end + self.shift[1]
        units = _units_before(text, self.width)
        first, last = bisect_left(units, start), bisect_left(units, end)
        is_exact = units[first : first + 1] == [start] and units[last : last + 1] == [end]
        if not is_exact:
            return _NOWHERE, _NOWHERE
        return _after_accents(text, first, self.width), _after_accents(text, last, self.width)


def _after_accents(text: str, at: int, width: Callable[[str], int]) -> int:
    """An accent that takes no unit belongs to the letter before it."""
    while at < len(text) and combining(text[at]) and not width(text[at]):
        at += 1
    return at


CONVENTIONS = (
    OffsetConvention("count UTF-16 units", lambda character: 1 + (character > "\uffff")),
    OffsetConvention("count UTF-8 bytes", byte_size),
    OffsetConvention("count a CRLF line end as one", lambda character: character != "\r"),
    OffsetConvention("count each line end as two", lambda character: 1 + (character == "\n")),
    OffsetConvention("count a letter and its accent as one", lambda mark: not combining(mark)),
    OffsetConvention("include their end", shift=(0, 1)),
    OffsetConvention("count from 1 and include their end", shift=(-1, 0)),
    OffsetConvention("count from 1", shift=(-1, -1)),
)

_FEWEST_SHIFTED = 5
"""A span or two may well be meant to stop a letter short of their word."""
_FEWEST_REPEATED = 3


@lru_cache(maxsize=len(CONVENTIONS))  # Each span of a text asks in turn.
def _units_before(text: str, width: Callable[[str], int]) -> list[int]:
    return [0, *accumulate(map(width, text))]


def convention_of(spans: Sequence[tuple[str, int, int]]) -> OffsetConvention | None:
    """The convention that a file's (text, start, end) follow, or None if it is our own.

    Only the spans that a convention would move are evidence for it. As they stand, at least half
    of those must miss the edges of words, and once moved, nine in ten must meet them.
    """
    on_edges = [_on_word_edges(*span) for span in spans]
    missing = [span for span, fitted in zip(spans, on_edges, strict=True) if not fitted]
    # Annotators may leave out a plural's ending, as in "headache|s", which is no sign of a shift.
    shifted = sum(text[end : end + 1] != "s" for text, _, end in missing)
    may_be_shifted = 2 * len(missing) >= len(spans) and 4 * shifted >= len(missing)
    gains = {}
    for convention in CONVENTIONS:
        # A quick test that spares most files a pass over all their spans.
        mended = sum(_on_word_edges(span[0], *convention.convert(*span)) for span in missing)
        if not mended or (convention.width is None and not may_be_shifted):
            continue
        moved = [
            (fitted, _on_word_edges(text, *new))
            for fitted, (text, start, end) in zip(on_edges, spans, strict=True)
            if (new := convention.convert(text, start, end)) != (start, end)
        ]
        before, after = sum(pair[0] for pair in moved), sum(pair[1] for pair in moved)
        enough = len(moved) >= (1 if convention.width else _FEWEST_SHIFTED)
        if enough and before <= 0.5 * len(moved) and after >= 0.9 * len(moved):
            gains[convention] = after - before
    by_edges = max(gains, key=gains.__getitem__, default=None)
    return by_edges or (CONVENTIONS[0] if _repeats_in_utf16(spans) else None)


def _repeats_in_utf16(spans: Sequence[tuple[str, int, int]]) -> bool:
    """Scripts without spaces show no word edges, but their annotators mark the same phrases often.

    So spans that follow an emoji should say what those with no emoji before them say.
    """
    wide = {text for text in {span[0] for span in spans} if max(text, default="") > "\uffff"}
    placed = [(s, CONVENTIONS[0].convert(*s) if s[0] in wide else s[1:]) for s in spans]
    known = {text[start:end] for (text, start, end), new in placed if new == (start, end)}
    moved = [(span, new) for span, new in placed if new != span[1:]]
    before = sum(text[start:end] in known for (text, start, end), _ in moved)
    after = sum(span[0][slice(*new)] in known for span, new in moved)
    return after >= _FEWEST_REPEATED * (before + 1)


def counts_tokens(spans: Sequence[tuple[Row, int, int]]) -> bool:
    """Whether, in a file that comes tokenised, these (row, start, end) are numbers of tokens."""
    fit_tokens = all(
        row.given_tokens and 0 <= start <= end <= len(row.given_tokens) for row, start, end in spans
    )
    return fit_tokens and 2 * sum(_on_word_edges(r.text, *at) for r, *at in spans) < len(spans)


def _on_word_edges(text: str, start: int, end: int) -> bool:
    if not 0 <= start < end <= len(text) or text[start].isspace() or text[end - 1].isspace():
        return False
    return not (cuts_word(text, start) or cuts_word(text, end))
