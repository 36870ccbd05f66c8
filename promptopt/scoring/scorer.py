"""Scores from per-row counts: the objective, official metrics and bootstrap intervals."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain

import numpy as np

from promptopt.data.columns import column_value
from promptopt.data.rows import Row, Value
from promptopt.errors import InputError, suggestion
from promptopt.kinds.base import Kind
from promptopt.kinds.counts import Counts, ratio
from promptopt.results import Interval
from promptopt.scoring import user_metrics
from promptopt.scoring.sparse_counts import SparseCounts

log = logging.getLogger(__name__)

DRAWS = 1000
MAX_GROUPS = 200

_F_BETA = re.compile(r"(?P<mode>[a-z]+_)?f(?P<beta>\d+(\.\d+)?)")

type RowCounts = Counts | SparseCounts
"""The counts of each row, in either form."""


class Scorer:
    """Scores predictions for a fixed list of gold rows.

    An objective is a metric (`strict_f1`), an F-beta (`f2`, `relaxed_f0.5`), or either as a mean
    over a column's values (`f1/language`). With a user's own metric, a row's counts are its
    score out of one.
    """

    def __init__(self, kind: Kind, rows: Sequence[Row], objective: str | None = None) -> None:
        self.kind, self.rows = kind, rows
        self.objective = objective or kind.default_metric
        metric, _, column = self.objective.partition("/")
        self._own = user_metrics.find(metric) if metric.startswith(user_metrics.PREFIX) else None
        self._metric, self._beta = ("", 1.0) if self._own else self._parse(metric)
        groups = group_rows(rows, column) if column else {"": list(range(len(rows)))}
        self._groups = [np.array(members, dtype=int) for members in groups.values()]

    def _parse(self, name: str) -> tuple[str, float]:
        known = self.kind.metrics(self.kind.counts(self.rows[0], None))
        metric, beta = name, 1.0
        if match := _F_BETA.fullmatch(name):
            plain = "f1" if "f1" in known else self.kind.default_metric
            metric, beta = f"{match['mode']}f1" if match["mode"] else plain, float(match["beta"])
        if metric not in known:
            raise InputError(
                f"Unknown objective {name!r}{suggestion(name, known)}. Choose from "
                f"{', '.join(known)}, or an F-beta such as f2. Add /COLUMN for a mean over that "
                "column's values. For your own metric, give --objective FILE.py:FUNCTION."
            )
        return metric, beta

    @property
    def is_users(self) -> bool:
        """Whether the objective is a user's own metric, whose counts are not the kind's."""
        return self._own is not None

    def judgement(self, row: Row, value: Value | None) -> user_metrics.Judgement | None:
        """What the user's metric, if there is one, makes of a prediction."""
        return self._own.judge(self.kind, row, value) if self._own else None

    def row_counts(self, index: int, value: Value | None) -> Counts:
        """What one row adds to the objective, a failure's penalty included."""
        row = self.rows[index]
        if judged := self.judgement(row, value):
            return np.array([[judged.score, 1, 1]], dtype=np.float64)
        counts = self.kind.counts(row, value)
        return counts + self.kind.failure_penalty(row) if value is None else counts

    def counts(self, values: Sequence[Value | None]) -> Counts:
        return _stacked(map(self.row_counts, range(len(values)), values, strict=True), len(values))

    def score(self, counts: RowCounts) -> float:
        return float(np.mean([self._of(own.sum(axis=0)) for own in self._by_group(counts)]))

    def mixed(self, before: Counts, after: Counts, takes: Counts, weights: Counts) -> Counts:
        """For each line of `takes`, the score if the rows that it marks had `after`'s counts."""
        scores = []
        for at in self._groups:
            change = np.tensordot(takes[:, at] * weights[at], after[at] - before[at], axes=1)
            scores.append(self._of(np.tensordot(weights[at], before[at], axes=1) + change))
        return np.asarray(np.mean(scores, axis=0))

    def interval(self, counts: RowCounts) -> Interval:
        """95%, by a bootstrap over rows that allows for what a small sample has not shown."""
        random, share = np.random.default_rng(0), len(self._groups) ** -0.5
        ends = [self._of(_draw_ends(own, random, share)) for own in self._by_group(counts)]
        return _middle(*np.mean(ends, axis=0))

    def gain_interval(self, before: Counts, after: Counts) -> Interval:
        """95% for the change in score, by a bootstrap that draws the same rows for both."""
        gains = self.gains(before, after)
        return _middle(gains, gains)

    def gains(self, before: Counts, after: Counts) -> Counts:
        """The change in score in each draw of that bootstrap."""
        random, pairs = np.random.default_rng(0), SparseCounts.of(np.stack([before, after], axis=1))
        sums = (pairs[at].resampled_sums(DRAWS, random) for at in self._groups)
        scores = np.mean([self._of(own) for own in sums], axis=0)
        return np.asarray(scores[:, 1] - scores[:, 0])

    def worth(self, before: Counts, after: Counts) -> Counts:
        """For each row, the change in score if it alone took its counts from `after`."""
        worth, change = np.zeros(len(before)), after - before
        differs = np.abs(change).sum(axis=(1, 2)) > 0
        for group in self._groups:
            total, moved = before[group].sum(axis=0), group[differs[group]]
            scores = self._of(np.concatenate([total[None], total + change[moved]]))
            worth[moved] = (scores[1:] - scores[0]) / len(self._groups)
        return worth

    def _by_group(self, counts: RowCounts) -> Iterator[RowCounts]:
        """A lone group is all the rows, and needs no copy."""
        return (counts[group] if len(self._groups) > 1 else counts for group in self._groups)

    def _of(self, summed: Counts) -> Counts:
        if self._own:
            return ratio(summed[..., 0, 0], summed[..., 0, 2])
        return self.kind.metrics(summed, self._beta)[self._metric]


