"""One self-contained, hashed file that labels exactly as the version that it came from."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from promptopt.data.columns import column_value
from promptopt.data.rows import Row, Value
from promptopt.errors import InputError
from promptopt.stages.prompt.stage import PromptStage
from promptopt.stages.train_pool import TrainPool
from promptopt.stages.weights import WeightStore
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot, splits_path, task_path
from promptopt.util.files import check_format, read_text, write_text

FORMAT = 1


class _Example(BaseModel):
    """A train row, cut down to what a prompt shows of it."""

    text: str
    gold: Value | None
    columns: dict[str, str]
    given_tokens: tuple[tuple[int, int], ...] | None


class _Content(BaseModel):
    """The JSON in a frozen file, apart from its hash."""

    format: int
    task: str
    version: int
    model: str | None
    scores: list[dict[str, Any]]
    files: dict[str, str]
    examples: dict[str, list[_Example]]
    phrases: dict[str, str]


@dataclass(frozen=True)
class Frozen:
    """A frozen file, checked and ready to label with."""

    pipeline: Pipeline
    version: int
    model: str | None
    """The model that `scores` were measured with. None if no stage asks one."""
    scores: list[dict[str, Any]]
    hash: str
    text: str

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process builds its own pipeline, and needs the weights in the same place."""
        return Frozen.parse, (self.text, self.pipeline.snapshot.task, self.pipeline.weights.folder)

    @classmethod
    def load(cls, path: Path) -> Frozen:
        if not path.exists() and Path(task_path(task := str(path).partition("@")[0])).is_file():
            raise InputError(
                f"{path} is a task, not a frozen file. First run: promptopt freeze {path} -o "
                f"{task}.json"
            )
        return cls.parse(read_text(path), str(path), weights_beside(path.absolute()))

    @classmethod
    def parse(cls, text: str, path: str, weights: Path) -> Frozen:
        foreign = InputError(f"{path}: not a frozen prompt. `promptopt freeze` writes one.")
        try:
            document = json.loads(text)
        except ValueError, RecursionError:
            raise foreign from None
        if not isinstance(document, dict) or "sha256" not in document:
            raise foreign
        check_format(document.get("format"), FORMAT, path)
        if (stated := document.pop("sha256")) != _hash(document):
            raise InputError(f"{path} has changed since it was frozen. Freeze the version again.")
        try:
            content = _Content.model_validate(document)
        except ValidationError:
            raise foreign from None
        train_pools = {
            stage: TrainPool([Row(**dict(example)) for example in examples])
            for stage, examples in content.examples.items()
        }
        snapshot = Snapshot(content.task, content.files)
        pipeline = Pipeline(snapshot, train_pools, content.phrases, weights)
        model = _asked(pipeline, content.model or pipeline.spec.model)
        return cls(pipeline, content.version, model, content.scores, stated, text)


def weights_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}.weights")


def is_frozen(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(10) == b'{"sha256":'


def embedded_rows(pipeline: Pipeline) -> int:
    """How many train rows a frozen file of this pipeline and its weights hold, whole or in part."""
    shown = {row.where for stage in pipeline.prompts.values() for row in _shown(stage)}
    kept = (fit.values.get("embedded_rows") for fit in pipeline.spec.fitted.values())
    return max([len(shown), *(count for count in kept if isinstance(count, int))])


def write_frozen(
    path: Path, pipeline: Pipeline, version: int, model: str, scores: list[dict[str, Any]]
) -> str:
    """Returns the file's hash."""
    task, files = pipeline.snapshot.task, pipeline.snapshot.files
    for key in {key for fit in pipeline.spec.fitted.values() for key in fit.weights.values()}:
        WeightStore(weights_beside(path)).add(pipeline.weights.path(key))
    document = _Content(
        format=FORMAT,
        task=task,
        version=version,
        model=_asked(pipeline, model),
        scores=scores,
        files={name: text for name, text in files.items() if name != splits_path(task)},
        examples={name: _examples(stage) for name, stage in pipeline.prompts.items()},
        phrases=dict(pipeline.phrases),
    ).model_dump(mode="json")
    stated = _hash(document)
    # Through a link, since it is the link's target that Git is told to ignore.
    write_text(
        path.resolve(), json.dumps({"sha256": stated, **document}, ensure_ascii=False) + "\n"
    )
    return stated


def _asked(pipeline: Pipeline, model: str) -> str | None:
    return model if pipeline.model_names(model) else None


def _shown(stage: PromptStage) -> list[Row]:
    pool, entries = stage.train_pool, stage.prompt.program.section("examples")
    keys = [entry.item.row for entry in entries if entry.item.row]
    if stage.needs_all_of_train:
        return [*pool.rows, *(pool.referable[key] for key in keys if key not in pool.by_hash)]
    return [pool.referable[key] for key in keys]


def _examples(stage: PromptStage) -> list[_Example]:
    return [
        _Example(
            text=row.text,
            gold=row.gold,
            columns={name: column_value(row, name) for name in stage.spec.context},
            given_tokens=row.given_tokens,
        )
        for row in _shown(stage)
    ]


def _hash(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
