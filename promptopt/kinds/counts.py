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


def micro_and_macro(counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
    """Micro scores pool the labels. Macro F1 is the mean over those that are gold or predicted."""
    micro = precision_recall_f(counts.sum(axis=-2), beta)
    seen = (counts.sum(axis=-1) > 0).sum(axis=-1)
    macro = ratio(precision_recall_f(counts, beta)["f1"].sum(axis=-1), seen)
    return {**{f"micro_{name}": value for name, value in micro.items()}, "macro_f1": macro}


def perfect_counts(counts: Counts) -> Counts:
    """The counts if all the gold, and nothing else, had been predicted."""
    return np.repeat(counts[..., 2::3], 3, axis=-1)
