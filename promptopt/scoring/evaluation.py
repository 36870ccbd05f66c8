"""Predictions beside their gold rows, and everything measured from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap

import numpy as np

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.kinds.base import Prediction
from promptopt.kinds.counts import Counts, perfect_counts
from promptopt.results import ColumnScores, Scores
from promptopt.scoring.scorer import (
    Scorer,
    group_rows,
    metric_intervals,
    metrics,
    metrics_by_label,
)
from promptopt.scoring.sparse_counts import SparseCounts


@dataclass(frozen=True)
class Evaluation:
    """One prediction for each of a scorer's rows."""

    scorer: Scorer
    predictions: Sequence[Prediction]

    @property
    def rows(self) -> Sequence[Row]:
        return self.scorer.rows

    @cached_property
    def counts(self) -> Counts:
        """What each row adds to the objective. Its size is the rows times the labels."""
        return self._sparse.dense()

    @cached_property
    def _sparse(self) -> SparseCounts:
        values = (prediction.value for prediction in self.predictions)
        return SparseCounts.of(starmap(self.scorer.row_counts, enumerate(values)))

    @cached_property
    def score(self) -> float:
        """The objective, in which a failed row always costs something."""
        return self.scorer.score(self._sparse)

    @cached_property
    def wrong(self) -> list[int]:
        """The indices of the rows that are not exactly right."""
        if self.scorer.is_users:  # These are on record, and a report holds them to the kind's.
            return Evaluation(Scorer(self.scorer.kind, self.rows), self.predictions).wrong
        differs = (
            (self.counts != perfect_counts(self.counts)).reshape(len(self.rows), -1).any(axis=1)
        )
        return [int(index) for index in np.flatnonzero(differs)]

    @property
    def failures(self) -> Counter[str]:
        """The failed rows, counted by cause."""
        return Counter(p.error for p in self.predictions if p.value is None)

    @property
    def fingerprint(self) -> str:
        """Equal for two evaluations of the same rows against the same gold."""
        return fingerprint(self.rows)

    def official_counts(self) -> SparseCounts:
        """As `counts`, but a failed row is no prediction and gets no penalty."""
        values = [prediction.value for prediction in self.predictions]
        if None not in values and not self.scorer.is_users:
            return self._sparse
        return SparseCounts.of(map(self.scorer.kind.counts, self.rows, values, strict=True))

    def summary(self, by: str | None = None) -> Scores:
        kind, values = self.scorer.kind, [prediction.value for prediction in self.predictions]
        counts = self.official_counts()
        summary: Scores = {
            "objective": self.scorer.objective,
            "score": self.score,
            "interval": self.scorer.interval(self._sparse),
            "metrics": metrics(kind, counts),
            "intervals": metric_intervals(kind, counts),
            "by_label": metrics_by_label(kind, counts),
            "rows": len(values),
            "failed": values.count(None),
            "dropped": sum(prediction.dropped for prediction in self.predictions),
        }
        if column := by or self.scorer.objective.partition("/")[2]:
            summary["by_column"] = self._by_column(column, counts)
        return summary

    def _by_column(self, column: str, counts: SparseCounts) -> ColumnScores:
        kind, groups = self.scorer.kind, group_rows(self.rows, column)
        table = {name: metrics(kind, counts[at]) for name, at in groups.items()}
        names = next(iter(table.values()))
        return {
            "column": column,
            "groups": {name: {**table[name], "rows": len(at)} for name, at in groups.items()},
            "mean": {m: float(np.mean([own[m] for own in table.values()])) for m in names},
            "intervals": {name: metric_intervals(kind, counts[at]) for name, at in groups.items()},
        }


def fingerprint(rows: Sequence[Row]) -> str:
    return digest(repr([(row.text, row.gold) for row in rows]))
