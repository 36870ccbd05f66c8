"""Finds dev and test text in a prompt: copied whole, in part, or lightly reworded."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import regex
from rapidfuzz import fuzz, process

from promptopt.data.phrase_index import TERM_WORDS, PhraseIndex, fragments, length
from promptopt.data.rows import Row
from promptopt.data.text import placed_words, words
from promptopt.kinds.stop_words import STOP_WORDS

DISTINCTIVE = 2
"""A fragment identifies a text when it has this many words that are not function words."""
NEAR_RATIO, NEAR_WORDS = 75, 0.6
"""A rewording keeps this much of a sentence's characters in order, and of its content words."""

_STEP, _REACH = 50, 130
"""A long passage is searched in overlapping parts, so the work grows only with its length."""

_SENTENCES = re.compile(r"(?<=[.!?؟])\s+|[。！？\n]")
_HIRAGANA = regex.compile(r"\p{Hiragana}")


@dataclass(frozen=True)
class Match:
    """A phrase of the checked text that comes from a dev or test row."""

    phrase: str
    """As the checked text spells it."""
    split: str
    how: str
    """`exact`, `ngram` or `near`."""
    row: str
    """The held-out row's file and line."""
    where: str = ""
    """The item or line that holds the phrase."""


class Passage:
    """A text as its words in lower case, with the offsets of each."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words, self.offsets = placed_words(text)

    def place(self, start: int, stop: int) -> tuple[int, int]:
        return self.offsets[start][0], self.offsets[stop - 1][1]

    def quote(self, start: int, stop: int) -> str:
        return self.text[slice(*self.place(start, stop))]


def content_words(phrase: Sequence[str]) -> list[str]:
    return [word for word in phrase if word not in STOP_WORDS and not _HIRAGANA.match(word)]


class HeldOut:
    """Searches a text for the rows of dev or of test. A phrase that `allowed` holds is no match."""

    def __init__(self, split: str, rows: Sequence[Row], allowed: PhraseIndex) -> None:
        self._split, self._rows, self._allowed = split, rows, allowed
        self._corpus = PhraseIndex(rows)

    def matches(self, text: str) -> list[Match]:
        passage = Passage(text)
        found: dict[str, Match] = {}
        rows: set[str] = set()
        for match in chain(self._copied(passage), self._short(text), self._reworded(passage, rows)):
            rows.add(found.setdefault(match.phrase, match).row)
        return list(found.values())

    def _copied(self, passage: Passage) -> Iterator[Match]:
        said, done = passage.words, 0
        for start, stop in fragments(said):
            fragment = said[start:stop]
            if start < done or length(content_words(fragment)) < DISTINCTIVE:
                continue
            if not self._corpus.first(fragment) or self._allowed.first(fragment):
                continue
            while start > done and self._corpus.first(said[start - 1 : stop]):
                start -= 1
            while stop < len(said) and self._corpus.first(said[start : stop + 1]):
                stop += 1
            row, done = next(self._corpus.holding(said[start:stop])), stop
            how = "exact" if words(row.text) == said[start:stop] else "ngram"
            yield Match(passage.quote(start, stop), self._split, how, row.where)

    def _short(self, text: str) -> Iterator[Match]:
        """A sentence that is a whole row, though it has no distinctive fragment."""
        for sentence in dict.fromkeys([text, *_SENTENCES.split(text)]):
            said = (passage := Passage(sentence)).words
            row = self._whole.get(tuple(said))
            if row and length(said) >= 3 and not self._allowed.first(said):
                yield Match(passage.quote(0, len(said)), self._split, "exact", row.where)

    def _reworded(self, passage: Passage, found: Set[str]) -> Iterator[Match]:
        """Matches with few changes, of rows that are not among those `found` already."""
        sentences, index = self._sentences
        for first in range(0, max(1, len(passage.words) - _REACH + _STEP), _STEP):
            said = passage.words[first : first + _REACH]
            stems = _stems(said)
            present = set(stems)
            for at in sorted({at for stem in present for at in index.get(stem, ())}):
                sentence, content, row = sentences[at]
                if len(content & present) < NEAR_WORDS * len(content) or row.where in found:
                    continue
                ratio, start, stop = _closest(said, stems, sentence, content)
                if ratio >= NEAR_RATIO and not self._allowed_as_close(said[start:stop], ratio):
                    phrase = passage.quote(first + start, first + stop)
                    yield Match(phrase, self._split, "near", row.where)

    def _allowed_as_close(self, phrase: Sequence[str], ratio: float) -> bool:
        if self._allowed.first(phrase):
            return True
        line, lines = " ".join(phrase), self._allowed.lines_like(phrase)
        return any(
            process.extractOne(f" {line} ", lines, scorer=scorer, score_cutoff=ratio)
            for scorer in (fuzz.ratio, fuzz.token_sort_ratio)
        )

    @cached_property
    def _whole(self) -> dict[tuple[str, ...], Row]:
        return {tuple(words(row.text)): row for row in self._rows}

    @cached_property
    def _sentences(self) -> tuple[list[tuple[list[str], set[str], Row]], Mapping[str, list[int]]]:
        """The sentences, each indexed by so many of its rarest stems that a rewording keeps one."""
        sentences: list[tuple[list[str], set[str], Row]] = []
        for row in self._rows:
            for said in map(words, _SENTENCES.split(row.text)):
                content = set(_stems(content_words(said)))
                if length(said) > TERM_WORDS and length(list(content)) > DISTINCTIVE:
                    sentences.append((said, content, row))
        uses = Counter(stem for _, content, _ in sentences for stem in content)
        index: dict[str, list[int]] = {}
        for at, (_, content, _) in enumerate(sentences):
            droppable = len(content) - math.ceil(NEAR_WORDS * len(content))
            for stem in sorted(content, key=uses.__getitem__)[: droppable + 1]:
                index.setdefault(stem, []).append(at)
        return sentences, index


def _stems(said: Sequence[str]) -> list[str]:
    """Crude, but the same in any language: "dropped" meets "drop", and "голова" meets "голову"."""
    return [word[:4] for word in said]


def _closest(
    said: list[str], stems: list[str], sentence: list[str], content: set[str]
) -> tuple[float, int, int]:
    """The stretch of `said` most like the sentence, with its clauses in either order."""
    best, size, target = (0.0, 0, 0), len(sentence), " ".join(sentence)
    hits = [at for at, stem in enumerate(stems) if stem in content]
    enough = math.ceil(NEAR_WORDS * len(content))
    runs = zip(hits, hits[enough - 1 :], strict=False)
    for start in {at for first, last in runs for at in range(max(0, last - size - 1), first + 1)}:
        if len(content.intersection(stems[start : start + size + 2])) < enough:
            continue
        for stop in range(start + size - 2, start + size + 3):
            if length(stretch := said[start:stop]) > TERM_WORDS:
                text = " ".join(stretch)
                ratio = max(fuzz.ratio(text, target), fuzz.token_sort_ratio(text, target) - 10)
                best = max(best, (ratio, start, start + len(stretch)))
    return best
