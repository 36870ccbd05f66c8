"""Retrievers that go by spelling. Each gives, for a query, a score from 0 to 1 for every phrase."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from promptopt.data.text import plain
from promptopt.kinds.stop_words import STOP_WORDS
from promptopt.models.hf.weights import require_extra
from promptopt.stages.retrieve.index import Array, Phrases, Postings

type Scores = Callable[[Sequence[str]], Iterator[Array | None]]
"""None stands for all zeros, which is the usual result of an exact or an acronym search."""

WITHOUT_STOP_WORDS = 0.9 / 0.95
"""An overlap that is found only by leaving out stop words counts a little less."""

_ACRONYM = re.compile(r"(?<![^\W\d_])[A-Z]{2,6}(?![^\W\d_])")
_NUMERALS = dict(zip(["i", "ii", "iii", "iv", "v", "vi", "vii", "viii"], "12345678", strict=True))


def exact(phrases: Phrases) -> Scores:
    postings = Postings(phrases, "exact", lambda text: [bare(text)])

    def score(query: str) -> Array | None:
        holders = postings.holders([bare(query)])
        return postings.total(holders) if len(holders[0]) else None

    return lambda queries: map(score, queries)


def bare(text: str) -> str:
    """Without case, punctuation, and the "not otherwise specified" and "not elsewhere" marks."""
    return " ".join(word for word in plain(text).split() if word not in ("nos", "nec")) or text


def edit(phrases: Phrases) -> Scores:
    names = [plain(text) for text in phrases.texts]

    def scores(queries: Sequence[str]) -> Iterator[Array]:
        said = [plain(query) for query in queries]
        distances = process.cdist(said, names, scorer=Levenshtein.distance, workers=-1)
        return (1 / (1 + row.astype(np.float32)) for row in distances)

    return scores


def overlap(phrases: Phrases) -> Scores:
    """Jaccard on English stems, with stop words or without, whichever is higher."""
    content = partial(_stemmed, skipping=STOP_WORDS)
    every, some = Postings(phrases, "stems", _stemmed), Postings(phrases, "content", content)

    def score(query: str) -> Array:
        without = WITHOUT_STOP_WORDS * _jaccard(some, content(query))
        return np.asarray(np.maximum(_jaccard(every, _stemmed(query)), without))

    return lambda queries: map(score, queries)


@cache
def _stemmer() -> Callable[[list[str]], list[str]]:
    require_extra("link", "Stemmer")
    from Stemmer import Stemmer

    stem_words: Callable[[list[str]], list[str]] = Stemmer("english").stemWords
    return stem_words


def _stemmed(text: str, skipping: frozenset[str] = frozenset()) -> list[str]:
    return _stemmer()([word for word in plain(text).split() if word not in skipping])


def _jaccard(postings: Postings, tokens: list[str]) -> Array:
    shared = postings.total(holders := postings.holders(tokens))
    return np.asarray(shared / np.maximum(postings.sizes + len(holders) - shared, 1))


def acronym(phrases: Phrases) -> Scores:
    """Jaccard on words, where the words that an acronym stands for count as that one word."""
    initials, spelt = Postings(phrases, "initials", _initials), Postings(phrases, "words", _words)

    def score(query: str) -> Array | None:
        if not (shorts := {found.lower() for found in _ACRONYM.findall(query)}):
            return None
        scores, said = np.zeros(len(phrases.texts), np.float32), set(_words(query))
        for short in shorts:
            [fits] = initials.holders([short])
            shared = 1 + spelt.total(spelt.holders(said - {short}))[fits]
            union = np.maximum(spelt.sizes[fits] - len(short), 0) + 1 + len(said | {short}) - shared
            scores[fits] = np.maximum(scores[fits], shared / np.maximum(union, shared))
        return scores

    return lambda queries: map(score, queries)


def _words(text: str) -> list[str]:
    return plain(text).split()


def _initials(text: str) -> list[str]:
    first = "".join(word[0] for word in _words(text))
    return [first[at : at + n] for n in range(2, 7) for at in range(len(first) - n + 1)]


def ngrams(phrases: Phrases) -> Scores:
    """Cosine on character trigrams, weighted by their rarity."""
    postings = Postings(phrases, "trigrams", _trigrams)

    def score(query: str) -> Array:
        holders = postings.holders(_trigrams(query))
        weights = postings.rarity(np.array([len(members) for members in holders]))
        sums = postings.total(holders, weights / max(float(weights.sum()), 1) ** 0.5)
        return np.multiply(sums, postings.inverse_norms, out=sums)

    return lambda queries: map(score, queries)


def _trigrams(text: str) -> list[str]:
    padded = [f" {_NUMERALS.get(word, word)} " for word in _words(text)]
    return [word[at : at + 3] for word in padded for at in range(len(word) - 2)]


LEXICAL: dict[str, Callable[[Phrases], Scores]] = {
    "exact": exact,
    "edit": edit,
    "overlap": overlap,
    "acronym": acronym,
    "ngrams": ngrams,
}
