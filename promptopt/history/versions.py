"""One task's versions: read from Git, and added to it."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path

from pydantic import ValidationError

from promptopt.data.text import digest
from promptopt.errors import InputError, Stopped
from promptopt.history.repository import Repository
from promptopt.history.version import FORMAT, Origin, Score, Version
from promptopt.task.snapshot import Snapshot, belongs_to, program_folder, splits_path, task_path
from promptopt.task.workspace import Workspace
from promptopt.util.files import check_format


class History:
    """The versions of one task on the current branch."""

    def __init__(self, workspace: Workspace, task: str) -> None:
        self.workspace, self.task = workspace, task
        self.repository = Repository.find(workspace.root)
        self._folder = f"tasks/{task}.history"

    @cached_property
    def _records(self) -> dict[str, str]:
        return self.repository.read("HEAD", self._folder) if self.repository else {}

    @property
    def versions(self) -> list[Version]:
        """Oldest first."""
        versions = [
            _parse(text, path) for path, text in self._records.items() if path.endswith(".json")
        ]
        return sorted(versions, key=lambda version: (version.number, version.created))

    @property
    def latest(self) -> Version | None:
        return next(reversed(self.versions), None)

    def find(self, name: str | None) -> Version:
        """By number (`v3`), by the start of its hash, or else the latest."""
        versions = self.versions
        if not versions:
            raise InputError(
                f"{self.task!r} has no version in Git yet. `optimize` commits the first."
            )
        if name is None:
            return versions[-1]
        if number := re.fullmatch(r"v(\d+)|(\d{1,5})", name):
            found = [v for v in versions if v.number == int(number[1] or number[2])]
        else:
            found = [v for v in versions if len(name) >= 6 and v.hash.startswith(name)]
        if not found:
            raise InputError(
                f"{self.task!r} has no version {name!r}. The latest is {versions[-1].name}."
            )
        if len({version.hash for version in found}) > 1:
            hashes = " or ".join(f"{self.task}@{version.hash[:8]}" for version in found)
            raise InputError(f"{name} is ambiguous: two branches each made one. Name {hashes}.")
        return found[-1]

    def exactly(self, number: int, content: str) -> Version:
        return next(v for v in self.versions if (v.number, v.hash) == (number, content))

    def snapshot(self, version: Version) -> Snapshot:
        if snapshot := self._recover(version):
            return snapshot
        raise InputError(
            f"Git no longer holds {version.name} of {self.task!r} as it was made: its commit was "
            "squashed, changed by a rebase, or left out of a shallow clone."
        )

    def snapshots(self) -> list[Snapshot | None]:
        """Every version's files, found in one search of the log. None where Git has lost them."""
        commits = self.repository.additions(self._folder) if self.repository else {}
        found: list[Snapshot | None] = []
        for version in self.versions:
            commit = commits.get(self._path(version))
            snapshot = Snapshot(self.task, self._files(commit) if commit else {})
            found.append(snapshot if snapshot.hash == version.hash else self._recover(version))
        return found

    def add(
        self,
        snapshot: Snapshot,
        origin: Origin,
        *,
        seen: Snapshot,
        scores: Sequence[Score] = (),
        rescored: Sequence[Version] = (),
    ) -> Version:
        """Commits a version as the working copy. Stops if that has changed since it was `seen`."""
        if self.workspace.working_copy(self.task).hash != seen.hash:
            raise Stopped(
                f"The files of {self.task!r} were edited while this command ran, so nothing more "
                "was committed. Run it again to go on from your edits."
            )
        latest = self.latest
        old = item_hashes(self._recover(latest) if latest else None)
        version = Version(
            **dict(origin),
            number=latest.number + 1 if latest else 1,
            hash=snapshot.hash,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            items={key: new for key, new in item_hashes(snapshot).items() if old.get(key) != new},
            scores=tuple(scores),
        )
        files = dict.fromkeys(self._files("HEAD") | dict(seen.files)) | dict(snapshot.files)
        private = [*snapshot.spec.data.paths, *snapshot.spec.extra.distil]
        self._commit(files, [*rescored, version], _message(self.task, version), seen, private)
        return version

    def record(self, versions: Sequence[Version]) -> None:
        """Commits new scores of existing versions."""
        changed = [v for v in versions if self._records.get(self._path(v)) != _dump(v)]
        if changed:
            names = " and ".join(version.name for version in changed)
            self._commit(
                {}, changed, f"{self.task}: record the scores of {names}", Snapshot("", {})
            )

    def check_ready(self) -> None:
        if self.repository:
            self.repository.check_ready()

    def _commit(
        self,
        files: dict[str, str | None],
        versions: Sequence[Version],
        message: str,
        seen: Snapshot,
        private: Sequence[str] = (),
    ) -> None:
        if not self.repository:
            from filelock import FileLock

            with FileLock(self.workspace.runs / ".git-init.lock"):  # Two at once would both fail.
                self.repository = Repository.create(self.workspace.root)
        if self.repository.read("HEAD", self._folder) != self._records:
            raise Stopped(f"Git's history of {self.task!r} changed while this ran. Run it again.")
        records = {self._path(version): _dump(version) for version in versions}
        self.repository.commit(files | records, message, {**seen.files, **self._records}, private)
        self._records.update(records)

    def _recover(self, version: Version) -> Snapshot | None:
        commits = self.repository.commits_adding(self._path(version)) if self.repository else []
        snapshots = (Snapshot(self.task, self._files(*place)) for place in commits)
        return next((snapshot for snapshot in snapshots if snapshot.hash == version.hash), None)

    def _files(self, commit: str, folder: Path | None = None) -> dict[str, str]:
        paths = task_path(self.task), splits_path(self.task), program_folder(self.task)
        files = self.repository.read(commit, *paths, folder=folder) if self.repository else {}
        return {path: text for path, text in files.items() if belongs_to(self.task, path)}

    def _path(self, version: Version) -> str:
        return f"{self._folder}/{version.number:04}-{version.hash[:8]}.json"


def item_hashes(snapshot: Snapshot | None) -> dict[str, str]:
    """By `stage/id`. Locking an item does not make it a new one."""
    if snapshot is None:
        return {}
    return {
        f"{stage}/{key}": digest(entry.item.model_dump_json(exclude={"locked"}))[:8]
        for stage in snapshot.stages
        for key, entry in snapshot.program(stage).entries.items()
    }


@cache
def _parse(text: str, path: str) -> Version:
    try:
        version = Version.model_validate_json(text)
    except ValidationError:
        raise InputError(f"{path} is damaged, or was written by a newer promptopt.") from None
    check_format(version.format, FORMAT, path)
    return version


def _dump(version: Version) -> str:
    return json.dumps(version.model_dump(exclude_none=True), indent=1, ensure_ascii=False) + "\n"


def _message(task: str, version: Version) -> str:
    subject = " ".join(version.reason.split())
    subject = subject if len(subject) <= 60 else subject[:59] + "…"
    body = f"{version.reason}\n\nProposer: {version.proposer}\nGate: {version.gate}"
    if dev := version.score("dev"):
        body += f"\nDev {dev.objective}: {dev.score:.3f} with {dev.model}"
    return f"{task} {version.name}: {subject}\n\n{body}"
