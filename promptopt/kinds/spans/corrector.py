"""Sets a model's spans beside the phrases, words and boundaries that train's annotators mark."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from math import log
from typing import NamedTuple

import numpy as np

from promptopt.data.inputs import first_input
from promptopt.data.rows import Row, Span, spans_in
from promptopt.data.text import Offsets, fold, tokenize
from promptopt.kinds.base import Prediction
from promptopt.kinds.correction import Option
from promptopt.kinds.spans.align import token_range

LONGEST_PHRASE = 12
"""In tokens. A longer span is offered only if the model or the tagger gives it."""
SHIFT = 2
"""How many tokens each end of the model's span may move."""
LIKELY = 0.3
"""Tokens that the tagger gives at least this chance are offered as a span."""
MOST_TOKENS = 150_000
"""The tagger is fitted whenever a pipeline starts, so its input is bounded."""

type Phrase = tuple[str, ...]
type Stretch = tuple[int, int, str]
"""A span in tokens: the first, the one after the last, and the type."""


class _Text(NamedTuple):
    """A text's tokens. A file's own tokens are not used, since new rows will come without them."""

    offsets: Offsets
    tokens: Phrase

    @classmethod
    def of(cls, row: Row) -> _Text:
        offsets = tokenize(first_input(row).text)
        return cls(offsets, tuple(fold(row.text[start:end]) for start, end in offsets))

    def stretches(self, spans: Sequence[Span]) -> dict[Stretch, Span]:
        ranges = ((token_range(span.start, span.end, self.offsets), span) for span in spans)
        return {(at.start, at.stop, span.type): span for at, span in ranges if at}

    def at(self, index: int) -> str:
        return self.tokens[index] if 0 <= index < len(self.tokens) else ""


class SpanCorrector:
    """Offers the model's spans, those with other boundaries, and those that train suggests."""

    def __init__(self, labels: Sequence[str], train: Sequence[Row]) -> None:
        self._labels = list(labels)
        texts = [_Text.of(row) for row in train]
        golds = [t.stretches(spans_in(row.gold)) for t, row in zip(texts, train, strict=True)]
        self._marked: dict[Phrase, Counter[str]] = {}
        self._edges = Counter[tuple[str, str]]()
        self._tokens = Counter(token for text in texts for token in (*text.tokens, "", ""))
        for text, gold in zip(texts, golds, strict=True):
            for start, stop, label in gold:
                self._marked.setdefault(text.tokens[start:stop], Counter())[label] += 1
                self._edges.update(_edges(text, start, stop))
        self._firsts = {phrase[0] for phrase in self._marked}
        self._seen = Counter(t.tokens[a:b] for t in texts for a, b in self._known_phrases(t))
        self._tagger = _Tagger(self._labels, texts, golds)

    def options(self, rows: Sequence[Row], said: Sequence[Prediction]) -> list[list[Option]]:
        texts = [_Text.of(row) for row in rows]
        each = zip(texts, said, self._tagger.chances(texts), strict=True)
        return [list(self._of(*arguments)) for arguments in each]

    def _of(self, text: _Text, said: Prediction, chances: np.ndarray) -> Iterator[Option]:
        given = text.stretches(spans_in(said.value))
        answered: dict[int, Stretch] = {at: span for span in given for at in range(*span[:2])}
        for stretch in sorted({*given, *self._alternatives(text, [*given], chances)}):
            start, stop, label = stretch
            own = chances[:, self._labels.index(label)]
            features = (
                _by_model(stretch, answered, len(given))
                | _by_tagger(own, start, stop)
                | self._by_counts(text, stretch)
            )
            span = Span(text.offsets[start][0], text.offsets[stop - 1][1], label)
            yield Option(given.get(stretch, span), features)

    def _alternatives(
        self, text: _Text, given: Sequence[Stretch], chances: np.ndarray
    ) -> Iterator[Stretch]:
        for start, stop, label in given:
            for a, b in product(range(-SHIFT, SHIFT + 1), repeat=2):
                inside = 0 <= start + a < stop + b <= len(text.tokens)
                if inside and abs(a) + abs(b) <= SHIFT:
                    yield start + a, stop + b, label
            yield from _runs([t.isalnum() for t in text.tokens[start:stop]], label, start)
        for start, stop in self._known_phrases(text):
            yield from ((start, stop, label) for label in self._marked[text.tokens[start:stop]])
        for label, own in zip(self._labels, chances.T, strict=True):
            yield from _runs((own >= LIKELY).tolist(), label)

    def _known_phrases(self, text: _Text) -> Iterator[tuple[int, int]]:
        for start in (at for at, token in enumerate(text.tokens) if token in self._firsts):
            stops = range(start + 1, min(start + LONGEST_PHRASE, len(text.tokens)) + 1)
            yield from ((start, stop) for stop in stops if text.tokens[start:stop] in self._marked)

    def _by_counts(self, text: _Text, stretch: Stretch) -> dict[str, float]:
        start, stop, label = stretch
        phrase = text.tokens[start:stop]
        marked = self._marked[phrase][label] if phrase in self._marked else 0
        features = {
            "marked_before": float(marked > 0),
            "marked_share": marked / (max(marked, self._seen[phrase]) + 1),
            "length": log(stop - start),
            "new_words": sum(token not in self._tokens for token in phrase) / len(phrase),
            "marks_inside": float(not all(map(str.isalnum, phrase))),
        }
        for edge, token in _edges(text, start, stop):
            share = (self._edges[edge, token] + 0.1) / (self._tokens[token] + 2)
            features[f"{edge}_share"] = log(share)
            features[f"{edge}_is_word"] = float(token.isalnum())
        return features


