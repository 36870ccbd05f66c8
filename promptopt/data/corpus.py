"""Finds phrases in a list of rows, ignoring case, spacing and punctuation."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import regex

from promptopt.data.rows import Row
from promptopt.data.text import UNSPACED, words

TERM_WORDS = 4
"""The longest phrase that counts as a term. Anything longer is corpus text."""

# Katakana spells a loanword out sound by sound, so one drug's name may take ten characters.
_HALVES, _UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}]"), regex.compile(f"[{UNSPACED}]")


def length(phrase: Sequence[str]) -> float:
    """In words. Two Han or hiragana characters, or four katakana or Thai ones, count as one."""
    return sum(0.5 if _HALVES.match(w) else 0.25 if _UNSPACED.match(w) else 1 for w in phrase)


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

    @cached_property
    def lines(self) -> list[str]:
        return [_line(words(row.text)) for row in self.rows]

    @cached_property
    def _rows_with(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for number, line in enumerate(self.lines):
            for word in set(line.split()):
                index.setdefault(word, []).append(number)
        return index

    def first(self, phrase: Sequence[str]) -> Row | None:
        return next(self.holding(phrase), None)

    def holding(self, phrase: Sequence[str]) -> Iterator[Row]:
        """Only the rows that hold the phrase's rarest word are searched."""
        line, lines = _line(phrase), self.lines
        likely = min((self._rows_with.get(word, []) for word in phrase), key=len, default=[])
        return (self.rows[number] for number in likely if line in lines[number])

    def lines_like(self, phrase: Sequence[str]) -> list[str]:
        """The lines that hold one of the phrase's three rarest words, of those that any holds."""
        known = filter(None, map(self._rows_with.get, dict.fromkeys(phrase)))
        return [self.lines[number] for number in set().union(*sorted(known, key=len)[:3])]

    def count(self, phrase: Sequence[str]) -> int:
        if len(phrase) == 1:
            return len(self._rows_with.get(phrase[0], ()))
        return sum(1 for _ in self.holding(phrase))


def _line(phrase: Sequence[str]) -> str:
    return f" {' '.join(phrase)} "
