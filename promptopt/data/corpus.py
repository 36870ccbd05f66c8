"""Finds phrases in a list of rows, ignoring case, spacing and punctuation."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import regex

from promptopt.data.rows import Row
from promptopt.data.text import IDEOGRAPHIC, UNSPACED, words

TERM_WORDS = 4
"""The longest phrase that counts as a term. Anything longer is corpus text."""

_IDEOGRAPHIC, _UNSPACED = regex.compile(f"[{IDEOGRAPHIC}]"), regex.compile(f"[{UNSPACED}]")


def length(phrase: Sequence[str]) -> float:
    """In words. Two Chinese or Japanese characters, or four Thai ones, count as one."""
    return sum(0.5 if _IDEOGRAPHIC.match(w) else 0.25 if _UNSPACED.match(w) else 1 for w in phrase)


def is_term(text: str) -> bool:
    return 0 < length(words(text)) <= TERM_WORDS


def fragments(found: Sequence[str]) -> Iterator[tuple[int, int]]:
    """From each word on, the shortest run that is longer than a term."""
    reach = [0.0, *accumulate(length([word]) for word in found)]
    for start in range(len(found)):
        if (stop := bisect_right(reach, reach[start] + TERM_WORDS)) < len(reach):
            yield start, stop


class Corpus:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._first: dict[str, int] = {}

    @cached_property
    def lines(self) -> list[str]:
        return [_line(words(row.text)) for row in self.rows]

    @cached_property
    def _text(self) -> str:
        return "".join(self.lines)  # Two spaces part the rows, so no phrase runs across them.

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(map(len, self.lines)))

    def first(self, phrase: Sequence[str]) -> Row | None:
        if (line := _line(phrase)) not in self._first:
            self._first[line] = self._text.find(line)
        at = self._first[line]
        return None if at < 0 else self.rows[bisect_right(self._ends, at)]

    def holding(self, phrase: Sequence[str]) -> Iterator[Row]:
        line, at = _line(phrase), 0
        while phrase and (at := self._text.find(line, at)) >= 0:
            index = bisect_right(self._ends, at)
            yield self.rows[index]
            at = self._ends[index]

    def count(self, phrase: Sequence[str]) -> int:
        return sum(1 for _ in self.holding(phrase))


def _line(phrase: Sequence[str]) -> str:
    return f" {' '.join(phrase)} "
