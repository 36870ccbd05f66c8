"""A first look at a candidate on a few dozen train rows, before it may see dev."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from promptopt.gate.dev import TOLERANCE, PartialEvaluation, Predict
from promptopt.kinds.base import Prediction
from promptopt.scoring.evaluation import Evaluation

ERRORS, RIGHT_ROWS = 20, 20
FLAGGED = 12
"""Of either number, the most that go to flagged rows while there are others to ask."""
FIXES, ERRORS_A_FIX = 2, 6
"""One fix is what chance gives, or a rule that quotes a row. Few errors can show fewer fixes."""
HOPE = 1.5
"""In standard errors. One broken row can stand for so much of a corpus that it hides many fixes."""


@dataclass(frozen=True)
class Screening:
    gain: float
    """The estimated change in the objective: rough, but good for ordering candidates."""
    passed: bool
    reason: str
    """Counts and scores only."""
    fixed: list[int]
    """Rows of the train sample that got better, if only in part."""
    broken: list[int]
    predictions: dict[int, Prediction]


async def screen(
    train: Evaluation,
    weights: Sequence[float],
    predict: Predict,
    *,
    targets: Collection[int],
    at_risk: Collection[int],
    skip: Collection[int],
    seed: int,
) -> Screening:
    """Asks about errors, `targets` first, and if some are fixed, right rows, `at_risk` first.

    `weights` restore each row's share of the corpus. Rows in `skip` are never asked.
    """
    wrong = set(train.wrong)
    flagged = (wrong.intersection(targets) | (set(at_risk) - wrong)).difference(skip)
    sample = PartialEvaluation(train, weights, flagged)
    order = [index for index in sample.order(seed) if index not in skip]
    errors = _choose([index for index in order if index in wrong], flagged, ERRORS)
    await sample.ask(errors, predict)
    fixed = [int(index) for index in np.flatnonzero(sample.changes() > TOLERANCE)]
    if passed := len(fixed) >= min(FIXES, len(errors) // ERRORS_A_FIX):
        right = [index for index in order if index not in wrong]
        await sample.ask(_choose(right, flagged, RIGHT_ROWS), predict)
    broken = [int(index) for index in np.flatnonzero(sample.changes() < -TOLERANCE)]
    gain = sample.gain()
    passed = passed and gain + HOPE * sample.doubt() > -TOLERANCE
    reason = (
        f"on train it fixed {len(fixed)} of {len(errors)} errors and broke {len(broken)} of "
        f"{len(sample.predictions)} rows ({train.scorer.objective} about {gain:+.3f})"
    )
    return Screening(gain, passed, reason, fixed, broken, sample.predictions)


def _choose(order: list[int], flagged: set[int], size: int) -> list[int]:
    first = [index for index in order if index in flagged]
    others = [index for index in order if index not in flagged]
    return [*first[:FLAGGED], *others, *first[FLAGGED:]][:size]
