"""Finds texts that are copies of one another but for a prefix, a link, a signature or a word.

A text is the set of its pairs of adjacent words (of characters, in unspaced scripts). MinHash
proposes texts to compare, and their exact overlap decides. A word pair weighs less the more texts
hold it, so a template or disclaimer that many rows share does not make them copies.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from promptopt.data.text import digest, duplicate_key, words
from promptopt.util.files import write_text

EDITED, EXTENDED = (2 / 3, 2 / 3), (0.78, 0.35)
"""What two copies have in common weighs at least these shares of the shorter and of the longer:
the first if words were changed, the second if words were added."""
LEAST_SHARED, LEAST_SHARED_IF_COMMON = 2.5, 4
"""It also weighs as much as this many word pairs that no third text has. The second holds if none
of it is rare, since distinct texts often share a stock phrase such as "please help me get"."""
RARE_TEXTS = 4
"""A word pair is rare if at most this many texts have it."""
CACHED_FROM = 5000
"""Texts. A search of fewer is too quick to be worth a file."""

_METHOD = 2  # Part of the cache key. Raise it when a change here moves any result.
_HASHES, _LEAST_AGREEMENT = 128, 0.15
_BATCH = 5000
_LINKS_AND_HANDLES = re.compile(r"(?:https?://|www\.)[!-~]+|(?:\bRT )?@\w+", re.ASCII | re.I)


def near_duplicate_keys(texts: Sequence[str], cache: Path | None = None) -> list[str]:
    """A key for each text, equal for duplicates, near-duplicates and chains of them.

    Keys depend on the whole set of texts, so they compare only within one call. The result for a
    large set is kept in the `cache` folder.
    """
    distinct = tuple(sorted(set(texts)))
    if cache and len(distinct) >= CACHED_FROM:
        keys = _cached_keys(distinct, cache)
    else:
        keys = _keys(distinct)
    by_text = dict(zip(distinct, keys, strict=True))
    return [by_text[text] for text in texts]


def _cached_keys(texts: tuple[str, ...], folder: Path) -> list[str]:
    path = folder / f"{digest(json.dumps([_METHOD, texts]))}.txt"
    with suppress(OSError):
        if len(keys := path.read_text(encoding="ascii", errors="replace").split()) == len(texts):
            return keys
    write_text(folder / ".gitignore", "*\n")
    write_text(path, "\n".join(keys := _keys(texts)))
    return keys


@lru_cache(maxsize=2)  # `init` asks when it draws the splits, and again when it opens them.
def _keys(texts: tuple[str, ...]) -> list[str]:
    if not texts:
        return []
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # The graph's nodes are the distinct wordings, then the distinct duplicate keys.
    wordings: defaultdict[str, int] = defaultdict(count().__next__)
    own_wording = [wordings[_wording(text)] for text in texts]
    exact: defaultdict[str, int] = defaultdict(count(len(wordings)).__next__)
    own_key = [exact[duplicate_key(text)] for text in texts]
    edges = np.hstack([np.array([own_wording, own_key]), *_copies(_word_pairs([*wordings]))])
    size = len(wordings) + len(exact)
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(size, size))
    cluster = connected_components(graph, directed=False)[1].tolist()
    names = {cluster[node]: key for key, node in sorted(exact.items(), reverse=True)}
    return [names[cluster[node]] for node in own_key]


def _wording(text: str) -> str:
    return " ".join(words(_LINKS_AND_HANDLES.sub(" ", text)) or words(text)) or text.strip()


def _word_pairs(wordings: Sequence[str]) -> Any:
    """A sparse boolean matrix of texts by word pairs. A text's two ends count as a word."""
    from scipy.sparse import csr_array

    ids: defaultdict[str, int] = defaultdict(count(1).__next__)
    numbered = [np.array([*map(ids.__getitem__, text.split()), 0]) for text in wordings]
    starts = np.cumsum([0, *map(len, numbered)])
    said = np.concatenate([[0], *numbered])
    columns = np.unique(said[:-1] * (len(ids) + 1) + said[1:], return_inverse=True)[1]
    matrix = csr_array((np.ones(len(columns), bool), columns, starts))
    matrix.sum_duplicates()
    return matrix


def _copies(matrix: Any) -> Iterator[Any]:
    """Arrays of two rows, in which each column is the numbers of two texts that are copies."""
    texts = matrix.shape[0]
    holders = np.bincount(matrix.indices)
    weights = np.log((texts + 1) / holders.clip(min=2))
    totals, heaviest = matrix @ weights, np.log((texts + 1) / 2)
    candidates = _candidates(_signatures(matrix))
    for start in range(0, candidates.shape[1], _BATCH):
        pairs = candidates[:, start : start + _BATCH]
        both = matrix[pairs[0]].multiply(matrix[pairs[1]])
        shared, has_rare = both @ weights, both @ (holders <= RARE_TEXTS)
        least = heaviest * np.where(has_rare, LEAST_SHARED, LEAST_SHARED_IF_COMMON)
        shares = (shared / np.sort(totals[pairs], axis=0)).T
        alike = (shares >= EDITED).all(axis=1) | (shares >= EXTENDED).all(axis=1)
        yield pairs[:, alike & (shared >= least)]


def _signatures(matrix: Any) -> Any:
    """Each text's MinHash values, cut to 16 bits."""
    from rensa import RMinHash

    parts = []
    for start in range(0, matrix.shape[0], _BATCH):
        bounds = pairwise(matrix.indptr[start : start + _BATCH + 1])
        sets = [matrix.indices[a:b].tolist() for a, b in bounds]
        values = RMinHash.digest_matrix_from_token_hash_sets(sets, _HASHES, 0).to_rows()
        parts.append(np.array(values, np.uint32).astype(np.uint16))
    return np.vstack(parts)


def _candidates(signatures: Any) -> Any:
    """Pairs of texts that stand side by side when sorted by some band of four MinHash values.

    The usual buckets would pair every two texts that share a template, which takes quadratic time.
    """
    texts, found = len(signatures), []
    for start in range(0, _HASHES - 3, 2):
        order = np.argsort(signatures[:, start : start + 4].copy().view("<u8")[:, 0], kind="stable")
        ordered = signatures[order]
        alike = (ordered[1:] == ordered[:-1]).sum(axis=1) >= _LEAST_AGREEMENT * _HASHES
        first, second = np.sort([order[:-1][alike], order[1:][alike]], axis=0)
        found.append(first * texts + second)
    return np.array(np.divmod(np.unique(np.concatenate(found)), texts))
