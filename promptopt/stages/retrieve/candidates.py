"""Pools the terms that any retriever ranks high, and scores each with every retriever."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from promptopt.stages.retrieve.index import Array, Phrases
from promptopt.stages.retrieve.lexical import Scores
from promptopt.stages.retrieve.query_variants import Query
from promptopt.stages.retrieve.train_mentions import Synonyms

DICTIONARY, TRAIN = "dictionary", "train"
DEPTH = 30
"""The least number of phrases to take from each retriever."""


class CandidateScores(NamedTuple):
    """A mention's candidate terms, and every retriever's scores for them."""

    terms: Array
    signals: dict[str, Array]
    """Each holds a number for every term."""


@dataclass(frozen=True)
class PhraseSource:
    """Phrases to search, from the dictionary or from train, and their retrievers."""

    phrases: Phrases
    retrievers: Mapping[str, Scores]


class _PhraseScores(NamedTuple):
    """One retriever's scores for one variant of a query, over one source's phrases."""

    source: str
    retriever: str
    variant: str
    """Empty for the whole phrase; else `short` or `parts`."""
    scores: Array


@dataclass(frozen=True)
class Searcher:
    """Runs every retriever on every source, and pools their best terms."""

    sources: Mapping[str, PhraseSource]
    synonyms: Synonyms | None
    depth: int

    def search(
        self,
        queries: Sequence[Query],
        hidden: Sequence[Collection[str]],
        by_term: Mapping[str, Iterator[Array | None]],
    ) -> Iterator[CandidateScores]:
        """`hidden` has each query's leakage keys. `by_term` scores terms instead of phrases."""
        variants = [_variants(query) for query in queries]
        texts = [text for own in variants for _, text in own]
        streams = {
            (name, retriever): scores(texts)
            for name, source in self.sources.items()
            for retriever, scores in source.retrievers.items()
        }
        for own, leakage_keys in zip(variants, hidden, strict=True):
            found = [
                _PhraseScores(*names, variant, scores)
                for names, stream in streams.items()
                for (variant, _), scores in zip(own, islice(stream, len(own)), strict=True)
                if scores is not None
            ]
            whole = {name: row for name, rows in by_term.items() if (row := next(rows)) is not None}
            yield self._candidate_scores(found, leakage_keys, whole)

    def _candidate_scores(
        self,
        found: list[_PhraseScores],
        leakage_keys: Collection[str],
        by_term: Mapping[str, Array],
    ) -> CandidateScores:
        counts = self.synonyms.counts(leakage_keys) if self.synonyms else np.zeros(0)
        for one in found if leakage_keys else ():
            if one.source == TRAIN:
                one.scores[counts == 0] = 0
        put = [self.sources[f.source].phrases.terms[_top(f.scores, self.depth)] for f in found]
        put += [_top(scores, self.depth) for scores in by_term.values()]
        terms = np.unique(np.concatenate([np.zeros(0, int), *put]))
        signals = {name: scores[terms] for name, scores in by_term.items()}
        phrases = {name: source.phrases.of_terms(terms) for name, source in self.sources.items()}
        for source, retriever, variant, scores in found:
            at, places = phrases[source]
            names = [f"{retriever}.{variant}"] if variant else [retriever]
            names += [f"{names[0]}.{source}"] if variant != "parts" else []
            best = np.zeros(len(terms), np.float32)
            np.maximum.at(best, places, scores[at])
            for name in names:
                signals[name] = np.maximum(signals[name], best) if name in signals else best
            if source == DICTIONARY and not variant:
                signals[f"{retriever}.first"] = scores[self.sources[source].phrases.starts[terms]]
            if (source, retriever) == (TRAIN, "exact") and variant != "parts":
                votes = np.bincount(places, counts[at] * scores[at], len(terms))
                signals[f"{names[0]}.votes"] = np.log1p(votes)
        signals["names"] = np.log(self.sources[DICTIONARY].phrases.sizes[terms])
        if TRAIN in phrases:
            at, places = phrases[TRAIN]
            uses = np.bincount(places, counts[at], len(terms))
            signals |= {"uses": np.log1p(uses), "used": np.minimum(uses, 1)}
        return CandidateScores(terms, signals)


def _variants(query: Query) -> list[tuple[str, str]]:
    short = [("short", query.short)] if query.short else []
    return [("", query.phrase), *short, *(("parts", part) for part in query.parts)]


def _top(scores: Array, count: int) -> Array:
    """The highest above zero. Ties go to the earlier, so that every machine agrees."""
    # The least of `count` blocks' maxima is a floor for the top, and far cheaper than a partition.
    blocks = scores[: len(scores) // count * count].reshape(count, -1)
    floor = blocks.max(axis=1).min() if blocks.size else 0
    high = np.flatnonzero(scores >= floor if floor > 0 else scores > 0)
    if len(high) > count:
        high = high[scores[high] >= np.partition(scores[high], -count)[-count]]
        high = high[np.argsort(-scores[high], kind="stable")[:count]]
    return high
