"""A first look at a candidate on a few dozen train rows, before it may see dev."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from promptopt.gate.dev import TOLERANCE, Predict, Sample
from promptopt.kinds.base import Prediction
from promptopt.task.evaluation import Evaluation

ERRORS, RIGHT_ROWS = 20, 20
FLAGGED = 12
"""Of either number, the most that go to flagged rows while there are others to ask."""
FEW_ERRORS = 6
"""With fewer to try, fixing none says little."""
CLEAR_LEAD = 3
"""So many more fixes than breaks earn the benefit of the doubt."""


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
    """Asks about errors, `targets` first, and if any is fixed, about right rows, `at_risk` first.

    `weights` restore each row's share of the corpus. Rows in `skip` are never asked.
    """
    wrong = set(train.wrong)
    flagged = (wrong.intersection(targets) | (set(at_risk) - wrong)).difference(skip)
    sample = Sample(train, weights, flagged)
    order = [index for index in sample.order(seed) if index not in skip]
    errors = _choose([index for index in order if index in wrong], flagged, ERRORS)
    await sample.ask(errors, predict)
    blind = len(errors) < FEW_ERRORS
    if blind or (sample.changes() > TOLERANCE).any():
        right = [index for index in order if index not in wrong]
        await sample.ask(_choose(right, flagged, RIGHT_ROWS), predict)
    changes, gain = sample.changes(), sample.gain()
    fixed = [index for index in sorted(errors) if changes[index] > TOLERANCE]
    broken = [index for index in sorted(sample.predictions) if changes[index] < -TOLERANCE]
    # One broken row can stand for so much of a corpus that it hides many fixes.
    leads = len(fixed) - len(broken) >= CLEAR_LEAD and gain + sample.doubt() > 0
    passed = gain > TOLERANCE or leads or (blind and not broken)
    reason = (
        f"on train it fixed {len(fixed)} of {len(errors)} errors and broke {len(broken)} of "
        f"{len(sample.predictions)} rows ({train.scorer.objective} about {gain:+.3f})"
    )
    return Screening(gain, passed, reason, fixed, broken, sample.predictions)


def _choose(order: list[int], flagged: set[int], size: int) -> list[int]:
    first = [index for index in order if index in flagged]
    others = [index for index in order if index not in flagged]
    return [*first[:FLAGGED], *others, *first[FLAGGED:]][:size]
