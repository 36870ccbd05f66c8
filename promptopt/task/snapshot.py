"""A task's files at one moment, identified by their content."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from promptopt.data.text import digest
from promptopt.program import yaml_files
from promptopt.program.items import FILES, MAIN, Program

if TYPE_CHECKING:
    from promptopt.stages.weights import Fit
    from promptopt.task.spec import TaskSpec


def task_path(task: str) -> str:
    return f"tasks/{task}.yaml"


def splits_path(task: str) -> str:
    return f"tasks/{task}.splits.json"


def program_folder(task: str, stage: str = MAIN) -> str:
    return f"prompts/{task}" if stage == MAIN else f"prompts/{task}/{stage}"


def belongs_to(task: str, path: str) -> bool:
    """Whatever else a user keeps in a task's folders is no part of it, and is never committed."""
    *folder, name = path.split("/")
    in_program = folder[:2] == ["prompts", task] and len(folder) <= 3 and name in FILES
    return in_program or path in (task_path(task), splits_path(task))


@dataclass(frozen=True)
class Snapshot:
    """The text of a task file, its splits file and its prompt programs."""

    task: str
    files: Mapping[str, str]
    """Each file's text, by its path in the workspace."""

    @cached_property
    def hash(self) -> str:
        return digest(json.dumps(dict(self.files), sort_keys=True))

    @property
    def spec(self) -> TaskSpec:
        from promptopt.task.spec import parse_task  # Slow to import, and history needs none of it.

        return parse_task(self.files.get(task_path(self.task), ""), task_path(self.task))

    @property
    def stages(self) -> list[str]:
        """The stages that have a program folder."""
        parts = [path.split("/") for path in self.files if path.startswith("prompts/")]
        return sorted({part[2] if len(part) == 4 else MAIN for part in parts})

    def program(self, stage: str = MAIN) -> Program:
        folder = program_folder(self.task, stage)
        paths = {name: f"{folder}/{name}" for name in FILES}
        return Program(
            folder, {name: self.files[p] for name, p in paths.items() if p in self.files}
        )

    def with_program(self, program: Program) -> Snapshot:
        files = {f"{program.folder}/{name}": text for name, text in program.files.items()}
        return Snapshot(self.task, {**self.files, **files})

    def with_settings(self, settings: Mapping[str, Any]) -> Snapshot:
        """With these keys of the task file set. The file is untouched if they already are."""
        current = self.spec.as_document()
        changed = {key: value for key, value in settings.items() if current.get(key) != value}
        if not changed:
            return self
        path = task_path(self.task)
        document = yaml_files.load(self.files[path], path)
        document.update(changed)
        return Snapshot(self.task, {**self.files, path: yaml_files.dump(document)})

    def with_stage_settings(self, settings: Mapping[str, Any]) -> Snapshot:
        """With each `STAGE.KEY` of the pipeline set."""
        from promptopt.task.recipe import set_in_stages

        if not settings:
            return self
        path = task_path(self.task)
        document = yaml_files.load(self.files[path], path)
        set_in_stages(document.setdefault("pipeline", {"type": "prompt"}), settings)
        return Snapshot(self.task, {**self.files, path: yaml_files.dump(document)})

    def with_fits(self, fits: Mapping[str, Fit]) -> Snapshot:
        """With these as the whole of `fitted`."""
        if fits == self.spec.fitted:
            return self
        dumped = {n: fit.model_dump(mode="json", exclude_defaults=True) for n, fit in fits.items()}
        return self.with_settings({"fitted": dumped})
