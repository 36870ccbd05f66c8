"""Short phrases that train's gold ties to a label, and how reliably."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from promptopt.data.phrase_index import PhraseIndex, is_term
from promptopt.data.rows import Row
from promptopt.data.text import words
from promptopt.kinds.base import Kind

MIN_PRECISION = 0.6
_LONGEST = 8
"""In words, or in characters of an unspaced script."""


class PhraseStats(NamedTuple):
    """How often train gives one phrase one label."""

    labelled: int
    """Rows in which the phrase carries the label."""
    rows: int
    """Rows in which it occurs at all."""


class Cue(NamedTuple):
    """A phrase of a text, with its commonest label in train and how often it has that label."""

    phrase: str
    label: str
    labelled: int
    rows: int


class CuePhrases:
    """Counts, for each phrase that train's gold mentions, the rows in which it has each label."""

    def __init__(self, kind: Kind, rows: Sequence[Row]) -> None:
        self._kind, self.corpus = kind, PhraseIndex(rows)
        self._spelling: dict[tuple[str, ...], str] = {}
        self._cues: dict[tuple[str, ...], Cue] = {}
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

    def cues_in(self, text: str) -> list[Cue]:
        """The phrases of a text that train labels, those with the firmest record first."""
        said = words(text)
        runs = (tuple(said[a:b]) for a in range(len(said)) for b in range(a + 1, a + _LONGEST + 1))
        cues = [self._cue(key) for key in dict.fromkeys(runs) if key in self._spelling]
        return sorted(cues, key=lambda cue: -cue.labelled / (cue.rows + 2))

    def contradictions(self, row: Row) -> int:
        """How many of a train row's phrases are labelled one way there, and mostly otherwise."""
        own = {(tuple(words(phrase)), label) for phrase, label in self._kind.mentions(row)}
        found = 0
        for phrase, label, labelled, rows in self.cues_in(row.text):
            has = (tuple(words(phrase)), label) in own
            share = (labelled - has) / max(rows - 1, 1)
            found += rows > 2 and (share < 0.25 if has else share > 0.75)
        return found

    def _cue(self, key: tuple[str, ...]) -> Cue:
        if key not in self._cues:
            label = max(self._labelled, key=lambda label: self._labelled[label][key])
            labelled = self._labelled[label][key]
            rows = max(labelled, self.corpus.count(key))
            self._cues[key] = Cue(self._spelling[key], label, labelled, rows)
        return self._cues[key]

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
