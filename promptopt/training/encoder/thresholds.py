"""An encoder's thresholds: one for all rows, then one for each language that gains by it."""

from collections.abc import Sequence

import numpy as np

from promptopt.kinds.base import Prediction, SupportsThreshold
from promptopt.scoring.grid_search import GridSearch
from promptopt.scoring.scorer import Scorer

_LOG_ODDS = np.arange(-7, 7.1, 0.25)
GRID = np.round(1 / (1 + np.exp(-_LOG_ODDS)), 5)
_HALF = (len(GRID) // 2,)


def sweep(scorer: Scorer, predictions: Sequence[Prediction]) -> GridSearch:
    """The predictions under each threshold of the grid."""
    kind = scorer.kind
    assert isinstance(kind, SupportsThreshold)
    off, on = (scorer.counts([kind.at_threshold(p, t).value for p in predictions]) for t in (2, -1))
    chances = np.array([kind.chance(prediction) or 0 for prediction in predictions])
    return GridSearch(scorer, off, on, chances >= GRID[:, None], cost=np.abs(_LOG_ODDS))


def fit_thresholds(
    scorer: Scorer, predictions: Sequence[Prediction], languages: Sequence[str]
) -> tuple[float, dict[str, float]]:
    """A threshold is kept only if it raises the cross-validated score over all the rows."""
    every = sweep(scorer, predictions)
    shared = every.better_than(every.counts(_HALF)) or _HALF
    own = {}
    for language in sorted(set(languages) - {""}) if len(set(languages)) > 1 else ():
        marks = np.where(np.array(languages) == language, every.marks, every.marks[shared])
        alone = GridSearch(
            scorer, every.off, every.on, marks, cost=abs(_LOG_ODDS - _LOG_ODDS[shared])
        )
        if place := alone.better_than(every.counts(shared)):
            own[language] = float(GRID[place])
    return float(GRID[shared]), own
