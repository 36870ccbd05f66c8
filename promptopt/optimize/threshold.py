"""Fits a probability threshold on dev, and offers it only if it holds up in cross-validation."""

import numpy as np

from promptopt.kinds.base import SupportsThreshold
from promptopt.kinds.counts import Counts
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.grid_search import GridSearch
from promptopt.stages.prompt.stage import PromptStage

GRID = 49


def better_threshold(dev: Evaluation, stage: PromptStage) -> float | None:
    """None unless held-out folds beat the present answers by a standard error."""
    kind, scorer = stage.kind, dev.scorer
    decided = [p for p in dev.predictions if p.stage == stage.name and p.value is not None]
    if stage.spec.asks or not isinstance(kind, SupportsThreshold):
        return None
    chances = [chance for chance in map(kind.chance, decided) if chance is not None]
    if len(chances) < len(decided) or len(set(chances)) < 2:
        return None
    grid = _grid(np.array(chances))
    # Each row's counts under each threshold: one of two outcomes, unless it was decided elsewhere.
    own = np.array([kind.chance(p) or 0 for p in dev.predictions])
    above, below = (
        scorer.counts(
            [
                (kind.at_threshold(p, t) if p.stage == stage.name else p).value
                for p in dev.predictions
            ]
        )
        for t in (-1.0, 2.0)
    )
    place = GridSearch(scorer, below, above, own >= np.array(grid)[:, None]).better_than(dev.counts)
    return grid[place[0]] if place else None


def _grid(chances: Counts) -> list[float]:
    """Between neighbouring probabilities, at evenly spaced ranks."""
    distinct = np.unique(chances)
    middles = (distinct[:-1] + distinct[1:]) / 2
    picked = np.quantile(middles, np.linspace(0, 1, GRID), method="nearest")
    return sorted({float(f"{at:.6g}") for at in picked})
