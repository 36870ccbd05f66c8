"""The dev comparison: a candidate must score higher than the current version."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction
from promptopt.kinds.counts import flawless
from promptopt.task.evaluation import Evaluation

STEPS, SMALLEST_STEP = 16, 16
TOLERANCE = 1e-9

Predict = Callable[[Sequence[Row]], Awaitable[list[Prediction]]]


@dataclass(frozen=True)
class Comparison:
    won: bool
    reason: str
    """Scores only: never a row's text."""
    predictions: dict[int, Prediction]
    """By dev row, for as many as were needed."""
    evaluation: Evaluation | None = None
    """None if the pass stopped early."""


async def challenge(current: Evaluation, predict: Predict) -> Comparison:
    """Decides as a full pass would, but stops once the candidate cannot win.

    Rows not yet asked are assumed flawless, which no metric can score lower. The current version's
    errors go first, since that is where the assumption gives way soonest.
    """
    scorer, rows, wrong = current.scorer, current.rows, set(current.wrong)
    order = sorted(range(len(rows)), key=lambda index: index not in wrong)
    step = max(SMALLEST_STEP, len(rows) // STEPS)
    at_best = flawless(current.counts)
    predictions: dict[int, Prediction] = {}
    for start in range(0, len(rows), step):
        if scorer.score(at_best) <= current.score + TOLERANCE:
            reason = (
                f"dev {scorer.objective} could not pass {current.score:.3f} "
                f"(settled after {start} of {len(rows)} rows)"
            )
            return Comparison(False, reason, predictions)
        batch = order[start : start + step]
        predictions.update(zip(batch, await predict([rows[i] for i in batch]), strict=True))
        for index in batch:
            at_best[index] = scorer.row_counts(index, predictions[index].value)
    result = Evaluation(scorer, [predictions[index] for index in range(len(rows))])
    won = result.score > current.score + TOLERANCE
    verb = "rose" if won else "did not rise:"
    reason = f"dev {scorer.objective} {verb} from {current.score:.3f} to {result.score:.3f}"
    return Comparison(won, reason, predictions, result)
