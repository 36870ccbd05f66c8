"""What training leaves: a small record for Git, and folders of weights that are named by hash."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from promptopt.errors import InputError
from promptopt.util.files import write_text


class Fit(BaseModel):
    """One stage's entry under `fitted:` in a task file. It is committed, so it holds no text."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    basis: str = ""
    """A hash of what it was trained from. `train` leaves a stage alone while that is the same."""
    weights: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]] = {}
    """Each folder's hash, by its role."""
    values: dict[str, JsonValue] = {}
    final: bool = False
    """It learnt from dev too, so dev can no longer judge it."""

    def read[Values: BaseModel](self, shape: type[Values], stage: str) -> Values:
        try:
            return shape.model_validate(self.values)
        except ValidationError:
            raise InputError(
                f"The entry for {stage!r} under `fitted:` in the task file is damaged. Delete it, "
                "and run `promptopt train`."
            ) from None

    def holding(self, values: BaseModel) -> Fit:
        """Defaults are written too, so that a later release's cannot change the fit."""
        return self.model_copy(update={"values": values.model_dump(mode="json", exclude_none=True)})


@dataclass(frozen=True)
class WeightStore:
    """Weights can give training text away, so the folder tells Git to ignore it."""

    folder: Path

    def has(self, key: str) -> bool:
        return (self.folder / key).is_dir()

    def path(self, key: str) -> Path:
        path = self.folder / key
        if not path.is_dir():
            raise InputError(
                f"The trained weights {path} are missing. They are kept outside Git: copy that "
                "folder from where it was trained or frozen, or run `promptopt train` again."
            )
        if _verified(path.resolve()) != key:
            raise InputError(f"{path} has changed since it was trained. Delete it and train again.")
        return path

    def add(self, source: Path) -> str:
        """Takes in a copy of a folder, whole or not at all, and returns its hash."""
        key = _hash(source)
        if not self.has(key):
            write_text(self.folder / ".gitignore", "*\n")
            partial = self.folder / f".{key}.{os.getpid()}.partial"
            shutil.copytree(source, partial, dirs_exist_ok=True)
            partial.rename(self.folder / key)
        return key


def _hash(folder: Path) -> str:
    whole = hashlib.sha256()
    for path in sorted(p for p in folder.rglob("*") if p.is_file() and p.name[0] != "."):
        with path.open("rb") as file:
            whole.update(path.relative_to(folder).as_posix().encode())
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


_verified = cache(_hash)
