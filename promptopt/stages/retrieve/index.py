"""A list of phrases that each stand for a term, and their search indexes."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from promptopt.data.terminology.dictionary import Dictionary, data_home
from promptopt.errors import InputError

FORMAT = 1
"""Part of the folder's name, so an index of another format is built anew and never misread."""

type Array = NDArray[Any]
type Arrays = Mapping[str, Array]


class Phrases:
    """Phrases in the order of their terms. With no folder, their indexes stay in memory."""

    def __init__(self, texts: Sequence[str], sizes: Array, folder: Path | None = None) -> None:
        self.texts, self.folder, self.sizes = texts, folder, sizes
        """`sizes` says how many phrases each term has."""
        self.starts = np.cumsum(sizes) - sizes
        self.terms = np.repeat(np.arange(len(sizes)), sizes)
        self._open: dict[str, Arrays] = {}

    def find(self, name: str) -> Arrays | None:
        if name not in self._open and self.folder and (folder := self.folder / name).is_dir():
            try:
                files = folder.glob("*.npy")
                self._open[name] = {p.stem: np.asarray(np.load(p, mmap_mode="c")) for p in files}
            except ValueError, EOFError:
                raise InputError(f"The index {folder} is damaged. Delete that folder.") from None
        return self._open.get(name)

    def index(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        return self.find(name) or self.store(name, make())

    def store(self, name: str, arrays: Arrays) -> Arrays:
        """Saves atomically, also when two processes build the same index."""
        self._open[name] = arrays
        if self.folder:
            partial = self.folder / f".{name}.{os.getpid()}.partial"
            partial.mkdir(parents=True, exist_ok=True)
            for key, array in arrays.items():
                np.save(partial / f"{key}.npy", array)
            try:
                partial.rename(self.folder / name)
            except OSError:
                shutil.rmtree(partial)
                if not (self.folder / name).is_dir():
                    raise
        return arrays

    def discard(self, name: str) -> None:
        self._open.pop(name, None)
        if self.folder:
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def of_terms(self, terms: Array) -> tuple[Array, Array]:
        """The phrases of these terms, and for each the place of its term among them."""
        sizes = self.sizes[terms]
        places = np.repeat(np.arange(len(terms)), sizes)
        shifts = self.starts[terms] - (np.cumsum(sizes) - sizes)
        return np.arange(len(places)) + shifts[places], places


@lru_cache(maxsize=2)
def names_of(dictionary: Dictionary) -> Phrases:
    """A changed dictionary has another hash, and so another folder."""
    texts = [name for term in dictionary.current for name in term.names]
    sizes = np.array([len(term.names) for term in dictionary.current])
    return Phrases(texts, sizes, data_home() / f"indexes-v{FORMAT}" / dictionary.sha256[:32])


class Postings:
    """For each token, the phrases that hold it. Tokens are hashed, so it opens without parsing."""

    def __init__(self, phrases: Phrases, name: str, tokens: Callable[[str], Iterable[str]]) -> None:
        arrays = phrases.index(name, lambda: _postings(map(tokens, phrases.texts)))
        self._keys, self._ends, self._holders = arrays["keys"], arrays["ends"], arrays["holders"]
        self.sizes: Array = arrays["sizes"]
        """How many distinct tokens each phrase has."""

    def holders(self, tokens: Iterable[str]) -> list[Array]:
        """One list for each distinct token; empty if no phrase holds it."""
        keys = np.array([_key(token) for token in dict.fromkeys(tokens)], dtype=np.uint64)
        starts = self._ends[np.searchsorted(self._keys, keys, "left")].tolist()
        stops = self._ends[np.searchsorted(self._keys, keys, "right")].tolist()
        return [self._holders[start:stop] for start, stop in zip(starts, stops, strict=True)]

    def total(self, holders: Sequence[Array], weights: Array | None = None) -> Array:
        """For each phrase, the summed weight of the lists that it is in."""
        sums = np.zeros(len(self.sizes), np.float32)
        for at, members in enumerate(holders):
            np.add.at(sums, members, np.float32(1 if weights is None else weights[at]))
        return sums

    def rarity(self, counts: Array) -> Array:
        """The squared inverse document frequency of tokens that so many phrases hold."""
        return np.asarray((1 + np.log((1 + len(self.sizes)) / (1 + counts))) ** 2, np.float32)

    @cached_property
    def inverse_norms(self) -> Array:
        counts = np.diff(self._ends)
        weights = np.repeat(self.rarity(counts), counts)
        squares = np.bincount(self._holders, weights, minlength=len(self.sizes))
        return np.asarray(np.maximum(squares, 1) ** -0.5, np.float32)


def _postings(phrases: Iterable[Iterable[str]]) -> Arrays:
    sizes: list[int] = []

    def hashed() -> Iterable[int]:
        for tokens in map(set, phrases):
            sizes.append(len(tokens))
            yield from map(_key, tokens)

    found = np.fromiter(hashed(), np.uint64)
    order = np.argsort(found, kind="stable")
    keys, starts = np.unique(found[order], return_index=True)
    return {
        "keys": keys,
        "ends": np.append(starts, len(found)),
        "holders": np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[order],
        "sizes": np.array(sizes, np.float32),
    }


@lru_cache(maxsize=65536)
def _key(token: str) -> int:
    return int.from_bytes(blake2b(token.encode(errors="replace"), digest_size=8).digest())
