"""Turns the retrievers' scores for a mention's candidates into a probability for each.

"None of these" competes with them, so a weak best candidate gets a low confidence.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from promptopt.stages.retrieve.candidates import CandidateScores
from promptopt.stages.retrieve.index import Array

type Weights = Mapping[str, float]

NONE = "none"
SCALES = {"overlap": 0.95, "description": 0.9, "embedding": 0.9, "ngrams": 0.9}
"""In `best` fusion, what a perfect score from these is worth. From any other it is worth 1."""
PART = 0.9
SHARPNESS, WEAK = 15.0, 0.6
"""Before a fit: how far probabilities follow scores, and the score that has an even chance."""
REGULARISATION = 0.4
"""How strongly fitted weights are pulled towards the defaults, which matters when rows are few."""

_SHARES = {"embedding": 7, "ngrams": 3, "description": 2, "overlap": 2, "edit": 1, "acronym": 1}


def default_weights(retrievers: Collection[str]) -> dict[str, float]:
    """A plain blend, in which an exact match or the generator's term is hard to beat."""
    shares = {name: share for name, share in _SHARES.items() if name in retrievers}
    weights = {name: SHARPNESS * share / sum(shares.values()) for name, share in shares.items()}
    sure = {"exact": 1.0, "exact.train": 1.0, "exact.votes": 2.0, "generator": 3.0, "uses": 0.2}
    return weights | sure | {NONE: SHARPNESS * WEAK if shares else 0.0}


def weighted(scored: CandidateScores, weights: Weights) -> Array:
    logits = np.zeros(len(scored.terms))
    for name, values in scored.signals.items():
        logits += weights.get(name, 0.0) * values
    return _chances(logits, weights[NONE])


def best(scored: CandidateScores, retrievers: Sequence[str]) -> Array:
    """A tie goes to the retriever that is listed first."""
    scores = np.zeros(len(scored.terms))
    for number, retriever in enumerate(retrievers):
        for name, worth in ((retriever, 1), (f"{retriever}.parts", PART)):
            scale = worth * SCALES.get(retriever, 1) - number * 1e-6
            scores = np.maximum(scores, scale * np.float64(scored.signals.get(name, 0)))
    return _chances(SHARPNESS * scores, SHARPNESS * WEAK)


def _chances(logits: Array, none: float) -> Array:
    return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, initial=none)))


def fit(cases: Sequence[tuple[CandidateScores, Array]], start: Weights) -> dict[str, float]:
    """The weights under which the marked candidates are likeliest, or none if none is marked."""
    from scipy.optimize import minimize

    if not cases:
        return dict(start)
    names = sorted({NONE}.union(*(scored.signals for scored, _ in cases)))
    table = np.concatenate([_table(scored, names) for scored, _ in cases])
    right = np.concatenate([np.append(marks, not marks.any()) for _, marks in cases])
    sizes = np.array([len(marks) + 1 for _, marks in cases])
    starts, prior = np.cumsum(sizes) - sizes, np.array([start.get(name, 0.0) for name in names])

    def softmax(logits: Array) -> tuple[float, Array]:
        highest = np.maximum.reduceat(logits, starts)
        odds = np.exp(logits - np.repeat(highest, sizes))
        totals = np.add.reduceat(odds, starts)
        return float((highest + np.log(totals)).sum()), odds / np.repeat(totals, sizes)

    def loss(weights: Array) -> tuple[float, Array]:
        logits, moved = table @ weights, weights - prior
        (whole, given), (part, wanted) = softmax(logits), softmax(np.where(right, logits, -np.inf))
        return whole - part + REGULARISATION * moved @ moved, (
            given - wanted
        ) @ table + 2 * REGULARISATION * moved

    found = minimize(loss, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
    return {name: round(float(weight), 3) for name, weight in zip(names, found, strict=True)}


def _table(scored: CandidateScores, names: list[str]) -> Array:
    """A line for each candidate, and a last one for "none of these"."""
    table = np.zeros((len(scored.terms) + 1, len(names)))
    table[-1, names.index(NONE)] = 1
    for name, values in scored.signals.items():
        table[:-1, names.index(name)] = values
    return table
