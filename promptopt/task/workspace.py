"""Finds a workspace, and the files and folders in it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from promptopt.errors import InputError, Stopped
from promptopt.program.items import FILES
from promptopt.task.snapshot import Snapshot, belongs_to, splits_path, task_path
from promptopt.util.files import read_text, write_text

log = logging.getLogger(__name__)


def check_task_name(task: str) -> None:
    if not re.fullmatch(r"\w[\w-]{0,79}", task):
        raise InputError(f"{task!r} cannot name a task. Use letters, digits, '-' and '_'.")


def stored_path(root: Path, source: str) -> str:
    """Relative inside the workspace, so that the two can move together; else absolute."""
    if source.startswith("hf:"):
        return source
    path = Path(source).expanduser().resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def is_in_workspace(path: Path) -> bool:
    return any(any(folder.glob("tasks/*.history")) for folder in path.resolve().parents)


@dataclass(frozen=True)
class Workspace:
    """The folder that holds a user's tasks, prompts and runs."""

    root: Path

    @classmethod
    def holding(cls, task: str, start: Path) -> Workspace:
        """The nearest folder, from `start` upwards, that has this task."""
        check_task_name(task)
        start = start.resolve()
        for folder in (start, *start.parents):
            if (folder / task_path(task)).is_file() or (folder / f"tasks/{task}.history").is_dir():
                return cls(folder)
        others = ", ".join(sorted(path.stem for path in start.glob("tasks/*.yaml")))
        hint = f"The tasks are: {others}." if others else "`promptopt init` makes one."
        raise InputError(f"No task {task!r} in this folder or above it. {hint}")

    def working_copy(self, task: str) -> Snapshot:
        folder = self.root / "prompts" / task
        paths = [task_path(task), splits_path(task)]
        paths += [
            p.relative_to(self.root).as_posix() for p in (*folder.glob("*"), *folder.glob("*/*"))
        ]
        own = [path for path in paths if belongs_to(task, path) and (self.root / path).is_file()]
        for stray in (Path(path) for path in paths[2:] if path not in own):
            absent = (name for name in FILES if stray.with_name(name).as_posix() not in own)
            if meant := get_close_matches(stray.name.lower(), [*absent], n=1, cutoff=0.8):
                log.warning("%s is not read. Did you mean to name it %s?", stray, meant[0])
        return Snapshot(task, {path: read_text(self.root / path) for path in sorted(own)})

    @property
    def runs(self) -> Path:
        """Holds corpus text, so it tells Git to ignore it before anything is written there."""
        folder = self.root / "runs"
        if not (folder / ".gitignore").exists():
            write_text(folder / ".gitignore", "*\n!README.md\n")
        return folder

    @property
    def cache(self) -> Path:
        return self.runs / "cache.sqlite"

    @property
    def near_duplicates(self) -> Path:
        return self.root / "runs" / "near-duplicates"

    @property
    def weights(self) -> Path:
        """Kept outside `runs`, so that deleting that folder loses no weights."""
        return self.root / "weights"

    @contextmanager
    def lock(self, task: str) -> Iterator[None]:
        """Held by any command that may commit a version. It is freed even if that is killed."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.runs / f".{task}.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise Stopped(
                f"Another command is changing {task!r}. Try again when it ends."
            ) from None
        try:
            yield
        finally:
            lock.release()