def official_counts(kind: Kind, rows: Sequence[Row], values: Sequence[Value | None]) -> Counts:
    """As a shared task's scorer would count, with a failed row as no prediction."""
    return _stacked(map(kind.counts, rows, values, strict=True), len(rows))


def _stacked(lines: Iterator[Counts], size: int) -> Counts:
    """With no list of them on the way: a row's counts take 24 kB if there are 1,000 classes."""
    if (first := next(lines, None)) is None:
        return np.array([])
    return np.fromiter(chain([first], lines), np.dtype((np.float64, first.shape)), size)


def metrics(kind: Kind, counts: RowCounts) -> dict[str, float]:
    return {name: float(value) for name, value in kind.metrics(counts.sum(axis=0)).items()}


def metric_intervals(kind: Kind, counts: RowCounts) -> dict[str, Interval]:
    draws = kind.metrics(_draw_ends(counts, np.random.default_rng(0)))
    return {name: _middle(*ends) for name, ends in draws.items()}


def metrics_by_label(kind: Kind, counts: RowCounts) -> dict[str, dict[str, float]]:
    table = kind.label_metrics(counts.sum(axis=0))
    return {
        label: {name: float(values[index]) for name, values in table.items()}
        for index, label in enumerate(kind.labels)
    }


def group_rows(rows: Sequence[Row], column: str) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(column_value(row, column), []).append(index)
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"The column {column!r} has {len(groups):,} values; scores can be grouped by at most "
            f"{MAX_GROUPS}."
        )
    return dict(sorted(groups.items()))


def is_excluded(row: Row, exclude: Mapping[str, Sequence[str]]) -> bool:
    """`exclude` maps a column to values, in which `*` and `?` are wildcards."""
    return any(
        fnmatchcase(column_value(row, column), pattern)
        for column, patterns in exclude.items()
        for pattern in patterns
    )


def note_unmatched(rows: Sequence[Row], exclude: Mapping[str, Sequence[str]]) -> None:
    """A misspelt value would otherwise pass for a filtered score."""
    for column, patterns in exclude.items():
        for pattern in patterns:
            if not any(is_excluded(row, {column: [pattern]}) for row in rows):
                log.warning("No row has %s=%s, so that excludes nothing.", column, pattern)


def _draw_ends(counts: RowCounts, random: np.random.Generator, share: float = 1.0) -> Counts:
    """The draws twice: with about one more row wrong, and with about one more row right.

    Resampling cannot show an outcome that the sample lacks, so on its own it is too sure of a
    score that rests on a few positives. The extra row is spread over the labels in use.
    """
    rows = SparseCounts.of(counts)
    sums, total = rows.resampled_sums(DRAWS, random), rows.sum(axis=0)
    used = total.sum(axis=-1, keepdims=True) > 0
    used |= used.sum() < 2  # With no positive in sight, any label may be the one that counts.
    typical = np.repeat(ratio(total[:, 2::3], rows.rows_filled()[:, 2::3]), 3, axis=-1)
    right = np.maximum(typical, 1) * used / used.sum()
    wrong = right.copy()
    wrong[:, ::3] = 0
    extra = share * random.exponential(size=(DRAWS, 1, 1))
    return np.stack([sums + extra * wrong, sums + extra * right])


def _middle(lower: Counts, upper: Counts) -> Interval:
    return float(np.percentile(lower, 2.5)), float(np.percentile(upper, 97.5))