class _Tagger:
    """A logistic regression that gives each token its chance of lying in a span of each type."""

    def __init__(
        self, labels: Sequence[str], texts: Sequence[_Text], golds: Sequence[dict[Stretch, Span]]
    ) -> None:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression

        step = sum(len(text.tokens) for text in texts) // MOST_TOKENS + 1
        texts, tags = texts[::step], []
        for text, gold in zip(texts, golds[::step], strict=True):
            inside = {at: labels.index(label) for a, b, label in gold for at in range(a, b)}
            tags += [inside.get(at, len(labels)) for at in range(len(text.tokens))]
        self._width, self._vectorizer, self._model = len(labels), DictVectorizer(), None
        if len(set(tags)) > 1:
            features = self._vectorizer.fit_transform(_token_features(texts))
            self._model = LogisticRegression(max_iter=300, tol=1e-3).fit(features, tags)

    def chances(self, texts: Sequence[_Text]) -> list[np.ndarray]:
        """For each text, one line a token and one column a type."""
        ends = np.cumsum([len(text.tokens) for text in texts])
        chances = np.zeros((ends[-1], self._width + 1))
        if self._model and ends[-1]:
            features = self._vectorizer.transform(_token_features(texts))
            chances[:, self._model.classes_] = self._model.predict_proba(features)
        return np.split(chances[:, :-1], ends[:-1])


def _token_features(texts: Sequence[_Text]) -> Iterator[dict[str, float]]:
    for text in texts:
        for at, token in enumerate(text.tokens):
            near = text.tokens[max(0, at - 6) : at + 7]
            features = {f"near {word}": 0.3 for word in near}
            features |= {f"{step} {text.at(at + step)}": 1.0 for step in range(-2, 3)}
            yield features | dict.fromkeys([f"^{token[:4]}", f"{token[-3:]}$"], 1.0)


def _by_model(stretch: Stretch, answered: dict[int, Stretch], spans: int) -> dict[str, float]:
    start, stop, label = stretch
    touched = [answered[at] for at in range(start, stop) if at in answered]
    same_type = [span for span in touched if span[2] == label]
    return {
        "answered": float(stretch in touched),
        "answered_share": len(same_type) / (stop - start),
        "answered_otherwise": (len(touched) - len(same_type)) / (stop - start),
        "answered_start": float(any(span[0] == start for span in touched)),
        "answered_end": float(any(span[1] == stop for span in touched)),
        "answered_anything": float(spans > 0),
    }


def _by_tagger(chances: np.ndarray, start: int, stop: int) -> dict[str, float]:
    inside = chances[start:stop].tolist()
    return {
        "tagged_mean": _log_odds(sum(inside) / len(inside)),
        "tagged_least": _log_odds(min(inside)),
        "tagged_most": _log_odds(max(inside)),
        "tagged_before": float(chances[start - 1]) if start else 0,
        "tagged_after": float(chances[stop]) if stop < len(chances) else 0,
    }


def _edges(text: _Text, start: int, stop: int) -> list[tuple[str, str]]:
    places = {"before": start - 1, "first": start, "last": stop - 1, "after": stop}
    return [(edge, text.at(at)) for edge, at in places.items()]


def _runs(marks: Sequence[bool], label: str, start: int = 0) -> Iterator[Stretch]:
    for marked, run in groupby(marks):
        stop = start + len(list(run))
        if marked:
            yield start, stop, label
        start = stop


def _log_odds(chance: float) -> float:
    return log((chance + 0.01) / (1.01 - chance))
