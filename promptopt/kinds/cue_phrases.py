"""Short phrases that train's gold ties to a label, and how reliably."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from promptopt.data.phrase_index import PhraseIndex, is_term
from promptopt.data.rows import Row
from promptopt.data.text import words
from promptopt.kinds.base import Kind

MIN_PRECISION = 0.6


class PhraseStats(NamedTuple):
    labelled: int
    """Rows in which the phrase carries the label."""
    rows: int
    """Rows in which it occurs at all."""


class CuePhrases:
    def __init__(self, kind: Kind, rows: Sequence[Row]) -> None:
        self.corpus = PhraseIndex(rows)
        self._spelling: dict[tuple[str, ...], str] = {}
        self._labelled: dict[str, Counter[tuple[str, ...]]] = {
            x: Counter() for x in kind.shown_labels
        }
        for row in rows:
            for phrase, label in dict.fromkeys(kind.mentions(row)):
                key = tuple(words(phrase))
                self._spelling.setdefault(key, phrase)
                self._labelled[label][key] += 1
        plain = [row for row in rows if row.gold == kind.nothing]
        negative = next((label for row in plain for _, label in kind.mentions(row)), None)
        self._by_chance = {negative: len(plain) / max(len(rows), 1)}
        """The negative class's share: where positives are rare, most words go with it."""

    def usage(self, phrase: str, label: str) -> PhraseStats:
        key = tuple(words(phrase))
        return PhraseStats(self._labelled[label][key], self.corpus.count(key))

    def signals(self, phrase: str, label: str) -> bool:
        labelled, rows = self.usage(phrase, label)
        chance = self._by_chance.get(label, 0)
        enough = (chance + (1 - chance) * MIN_PRECISION) * rows + chance
        return is_term(phrase) and labelled > 0 and labelled >= enough

    def typical(self, label: str, count: int) -> list[str]:
        """The commonest phrases that signal the label and recur."""
        common = self._labelled[label].most_common(count * 10)
        phrases = (self._spelling[key] for key, times in common if times > 1)
        return [phrase for phrase in phrases if self.signals(phrase, label)][:count]
