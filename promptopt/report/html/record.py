"""Reads what Git and `runs/` hold about a task, for its report. No model is asked."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from promptopt.errors import InputError
from promptopt.history.version import Version
from promptopt.models import Usage
from promptopt.models.budget import Budget, Ledger
from promptopt.models.cache import Cache
from promptopt.optimize.record import RunRecord, read_run
from promptopt.session import Session
from promptopt.task.dataset import Dataset
from promptopt.task.snapshot import Snapshot


@dataclass
class TaskRecords:
    """The versions, runs and spending of a task, and notes on whatever of them is missing."""

    session: Session
    text: bool
    """Whether the page may hold corpus text, or words that were drawn from it."""
    missing: list[str] = field(default_factory=list)
    """A sentence for each thing that the page cannot show."""

    @cached_property
    def versions(self) -> list[Version]:
        return self.session.history.versions

    @cached_property
    def snapshots(self) -> list[Snapshot | None]:
        """One for each version."""
        snapshots = self.session.history.snapshots()
        if lost := [v for v, kept in zip(self.versions, snapshots, strict=True) if not kept]:
            self.lacks(f"Git no longer holds the files of {listed(lost)}, as after a squash.")
        return snapshots

    @cached_property
    def dataset(self) -> Dataset | None:
        try:
            return self.session.dataset
        except InputError as cause:
            self.lacks("The task's data cannot be read here, so no row is shown.", cause)
            return None

    @cached_property
    def runs(self) -> dict[Path, RunRecord]:
        """By folder, oldest first: those that began from a version on this branch."""
        starts = {(version.number, version.hash) for version in self.versions}
        runs = {f: run for f, run in self._read_runs() if (run.first, run.first_hash) in starts}
        known = {None, *(run.id for run in runs.values())}
        if orphans := [version for version in self.versions if version.run not in known]:
            self.lacks(
                f"runs/ has no record of the search that made {listed(orphans)}, so its rejected "
                "candidates, calls and cost are not shown."
            )
        return runs

    @cached_property
    def spending(self) -> dict[str, Usage]:
        """What each run has used in all, by its id, as the answer cache recorded it."""
        if not (self.runs and (path := self.session.workspace.cache).exists()):
            return {}
        with closing(Cache(path, dry_run=True)) as cache:
            return {run.id: Ledger(Budget(run=run.id), cache).earlier for run in self.runs.values()}

    def lacks(self, what: str, cause: Exception | None = None) -> None:
        """A fault's message may quote a row."""
        if (note := f"{what} {cause}" if cause and self.text else what) not in self.missing:
            self.missing.append(note)

    def _read_runs(self) -> Iterator[tuple[Path, RunRecord]]:
        task = self.session.task
        for path in sorted(self.session.workspace.runs.glob(f"{task}-*/run.json")):
            try:
                if (run := read_run(path)).basis.get("task") == task:
                    yield path.parent, run
            except InputError as cause:
                self.lacks(f"The run {path.parent.name} cannot be read.", cause)


def listed(versions: list[Version]) -> str:
    names = [version.name for version in versions]
    if len(names) > 4:
        return f"{len(names)} versions between {names[0]} and {names[-1]}"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
