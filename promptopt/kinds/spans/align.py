"""Finds quoted phrases in a text, as character offsets."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from promptopt.data.rows import Span
from promptopt.data.text import Offsets, fold, word_offsets

# Case, width, spacing and typographic marks may differ; the letters may not. There is no fuzzy
# search, so the work is bounded by the number of quotes times the length of the text.
_MARKS = str.maketrans("‘’“”–—‐", "''\"\"---")
_EDGE_PUNCTUATION = " .,;:!?'\"。、"
LONGEST_ENDING = 2
"""A quote that stops this near its word's end, as "headache" in "headaches", takes the word."""

type Place = tuple[int, int]


def align(
    text: str, quotes: Sequence[tuple[str, str]], *, one_list: bool = False, nested: bool = False
) -> list[Span]:
    """Place each (quote, type) on its own stretch of the text; leave out those that have none.

    A repeated quote takes successive occurrences. Among several, a quote prefers one that is not
    part of a longer quote, then one spelt exactly, then one after the previous quote of its type,
    or of any type if they came in `one_list`. If `nested`, a quote with no free place may overlap.
    """
    if not quotes:
        return []
    finder = _Finder(text)
    places = {quote: finder.places(quote) for quote in {quote for quote, _ in quotes}}
    longest = [0] * len(text)
    for start, end in sorted((p for own in places.values() for p in own), key=_length):
        longest[start:end] = [end - start] * (end - start)

    # For each quote, its places by preference. Each is looked at once, however often it repeats.
    tiers: dict[str, list[list[Place]]] = {quote: [[], [], [], []] for quote in places}
    for quote, own in places.items():
        for start, end in own:
            inside, respelt = longest[start] > end - start, text[start:end] != quote
            tiers[quote][2 * inside + respelt].append((start, end))
    only_inside = {quote: not any(ranked[:2]) for quote, ranked in tiers.items()}

    taken = bytearray(len(text))
    cursors: dict[str, int] = {}
    spans, unplaced = [], Counter[tuple[str, str]]()
    for quote, label in sorted(quotes, key=lambda pair: only_inside[pair[0]]):
        listing = "" if one_list else label
        if place := _take(tiers[quote], cursors.get(listing, 0), taken):
            cursors[listing] = place[1]
            spans.append(Span(*place, label))
        elif nested:
            unplaced[quote, label] += 1
    found = set(spans)
    for (quote, label), times in unplaced.items():
        new = (span for place in places[quote] if (span := Span(*place, label)) not in found)
        found.update(islice(new, times))
    return sorted(found)


def _take(tiers: list[list[Place]], cursor: int, taken: bytearray) -> Place | None:
    """Claims the first free place from the cursor on, or else from the text's start."""
    for places in tiers:
        while places:
            start, end = places.pop(bisect_left(places, (cursor, 0)) % len(places))
            if taken.find(1, start, end) < 0:
                taken[start:end] = b"\1" * (end - start)
                return start, end
    return None


def token_range(start: int, end: int, tokens: Offsets) -> range:
    """The indices of the tokens that a stretch of text touches."""
    first = bisect_right(tokens, start, key=lambda token: token[1])
    return range(first, bisect_left(tokens, end, key=lambda token: token[0]))


def snap(spans: Iterable[Span], tokens: Offsets) -> Iterator[Span]:
    """Widen spans to whole tokens."""
    for span in spans:
        if touched := token_range(span.start, span.end, tokens):
            yield Span(tokens[touched[0]][0], tokens[touched[-1]][1], span.type)


def without_overlaps(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Of two spans that overlap, the earlier stands, or the longer if they start together."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return tuple(kept)


def settled(spans: Iterable[Span], *, nested: bool) -> tuple[Span, ...]:
    """In order, each once, and without overlaps unless the task has `nested` spans."""
    return tuple(sorted(set(spans))) if nested else without_overlaps(spans)


def _length(place: Place) -> int:
    return place[1] - place[0]


def _squash(character: str) -> str:
    return "".join(unicodedata.normalize("NFD", fold(character)).translate(_MARKS).split())


class _Finder:
    """Finds quotes in one text, ignoring case, width, spacing and typographic marks."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = [_squash(character) for character in text]
        self.squashed = "".join(pieces)
        self.origin = [index for index, piece in enumerate(pieces) for _ in piece]
        self.word_end = {i: end for start, end in word_offsets(text) for i in range(start + 1, end)}

    def places(self, quote: str) -> list[Place]:
        """Whole-word occurrences if there are any, else those that may cut a word."""
        if not any(character.isalnum() for character in quote):
            return []
        found = list(self._find(quote)) or list(self._find(quote.strip(_EDGE_PUNCTUATION)))
        whole = [place for place in found if not self.word_end.keys() & set(place)]
        return whole or [place for cut in found if (place := self._within_word(*cut))]

    def _find(self, quote: str) -> Iterator[Place]:
        wanted = "".join(map(_squash, quote))
        at = -1
        while wanted and (at := self.squashed.find(wanted, at + 1)) >= 0:
            last = at + len(wanted) - 1
            # Decomposed, か is the start of が, and 아 of 안.
            if self.origin[last + 1 : last + 2] != [self.origin[last]]:
                yield self.origin[at], self.origin[last] + 1

    def _within_word(self, start: int, end: int) -> Place | None:
        # Korean, Arabic and Hebrew join particles to words; "pain" is not in "Spain".
        if self._splits_cased_word(start):
            return None
        if not self._splits_cased_word(end):
            return start, end
        return (start, self.word_end[end]) if self.word_end[end] - end <= LONGEST_ENDING else None

    def _splits_cased_word(self, at: int) -> bool:
        pair = self.text[at - 1 : at + 1]
        return at in self.word_end and (pair.isdigit() or all(c.lower() != c.upper() for c in pair))
