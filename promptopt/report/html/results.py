"""Every version's results on dev or on test, and the page's headline for that split."""

from typing import Any

from promptopt.errors import InputError
from promptopt.history.version import Score
from promptopt.report.html.errors import Errors
from promptopt.report.html.passes import Pass, Split
from promptopt.report.html.record import TaskRecords, listed
from promptopt.scoring.evaluation import Evaluation
from promptopt.stages.languages import language_column
from promptopt.task.dataset import CROSS_VALIDATED


class Results:
    """Versions are named by their index. `shown` is the one that the page is about."""

    def __init__(self, record: TaskRecords, name: str, shown: int, by_row: bool) -> None:
        self._record, self._name, self._shown = record, name, shown
        self.split = _split(record, name)
        self.errors = Errors(self.split, text=record.text) if self.split and by_row else None
        self._scores = [[s for s in v.scores if s.split == name] for v in record.versions]
        self.passes: dict[int, Pass] = {}
        if self.split:
            self._find_passes(self.split)
            self._note_gaps(self.split)

    def scores(self, at: int) -> list[dict[str, Any]]:
        """The one measured last comes last."""
        return [self._described(score, self.passes.get(at)) for score in self._scores[at]]

    def headline(self) -> dict[str, Any] | None:
        """The shown version's score, beside the earliest that it can be compared with."""
        if not self._scores[self._shown]:
            return None
        after, earlier = self._scores[self._shown][-1], self._baseline()
        last = self._evaluation(self._shown, after)
        first = self._evaluation(*earlier) if earlier else None
        return {
            "after": {"version": self._shown, **_figures(after), **_details(last)},
            "before": earlier and {"version": earlier[0], **_figures(earlier[1])},
            "gain": first and last and last.scorer.gain_interval(first.counts, last.counts),
        }

    def _find_passes(self, split: Split) -> None:
        """A replay runs the trained stages anew, so it is kept to the versions that matter most."""
        record, shown = self._record, self._shown
        for at, version in enumerate(record.versions):
            if kept := split.kept(version):
                self.passes[at] = kept
        earlier = self._baseline()
        for at in sorted({earlier[0] if earlier else 0, max(shown - 1, 0), shown}):
            snapshot = None if at in self.passes else record.snapshots[at]
            if snapshot and (made := split.replayed(record.versions[at], snapshot)):
                self.passes[at] = made
                others = (s for s in self._scores[at] if s.basis != made.score.basis)
                self._scores[at] = [*others, made.score]

    def _note_gaps(self, split: Split) -> None:
        record, name = self._record, self._name
        if stale := [version for version in record.versions if split.outdates(version)]:
            record.lacks(
                f"The {name} rows, their gold or the exclusions have changed since the scoring of "
                f"{listed(stale)}. A score on the earlier rows is shown without them."
            )
        snapshot = record.snapshots[self._shown]
        if name == "dev" and snapshot and any(fit.final for fit in snapshot.spec.fitted.values()):
            record.lacks("`train --final` taught this version from dev, so dev cannot judge it.")
        elif self._shown not in self.passes and record.versions[self._shown] not in stale:
            what = "predictions are" if self._scores[self._shown] else "score is"
            version = record.versions[self._shown].name
            record.lacks(
                f"No {name} {what} on record for {version}. "
                f"`promptopt eval {record.session.task}@{version} --split {name}` would add that."
            )

    def _baseline(self) -> tuple[int, Score] | None:
        bases = [score.basis for score in self._scores[self._shown][-1:]]
        earlier = enumerate(self._scores[: self._shown])
        return next(((at, s) for at, scores in earlier for s in scores if s.basis in bases), None)

    def _evaluation(self, at: int, score: Score) -> Evaluation | None:
        made = self.passes.get(at)
        if not (self.split and made and made.score == score):
            return None
        return self.split.evaluation(made.said, score.objective)

    def _described(self, score: Score, made: Pass | None) -> dict[str, Any]:
        wrong = [int(number) for number in score.wrong.split()]
        current = self.split is not None and score.data == self.split.data
        errors = self.errors if current else None
        if errors:
            errors.include(wrong)
        return {
            **_figures(score),
            "wrong": wrong if self._name == "dev" else None,
            "current": current,
            "errors": errors.of(made) if errors and made and made.score == score else None,
        }


def _split(record: TaskRecords, name: str) -> Split | None:
    if name == CROSS_VALIDATED:  # Its rows depend on the version, so only its scores are shown.
        return None
    try:
        return Split(record, record.dataset, name) if record.dataset else None
    except InputError:
        record.lacks(f"The task has no labelled {name} rows to score.")
        return None


def _figures(score: Score) -> dict[str, Any]:
    return {**score.model_dump(exclude={"wrong", "data"}), "basis": " ".join(score.basis)}


def _details(evaluation: Evaluation | None) -> dict[str, Any]:
    if not evaluation:
        return {}
    try:
        summary = evaluation.summary(language_column(evaluation.rows))
    except InputError:  # The column has too many values, or some rows lack it.
        summary = evaluation.summary()
    kind = evaluation.scorer.kind
    return {
        "intervals": summary["intervals"],
        "by_label": [*zip(kind.shown_labels, summary["by_label"].values(), strict=True)],
        "by_column": summary.get("by_column"),
    }
