"""The train rows that one prompt stage may learn from, and a search for those like a new row."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from promptopt.data.columns import column_value
from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.rows import Row
from promptopt.data.terminology.mentions import Mention
from promptopt.data.text import digest, duplicate_key

# Similarities are held for this many pairs of rows at once.
_PAIRS = 4_000_000
# Every candidate in a run asks about the same dev rows. The bound keeps `label`'s memory flat.
_REMEMBERED = 20_000
# A search costs the same for a few more rows, which a later candidate may want.
_DEPTH = 32

FOLDS = 5


class TrainPool:
    """The train rows as one stage sees them, with their folds and a search for similar rows.

    `withheld` are near-duplicates of dev or test rows. `cache` keeps the search for duplicates.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        group: str | None = None,
        withheld: Sequence[Row] = (),
        cache: Path | None = None,
    ) -> None:
        self.rows, self._group, self._withheld, self._cache = rows, group, withheld, cache
        self._found: dict[object, list[Row]] = {}
        self._derived: dict[object, Any] = {}

    def derived[T](self, name: object, build: Callable[[Sequence[Row]], T]) -> T:
        """Something built from the rows, kept so that every candidate prompt shares it."""
        if name not in self._derived:
            self._derived[name] = build(self.rows)
        found: T = self._derived[name]
        return found

    def fold(self, row: Row) -> int | None:
        """Rows that share a leakage key are in one fold. None for a row from elsewhere."""
        return next(
            (self._folds[k] for k in sorted(self.leakage_keys(row)) if k in self._folds), None
        )

    def without(self, fold: int | None) -> TrainPool:
        """The rows that may be learnt from when those of this fold are predicted."""
        if fold is None:
            return self
        return self.derived(
            ("without", fold),
            lambda rows: TrainPool([row for row in rows if self.fold(row) != fold], self._group),
        )

    @cached_property
    def by_hash(self) -> dict[str, Row]:
        return {digest(row.text): row for row in reversed(self.rows)}

    @cached_property
    def referable(self) -> dict[str, Row]:
        """`by_hash` with the withheld rows, which a version made earlier may show as examples."""
        return {digest(row.text): row for row in self._withheld} | self.by_hash

    @cached_property
    def by_duplicate_key(self) -> dict[str, Row]:
        """The first of each set of duplicates."""
        return {duplicate_key(row.text): row for row in reversed(self.rows)}

    def leakage_keys(self, row: Row) -> set[tuple[str, str]]:
        """Two rows that share a key are duplicates, windows of one row, or of one group."""
        group = column_value(row, self._group) if self._group and row.columns else ""
        keys = {("text", duplicate_key(row.text)), ("row", row.where), ("group", group)}
        copies = {("copy", key) for key in self._copy_keys.get(row.where or row.text, ())}
        return {key for key in keys if key[1]} | copies

    @cached_property
    def _copy_keys(self) -> dict[str, set[str]]:
        """For the rows that have a near-duplicate. A row's windows share each other's keys."""
        keys = near_duplicate_keys([row.text for row in self.rows], self._cache)
        texts: dict[str, set[str]] = {}
        for row, key in zip(self.rows, keys, strict=True):
            texts.setdefault(key, set()).add(row.text)
        found: dict[str, set[str]] = {}
        for row, key in zip(self.rows, keys, strict=True):
            if len(texts[key]) > 1:
                found.setdefault(row.where or row.text, set()).add(key)
        return found

    def nearest(
        self, rows: Sequence[Row], count: int, *, leave_out: bool, by: str | None = None
    ) -> list[list[Row]]:
        """For each row, the train rows most like it, the most similar last.

        Similarity is by character TF-IDF, unless `by` names an embedding model.
        """
        if len(self._found) > _REMEMBERED:
            self._found.clear()
        depth = max(count, _DEPTH)
        keys = [
            (digest(row.text), depth, by, *(self.leakage_keys(row) if leave_out else ()))
            for row in rows
        ]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._found}
        found = self._search([*new.values()], depth, by, leave_out=leave_out)
        self._found.update(zip(new, found, strict=True))
        return [self._found[key][-count:] for key in keys]

    def _search(
        self, rows: Sequence[Row], count: int, by: str | None, *, leave_out: bool
    ) -> list[list[Row]]:
        found = []
        step = max(1, _PAIRS // len(self.rows))
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            similarity = self._similarity([*map(_subject, batch)], by)
            similarity[:, self._repeats] = -1
            for row, scores in zip(batch, similarity, strict=True):
                for key in self.leakage_keys(row) if leave_out else ():
                    scores[self._by_leakage_key.get(key, [])] = -1
                found.append([self.rows[i] for i in _best(scores, count)])
        return found

    def _similarity(self, texts: Sequence[str], by: str | None) -> Any:
        """From 0 up, with a line for each text and a column for each train row."""
        if by is None:
            vectorizer, index = self._index
            return (vectorizer.transform(texts) @ index).toarray()
        from promptopt.stages.retrieve.embedding import embedder

        embed = embedder(by).vectors
        train = self.derived(("vectors", by), lambda rows: embed([*map(_subject, rows)]))
        return 1 + embed(texts).astype(np.float32) @ train.astype(np.float32).T

    @cached_property
    def _index(self) -> tuple[Any, Any]:
        """No n-gram crosses a word's edge, so each distinct word is cut up just once."""
        from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
        from sklearn.pipeline import make_pipeline

        words = CountVectorizer(tokenizer=str.split, token_pattern=None)
        grams = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5))
        weights = TfidfTransformer(sublinear_tf=True)
        counts = words.fit_transform(map(_subject, self.rows))
        counts = counts @ grams.fit_transform(words.get_feature_names_out())
        return make_pipeline(grams, weights), weights.fit_transform(counts).T.tocsr()

    @cached_property
    def _folds(self) -> dict[tuple[str, str], int]:
        from scipy.cluster.hierarchy import DisjointSet

        linked = DisjointSet(range(len(self.rows)))
        for first, *others in self._by_leakage_key.values():
            for other in others:
                linked.merge(first, other)
        sets = sorted(linked.subsets(), key=lambda s: min(digest(self.rows[at].text) for at in s))
        folds = {at: number % FOLDS for number, members in enumerate(sets) for at in members}
        return {key: folds[members[0]] for key, members in self._by_leakage_key.items()}

    @cached_property
    def _repeats(self) -> list[int]:
        first = {id(row) for row in self.by_duplicate_key.values()}
        return [index for index, row in enumerate(self.rows) if id(row) not in first]

    @cached_property
    def _by_leakage_key(self) -> dict[tuple[str, str], list[int]]:
        members: dict[tuple[str, str], list[int]] = {}
        for index, row in enumerate(self.rows):
            for key in self.leakage_keys(row):
                members.setdefault(key, []).append(index)
        return members


def _subject(row: Row) -> str:
    """The text to compare. Of a mention it is the phrase, which its passage would outweigh."""
    return Mention.of(row.text).phrase


def _best(scores: Any, count: int) -> list[int]:
    """Ties go to the earlier row, so that a prompt is the same on every machine."""
    count = min(count, len(scores))
    floor = max(np.partition(scores, -count)[-count], 0)
    contenders = np.flatnonzero(scores >= floor)
    order = np.argsort(-scores[contenders], kind="stable")[:count]
    return [int(index) for index in contenders[order][::-1]]
