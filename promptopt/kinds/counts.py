"""Arithmetic on counts, whose last axis holds triples: the amounts correct, predicted and gold."""

import numpy as np
from numpy.typing import NDArray

type Counts = NDArray[np.float64]


def ratio(part: Counts, whole: NDArray[np.number]) -> Counts:
    """An empty denominator gives 0."""
    return np.asarray(part / np.where(whole > 0, whole, 1), dtype=np.float64)


def precision_recall_f(counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
    correct, predicted, gold = np.moveaxis(counts, -1, 0)
    return {
        "precision": ratio(correct, predicted),
        "recall": ratio(correct, gold),
        "f1": ratio((1 + beta**2) * correct, beta**2 * gold + predicted),
    }


def flawless(counts: Counts) -> Counts:
    """The counts if all the gold, and nothing else, had been predicted."""
    return np.repeat(counts[..., 2::3], 3, axis=-1)
