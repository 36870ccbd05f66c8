"""The rows that a prompt is judged on, its answers for them, and its gain over another prompt."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from promptopt.data.rows import Row
from promptopt.kinds.base import Kind, Prediction
from promptopt.results import Interval
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer
from promptopt.util.ordering import rare_first

FIRST_LOOK = 48
"""No candidate is judged on fewer rows, unless there are no more."""
MOST_TRAIN_ROWS = 2000
"""These measure a gain to about 0.01, and a smaller one is not worth more calls."""

type Predict = Callable[[Sequence[Row], bool], Awaitable[list[Prediction]]]
"""Labels rows. The flag says that they are train rows, each to be hidden from itself."""


class Gain(NamedTuple):
    """How much better one prompt scored than another on the same rows."""

    value: float
    error: float
    """Its standard error."""
    rows: int

    @property
    def interval(self) -> Interval:
        return self.value - 1.96 * self.error, self.value + 1.96 * self.error

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:+.3f} (95%: {low:+.3f} to {high:+.3f}) on {self.rows:,} rows"


class Evidence:
    """Dev and train, in the order in which they are asked. A row is known by its index in `rows`.

    Dev comes first, since a winner needs all of it anyway.
    """

    def __init__(
        self, kind: Kind, dev: Sequence[Row], train: Sequence[Row], objective: str | None, seed: int
    ) -> None:
        self.kind, self.objective = kind, objective
        self.rows, self.dev = [*dev, *train], range(len(dev))
        self.strata = [kind.stratum(row.gold or ()) for row in self.rows]
        random = Random(seed)

        def ordered(indices: range) -> list[int]:
            return rare_first(random.sample(indices, len(indices)), self.strata.__getitem__)

        self.order = ordered(self.dev) + ordered(range(len(dev), len(self.rows)))[:MOST_TRAIN_ROWS]

    def looks(self) -> Iterator[int]:
        """The numbers of rows at which a race compares scores. One falls at the end of dev."""
        size, dev = min(FIRST_LOOK, len(self.order)), len(self.dev)
        while size < len(self.order):
            yield size
            following = 2 * size if size < dev else size * 3 // 2
            size = dev if size < dev < following + FIRST_LOOK // 2 else following
        yield len(self.order)


class Answers:
    """One prompt's predictions for the evidence, asked for as they are needed.

    `unseen` narrows train rows to those that the prompt has not learnt from.
    """

    def __init__(
        self,
        evidence: Evidence,
        predict: Predict,
        unseen: Callable[[Sequence[Row]], Sequence[Row]] = list,
    ) -> None:
        self.evidence, self._predict = evidence, predict
        self.known: dict[int, Prediction] = {}
        rows, dev = evidence.rows, evidence.dev
        allowed = set(map(id, unseen([rows[at] for at in evidence.order[len(dev) :]])))
        self.order = [at for at in evidence.order if at in dev or id(rows[at]) in allowed]

    def shared_with(self, other: Answers) -> list[int]:
        """The rows that neither has learnt from, in order."""
        theirs = set(other.order)
        return [at for at in self.order if at in theirs]

    async def ask(self, indices: Sequence[int]) -> Evaluation:
        evidence = self.evidence
        for on_train in (False, True):
            own = (at for at in indices if (at not in evidence.dev) == on_train)
            if new := [at for at in own if at not in self.known]:
                found = await self._predict([evidence.rows[at] for at in new], on_train)
                self.known.update(zip(new, found, strict=True))
        scorer = Scorer(evidence.kind, [evidence.rows[at] for at in indices], evidence.objective)
        return Evaluation(scorer, [self.known[at] for at in indices])

    async def compare(self, current: Answers, indices: Sequence[int]) -> Comparison:
        """With each label weighted back to its share of all the rows that both can be judged on."""
        strata = self.evidence.strata
        whole = Counter(strata[at] for at in self.shared_with(current))
        asked = Counter(strata[at] for at in indices)
        weights = np.array([whole[strata[at]] / asked[strata[at]] for at in indices])
        return Comparison(await current.ask(indices), await self.ask(indices), weights)


@dataclass(frozen=True)
class Comparison:
    """Two prompts' predictions for the same rows."""

    before: Evaluation
    after: Evaluation
    weights: np.ndarray | float = 1.0

    def among(self, indices: Sequence[int]) -> Comparison:
        """On some of the rows, unweighted."""
        whole = self.after.scorer
        scorer = Scorer(whole.kind, [whole.rows[at] for at in indices], whole.objective)
        sides = self.before.predictions, self.after.predictions
        before, after = (Evaluation(scorer, [side[at] for at in indices]) for side in sides)
        return Comparison(before, after)

    def gain(self) -> Gain:
        """Its error is a paired bootstrap's, so it includes a model's own unsteadiness."""
        scorer, rows = self.after.scorer, self.after.rows
        before, after = ((e.counts.T * self.weights).T for e in (self.before, self.after))
        # A bootstrap is certain when few answers differ. This allows for one more that does.
        one_row = 0.5 / max(1, sum(row.gold != scorer.kind.nothing for row in rows))
        error = float(np.hypot(scorer.gains(before, after).std(), one_row))
        return Gain(scorer.score(after) - scorer.score(before), error, len(rows))
