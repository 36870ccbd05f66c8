"""Corrects a prompt stage's answers from train, with no further call.

A logistic regression weighs what the model answered against what train's gold suggests. Its
weights are numbers under fixed names, so they hold no corpus text and live in the task file.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction
from promptopt.kinds.correction import Option, SupportsCorrection
from promptopt.stages.train_pool import TrainPool

BIAS = "bias"


class Correction(BaseModel):
    """One stage's entry under `corrections:`. Models err differently, so it holds for one alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    threshold: float = Field(gt=0, lt=1)
    probabilities: bool = False
    """It was fitted on answers that came with probabilities, and needs them."""
    weights: dict[str, FiniteFloat]

    def chances(self, options: Sequence[Option]) -> dict[Any, float]:
        from scipy.special import expit

        scores = [self._score(option.features) for option in options]
        return dict(zip((option.part for option in options), expit(scores).tolist(), strict=True))

    def _score(self, features: Mapping[str, float]) -> float:
        weight = self.weights.get
        return weight(BIAS, 0) + sum(weight(name, 0) * value for name, value in features.items())


def options_for(
    kind: SupportsCorrection,
    pool: TrainPool,
    rows: Sequence[Row],
    said: Sequence[Prediction],
    *,
    on_train: bool,
) -> list[list[Option]]:
    """A failed row has none. A train row's come from the other folds, never from its own gold."""
    by_fold: dict[int | None, list[int]] = {}
    for at, row in enumerate(rows):
        if said[at].value is not None:
            by_fold.setdefault(pool.fold(row) if on_train else None, []).append(at)
    found: dict[int, list[Option]] = {}
    for fold, members in by_fold.items():
        corrector = pool.without(fold).derived("corrector", kind.corrector)
        options = corrector.options([rows[at] for at in members], [said[at] for at in members])
        found.update(zip(members, options, strict=True))
    return [found.get(at, []) for at in range(len(rows))]
