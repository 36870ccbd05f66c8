"""The lock, work files and side file of an output, which say which job wrote it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from promptopt.errors import InputError, Stopped
from promptopt.util.files import check_format, read_text, write_text

FORMAT = 1
WORK_FOLDER = ".promptopt"
CACHE = "cache.sqlite"

_WRITER = "promptopt label"
_PARTS = {"prompt_sha256": "prompt", "model": "model", "input_sha256": "input"}


class OutputFiles:
    """The paths of one output, of its side file and of its work files."""

    def __init__(self, output: Path) -> None:
        self.output = output
        real = output.resolve()  # Two names for one file must share one lock.
        self.side = real.parent / f"{real.name}.meta.json"
        self.work = real.parent / WORK_FOLDER
        self.cache = self.work / CACHE
        self.journal = self.work / f"{real.name}.rows.sqlite"
        self._lock = self.work / f"{real.name}.lock"
        self._writing = self.work / f"{real.name}.writing"

    def check_apart(self, inputs: Mapping[Path, str]) -> None:
        """Each input comes with its role."""
        if self.output.exists() and not self.output.is_file():
            raise InputError(f"{self.output}: the output must be an ordinary file.")
        for path, role in inputs.items():
            if self.output.exists() and path.exists() and self.output.samefile(path):
                raise InputError(
                    f"{self.output}: the output would overwrite the {role}. Choose another name."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The lock ends with its process, however that ends."""
        make_private(self.work)
        lock = FileLock(self._lock, blocking=False, mode=0o600)
        try:
            lock.acquire()
        except Timeout:
            raise Stopped(
                f"Another command is writing {self.output}. Try again when it ends."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def record(self) -> dict[str, Any] | None:
        """What the side file says."""
        if not self.side.exists():
            return None
        with suppress(ValueError, RecursionError, AttributeError):
            record: dict[str, Any] = json.loads(read_text(self.side))
            if record.get("writer") == _WRITER:
                check_format(record.get("format"), FORMAT, self.side)
                return record
        raise InputError(
            f"{self.side} is in the way of this output's side file. Move it, or choose another "
            "name for the output."
        )

    def check_ours(self, job: Mapping[str, Any], *, overwrite: bool) -> None:
        """Refuses to replace anything but this same job's own untouched output."""
        record = self.record()
        if overwrite or not self.output.exists() or self._died_writing(job):
            return
        if record is None:
            why = "exists already"
        elif other := differences(record, job):
            why = f"holds the results for another {other}"
        elif not self.is_intact(record):
            why = "has been changed since it was written"
        else:
            return
        raise InputError(f"{self.output} {why}. Choose another name, or give --overwrite.")

    def is_intact(self, record: Mapping[str, Any]) -> bool:
        return self.output.exists() and record.get("output_sha256") == _digest(self.output)

    def expect(self, job: Mapping[str, Any], draft: Path) -> None:
        """Marks the file that is about to be the output as ours, until its side file says so."""
        write_text(self._writing, json.dumps([job, _digest(draft)]))

    def describe(self, record: Mapping[str, Any]) -> None:
        """Writes the side file, once the expected output is in place."""
        _, written = json.loads(read_text(self._writing))
        whole = {"writer": _WRITER, "format": FORMAT, **record, "output_sha256": written}
        write_text(self.side, json.dumps(whole, indent=2, ensure_ascii=False) + "\n")
        self._writing.unlink()

    def _died_writing(self, job: Mapping[str, Any]) -> bool:
        mark = self._writing
        return mark.exists() and json.loads(read_text(mark)) == [job, _digest(self.output)]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def make_private(folder: Path) -> None:
    """For answers, which can quote the corpus."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """What two jobs differ in, in words."""
    return " and ".join(name for part, name in _PARTS.items() if one.get(part) != other.get(part))
