"""Chooses a setting on dev, and keeps it only if the choice holds up in cross-validation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from promptopt.data.text import digest
from promptopt.kinds.counts import Counts
from promptopt.scoring.scorer import Scorer

FOLDS, REPEATS = 5, 3

type Marks = NDArray[np.bool_]


@dataclass(frozen=True)
class GridSearch:
    """Settings on a grid. Under each, a row has the counts in `on` if marked, or else in `off`."""

    scorer: Scorer
    off: Counts
    on: Counts
    marks: Marks
    """The grid's axes, and then one for the rows."""
    allowed: Marks | bool = True
    cost: Counts | float = 0.0
    """Settles ties: the lowest wins."""

    def scores(self, weights: Counts | None = None) -> Counts:
        *grid, rows = self.marks.shape
        weights = np.ones(rows) if weights is None else weights
        marks = self.marks.reshape(-1, rows).astype(float)
        flat = self.scorer.mixed(self.off, self.on, marks, weights)
        return flat.reshape(grid)

    def best(self, weights: Counts | None = None) -> tuple[int, ...]:
        scores = self.scores(weights)
        for axis in range(scores.ndim):
            scores = np.apply_along_axis(smoothed, axis, scores)
        scores = np.where(self.allowed, scores - 1e-9 * self.cost, -np.inf)
        return tuple(map(int, np.unravel_index(np.argmax(scores), scores.shape)))

    def counts(self, place: tuple[int, ...]) -> Counts:
        return np.where(self.marks[place][:, None, None], self.on, self.off)

    def better_than(self, usual: Counts) -> tuple[int, ...] | None:
        """The best, if choosing on other folds beats the usual counts by a standard error.

        Folds follow from each row's text, so row order plays no part.
        """
        scorer, gains, errors = self.scorer, [], []
        for repeat in range(REPEATS):
            folds = np.array([int(digest(f"{repeat}{r.text}"), 16) % FOLDS for r in scorer.rows])
            held_out = np.zeros_like(usual)
            for fold in range(FOLDS):
                chosen = self.counts(self.best((folds != fold) * 1.0))
                held_out[folds == fold] = chosen[folds == fold]
            low, high = scorer.gain_interval(usual, held_out)
            gains.append(scorer.score(held_out) - scorer.score(usual))
            errors.append((high - low) / 4)
        return self.best() if np.mean(gains) > np.mean(errors) else None


def smoothed(scores: Counts) -> Counts:
    """Each score summed with its neighbours, which keeps a choice off a lucky spike."""
    return np.asarray(np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid"))
