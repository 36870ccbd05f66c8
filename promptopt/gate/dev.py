"""The dev comparison: a candidate must score higher than the current version."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction
from promptopt.kinds.counts import Counts, flawless
from promptopt.scoring.evaluation import Evaluation

STEPS, SMALLEST_STEP = 16, 16
TOLERANCE = 1e-9
HOPE = 1.25
"""A candidate stays in while this many standard errors of luck would carry it over the bar."""
ERRORS_SOONER = 3.0
"""How much faster errors are drawn than right rows: all that a candidate can gain lies in them."""

type Predict = Callable[[Sequence[Row]], Awaitable[list[Prediction]]]


@dataclass(frozen=True)
class Comparison:
    won: bool
    reason: str
    """Scores only: never a row's text."""
    predictions: dict[int, Prediction]
    """By dev row, for as many as were needed."""
    evaluation: Evaluation | None = None
    """None if the pass stopped early."""


async def challenge(
    current: Evaluation,
    predict: Predict,
    *,
    confidence: float | None = None,
    margin: float = 0.0,
    tie: bool = False,
    hasty: bool = True,
) -> Comparison:
    """Stops once the candidate cannot win, or if `hasty`, once it is unlikely to.

    A win always rests on every row. The gain must exceed `margin`, or with `tie` reach it, and
    `confidence` is the share of paired bootstrap draws that must gain (with `tie`, not fall).
    """
    least = -TOLERANCE if tie else TOLERANCE
    sample, size, bar = PartialEvaluation(current), len(current.rows), margin + least
    order = sample.order()
    if not hasty:
        order.sort(key=lambda index: not sample.wrong[index])
    goal = f"{'reach' if tie else 'pass'} {current.score + margin:.3f}"
    for step in np.array_split(order, min(STEPS, max(1, size // SMALLEST_STEP))):
        asked = len(sample.predictions)
        if sample.gain_at_best() < bar:
            return _stopped(sample, f"could not {goal} (settled after {asked} of {size} rows)")
        if hasty and asked and sample.gain() + HOPE * sample.doubt() < bar:
            return _stopped(sample, f"was unlikely to {goal} (after {asked} of {size} rows)")
        await sample.ask(step.tolist(), predict)
    result = Evaluation(current.scorer, [sample.predictions[index] for index in range(size)])
    gain = result.score - current.score
    won = gain >= bar
    reason = _movement(current, result)
    if not won and gain >= least:
        reason += f", which is within the margin of {margin:.3f}"
    if won and confidence is not None:
        share = float(np.mean(current.scorer.gains(current.counts, result.counts) >= least))
        won = share >= confidence
        reason += f", with {share:.0%} confidence ({confidence:.0%} is needed)"
    return Comparison(won, reason, sample.predictions, result)


def _stopped(sample: PartialEvaluation, why: str) -> Comparison:
    return Comparison(False, f"dev {sample.current.scorer.objective} {why}", sample.predictions)


def _movement(before: Evaluation, after: Evaluation) -> str:
    name, gain = f"dev {before.scorer.objective}", after.score - before.score
    if abs(gain) < TOLERANCE:
        return f"{name} stayed at {before.score:.3f}"
    return f"{name} {'rose' if gain > 0 else 'fell'} from {before.score:.3f} to {after.score:.3f}"


class PartialEvaluation:
    """New answers for some of an evaluation's rows, and what they imply for all of them.

    An answer speaks for its stratum: the rows that are as right or wrong, whose gold is as empty
    or not, and that are as `flagged` or not.
    """

    def __init__(
        self,
        current: Evaluation,
        weights: Sequence[float] | None = None,
        flagged: Collection[int] = (),
    ) -> None:
        size, nothing = len(current.rows), current.scorer.kind.nothing
        self.current = current
        self.predictions: dict[int, Prediction] = {}
        self.wrong, self.flagged, self._asked = np.zeros((3, size), dtype=bool)
        self.wrong[current.wrong] = self.flagged[list(flagged)] = True
        empty = np.array([row.gold == nothing for row in current.rows])
        self._strata = 4 * self.flagged + 2 * self.wrong + empty
        self._weights = np.ones(size) if weights is None else np.array(weights) / np.mean(weights)
        self._before = _scaled(current.counts, self._weights)
        self._after, self._flawless = self._before.copy(), flawless(self._before)
        self._score = current.scorer.score(self._before)
        self._whole = self._by_stratum(self._weights)

    def order(self, seed: int = 0) -> list[int]:
        """Shuffled, with each stratum drawn at a pace that grows as the root of its weight.

        That is the best allocation if a small stratum holds as many changed answers as a large one.
        """
        shuffled = np.random.default_rng(seed).permutation(len(self._strata))
        turn = np.zeros(len(shuffled))
        for stratum in np.flatnonzero(self._whole):
            members = shuffled[self._strata[shuffled] == stratum]
            turn[members] = np.arange(len(members)) / np.sqrt(self._whole[stratum])
        turn[self.wrong] /= ERRORS_SOONER
        return [int(index) for index in shuffled[np.argsort(turn[shuffled], kind="stable")]]

    async def ask(self, indices: list[int], predict: Predict) -> None:
        if not indices:
            return
        scorer = self.current.scorer
        answers = await predict([scorer.rows[index] for index in indices])
        for index, answer in zip(indices, answers, strict=True):
            self.predictions[index] = answer
            if answer.value != self.current.predictions[index].value:
                self._after[index] = scorer.row_counts(index, answer.value) * self._weights[index]
        self._asked[indices] = True

    def changes(self) -> Counts:
        """What each new answer does to the score; 0 for a row not asked."""
        return self.current.scorer.worth(self._before, self._after)

    def gain_at_best(self) -> float:
        """If every row not yet asked were flawless, which no metric can score lower."""
        counts = self._flawless.copy()
        counts[self._asked] = self._after[self._asked]
        return self.current.scorer.score(counts) - self._score

    def gain(self) -> float:
        """If the rest of each stratum changed as its asked rows did."""
        counts = self._before + _scaled(self._after - self._before, self.stands_for())
        return min(1.0, max(0.0, self.current.scorer.score(counts))) - self._score

    def doubt(self) -> float:
        """The standard error of `gain`, as a forecast of the full pass.

        So that a few like answers do not pass for certainty, each stratum counts one more
        unchanged answer than was seen, and each stratum of errors one more fix.
        """
        changes, times = self.changes(), self.stands_for()
        seen = self._by_stratum(self._asked * 1.0)
        mean = (self._by_stratum(changes) / (seen + 1))[self._strata]
        size = np.bincount(self._strata)[self._strata]
        squares = changes * (changes - mean) + self._fixes**2 / size
        return float(np.sqrt(np.sum(squares * times * np.maximum(times - 1, 0))))

    def stands_for(self) -> Counts:
        """For each row, its stratum's weight over the part of it that was asked."""
        asked = self._by_stratum(self._weights * self._asked)
        return np.asarray((self._whole / np.where(asked > 0, asked, 1))[self._strata])

    @cached_property
    def _fixes(self) -> Counts:
        return self.current.scorer.worth(self._before, self._flawless)

    def _by_stratum(self, amounts: Counts) -> Counts:
        return np.asarray(np.bincount(self._strata, amounts), dtype=np.float64)


def _scaled(counts: Counts, by_row: Counts) -> Counts:
    return np.asarray((counts.T * by_row).T)
