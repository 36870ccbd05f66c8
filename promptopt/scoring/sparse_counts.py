"""Per-row counts stored without their zeros, and the bootstrap over them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from promptopt.kinds.counts import Counts

_WEIGHTS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class SparseCounts:
    """The counts of many rows. A row touches few labels, so memory is independent of labels."""

    table: Any
    """A SciPy CSR array that holds each row's counts, flattened."""
    shape: tuple[int, ...]
    """The shape of one row's counts."""

    @classmethod
    def of(cls, rows: Iterable[Counts] | SparseCounts) -> SparseCounts:
        """From at least one row's counts."""
        from scipy.sparse import csr_array

        if isinstance(rows, SparseCounts):
            return rows
        if isinstance(rows, np.ndarray):
            return cls(csr_array(rows.reshape(len(rows), -1)), rows.shape[1:])
        cells: list[int] = []
        amounts: list[float] = []
        starts = [0]
        for row in rows:
            flat = row.ravel()
            (filled,) = (flat != 0).nonzero()
            cells += filled.tolist()
            amounts += flat[filled].tolist()
            starts.append(len(cells))
        size = len(starts) - 1, row.size
        return cls(csr_array((amounts, cells, starts), size, dtype=np.float64), row.shape)

    def __getitem__(self, rows: Sequence[int] | NDArray[np.integer]) -> SparseCounts:
        return SparseCounts(self.table[rows], self.shape)

    def dense(self) -> Counts:
        return np.reshape(self.table.toarray(), (-1, *self.shape))

    def sum(self, axis: Literal[0]) -> Counts:
        """Over the rows, as a dense array's method of this name does it."""
        return np.reshape(self.table.sum(axis=axis), self.shape)

    def rows_filled(self) -> Counts:
        """For each count, the number of rows in which it is above zero."""
        return np.reshape((self.table > 0).sum(axis=0), self.shape)

    def resampled_sums(self, draws: int, random: np.random.Generator) -> Counts:
        """The sum of each bootstrap sample. The result does not depend on the order of the rows."""
        distinct, copies = self._distinct()
        size, step = copies.sum(), max(1, _WEIGHTS_AT_ONCE // len(copies))
        sums = [
            random.multinomial(size, copies / size, size=min(step, draws - done)) @ distinct
            for done in range(0, draws, step)
        ]
        return np.concatenate(sums).reshape(draws, *self.shape)

    def _distinct(self) -> tuple[Any, NDArray[np.int_]]:
        """Each different row once, and how many copies of it there are.

        They are in the order of their dense bytes. Any other order would draw other samples, and
        so give intervals that differ a little from the stored ones.
        """
        table = self.table
        amounts = table.data.view(">u8")  # As integers that sort as the floats' bytes do.
        cells = list(zip((-table.indices).tolist(), amounts.tolist(), strict=True))
        equal: dict[tuple[tuple[int, int], ...], list[int]] = {}
        for index, (start, end) in enumerate(pairwise(table.indptr.tolist())):
            equal.setdefault(tuple(cells[start:end]), []).append(index)
        groups = [equal[key] for key in sorted(equal)]
        return table[[group[0] for group in groups]], np.array([*map(len, groups)])
