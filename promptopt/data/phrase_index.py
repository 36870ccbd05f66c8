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
_PART = 2000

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


class PhraseIndex:
    """An index from each word to the rows that hold it. A phrase is a list of folded words."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows

    @cached_property
    def lines(self) -> list[str]:
        """Each row's words, with a space on both sides of each."""
        return [_line(words(row.text)) for row in self.rows]

    @cached_property
    def _parts(self) -> list[tuple[int, int, int]]:
        """A row's number and a stretch of its line, so that no search reads a whole long text."""
        parts = []
        for number, line in enumerate(self.lines):
            start = 0
            while (end := line.find(" ", start + _PART)) > 0:
                parts.append((number, start, start := end))
            parts.append((number, start, len(line)))
        return parts

    @cached_property
    def _parts_with(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for part, (number, start, end) in enumerate(self._parts):
            for word in set(self.lines[number][start:end].split()):
                index.setdefault(word, []).append(part)
        return index

    def first(self, phrase: Sequence[str]) -> Row | None:
        return next(self.holding(phrase), None)

    def holding(self, phrase: Sequence[str]) -> Iterator[Row]:
        """Only what lies around the phrase's rarest word is searched."""
        line, lines, parts, last = _line(phrase), self.lines, self._parts, -1
        for part in min((self._parts_with.get(word, []) for word in phrase), key=len, default=[]):
            number, start, end = parts[part]
            around = lines[number][max(start - len(line), 0) : end + len(line)]
            if number != last and line in around:
                yield self.rows[last := number]

    def lines_like(self, phrase: Sequence[str]) -> list[str]:
        """The lines that hold one of the phrase's three rarest words. Unseen words do not count."""
        known = filter(None, map(self._parts_with.get, dict.fromkeys(phrase)))
        numbers = {self._parts[part][0] for own in sorted(known, key=len)[:3] for part in own}
        return [self.lines[number] for number in numbers]

    def count(self, phrase: Sequence[str]) -> int:
        if len(phrase) == 1 and len(self._parts) == len(self.rows):
            return len(self._parts_with.get(phrase[0], ()))
        return sum(1 for _ in self.holding(phrase))


def _line(phrase: Sequence[str]) -> str:
    return f" {' '.join(phrase)} "
