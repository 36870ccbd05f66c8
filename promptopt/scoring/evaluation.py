"""Predictions beside their gold rows, and everything measured from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.kinds.base import Prediction
from promptopt.kinds.counts import Counts, flawless
from promptopt.scoring.scorer import (
    Scorer,
    group_rows,
    metric_intervals,
    metrics,
    metrics_by_label,
    official_counts,
)


@dataclass(frozen=True)
class Evaluation:
    scorer: Scorer
    predictions: Sequence[Prediction]

    @property
    def rows(self) -> Sequence[Row]:
        return self.scorer.rows

    @cached_property
    def counts(self) -> Counts:
        return self.scorer.counts([prediction.value for prediction in self.predictions])

    @cached_property
    def score(self) -> float:
        """The objective, in which a failed row always costs something."""
        return self.scorer.score(self.counts)

    @cached_property
    def wrong(self) -> list[int]:
        """The indices of the rows that are not exactly right."""
        differs = (self.counts != flawless(self.counts)).reshape(len(self.rows), -1).any(axis=1)
        return [int(index) for index in np.flatnonzero(differs)]

    @property
    def fingerprint(self) -> str:
        """Equal for two evaluations of the same rows against the same gold."""
        return fingerprint(self.rows)

    def official_counts(self) -> Counts:
        """Only a failed row is counted otherwise by the official metrics."""
        values = [prediction.value for prediction in self.predictions]
        if None not in values:
            return self.counts
        return official_counts(self.scorer.kind, self.rows, values)

    def summary(self, by: str | None = None) -> dict[str, Any]:
        kind, values = self.scorer.kind, [prediction.value for prediction in self.predictions]
        counts = self.official_counts()
        summary: dict[str, Any] = {
            "objective": self.scorer.objective,
            "score": self.score,
            "interval": self.scorer.interval(self.counts),
            "metrics": metrics(kind, counts),
            "intervals": metric_intervals(kind, counts),
            "by_label": metrics_by_label(kind, counts),
            "rows": len(values),
            "failed": values.count(None),
            "dropped": sum(prediction.dropped for prediction in self.predictions),
        }
        if column := by or self.scorer.objective.partition("/")[2]:
            groups = group_rows(self.rows, column)
            table = {name: metrics(kind, counts[at]) for name, at in groups.items()}
            means = {m: float(np.mean([t[m] for t in table.values()])) for m in summary["metrics"]}
            sized = {name: {**table[name], "rows": len(at)} for name, at in groups.items()}
            ranges = {name: metric_intervals(kind, counts[at]) for name, at in groups.items()}
            found = {"groups": sized, "mean": means, "intervals": ranges}
            summary["by_column"] = {"column": column, **found}
        return summary


def fingerprint(rows: Sequence[Row]) -> str:
    return digest(repr([(row.text, row.gold) for row in rows]))
