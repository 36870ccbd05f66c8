"""The task file, `tasks/NAME.yaml`."""

import re
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from promptopt.data.columns import Columns
from promptopt.errors import InputError
from promptopt.kinds.base import Kind
from promptopt.kinds.spec import KindSpec, parse_kind
from promptopt.models.settings import ModelSettings
from promptopt.program import yaml_files
from promptopt.stages.base import Threshold
from promptopt.stages.prompt.correction import Correction
from promptopt.stages.prompt.stage import PromptSpec
from promptopt.stages.registry import AnySpec
from promptopt.stages.weights import Fit
from promptopt.util.files import check_format

FORMAT = 2
"""Covers the task file and its prompt programs. Format 2 only adds keys, so 1 opens as it is."""


class _Section(BaseModel):
    """A part of the task file. An unknown key is an error, since it is probably a misspelling."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class DataSpec(_Section):
    """The task's files, relative to the workspace. A split with none may be drawn from train."""

    train: str | None = None
    """A link task can do with its dictionary alone."""
    dev: str | None = None
    test: str | None = None
    terms: str | None = None
    input_format: dict[str, str] | None = None
    encoding: dict[str, str] | None = None
    """These two by file, such as `{train: cp1252}`."""
    accepted_only: bool | None = None
    """Leave out the rows that a Prodigy export marks as rejected. It is off unless set, since the
    splits and examples of a task from 0.1.0 may hold such rows."""
    partly_labelled: bool | None = None
    """Leave out the rows of the train file that have no gold, instead of refusing the file."""
    columns: Columns = Columns()

    @property
    def paths(self) -> list[str]:
        """Every file or folder that it names. `hf:NAME` may be a local folder too."""
        sources = filter(None, (self.train, self.dev, self.test, self.terms))
        return [re.split("[:@]", s)[1] if s.startswith("hf:") else s for s in sources]


class ExtraRows(_Section):
    """The `extra` block: model-made rows that trainers add to train."""

    translator: str | None = None
    """The model that translates train rows."""
    languages: tuple[str, ...] = ()
    """Into these. By default, every language that train has."""
    distil: tuple[str, ...] = ()
    """Files that `label` wrote, relative to the workspace."""


class PromptLimits(_Section):
    """How far proposers may grow one prompt."""

    prompt_tokens: int = Field(32_000, ge=1)
    """With the examples that are retrieved for a typical row."""
    rules: int = Field(60, ge=0)
    examples: int = Field(65, ge=0)
    nearest: int = Field(32, ge=0)
    """Train rows retrieved for each text. Any at all put the whole of train in a frozen file."""


class TaskSpec(_Section):
    """A whole task file. The keys of `kind_spec` stand at its top level, beside the others."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind_spec: KindSpec
    format: int
    data: DataSpec
    model: str
    analyst: str | None = None
    embedding_model: str | None = None
    """With one, `optimize` also tries examples that are retrieved by its embeddings."""
    objective: str | None = None
    cross_validate: bool = False
    """With no test split, `optimize` ends with a score over dev and train together."""
    exclude: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Rows left out of every score, by column and value."""
    pipeline: AnySpec = PromptSpec(type="prompt")
    thresholds: dict[str, Threshold] = Field(default_factory=dict)
    """By prompt stage: the probability from which a row is positive."""
    corrections: dict[str, Correction] = Field(default_factory=dict)
    """By prompt stage: how its answers are corrected from train. One overrides a threshold."""
    extra: ExtraRows = ExtraRows()
    """Model-made rows that trainers add to train."""
    limits: PromptLimits = PromptLimits()
    local_only: bool = False
    models: ModelSettings = ModelSettings()
    fitted: dict[str, Fit] = Field(default_factory=dict)
    """By stage: what `train` found."""

    @model_validator(mode="before")
    @classmethod
    def _gather_kind_keys(cls, document: dict[str, Any]) -> dict[str, Any]:
        keys = cls.model_fields.keys() - {"kind_spec"}
        own = {key: value for key, value in document.items() if key in keys}
        rest = {key: value for key, value in document.items() if key not in keys}
        return {**own, "kind_spec": parse_kind(rest)}

    def as_document(self) -> dict[str, Any]:
        """Every key as the file would state it, with the defaults filled in."""
        document = self.model_dump(mode="json")
        return {**document.pop("kind_spec"), **document}

    def build(self) -> Kind:
        return self.kind_spec.build()

    @property
    def labels(self) -> tuple[str, ...]:
        return self.kind_spec.labels

    @property
    def dictionary(self) -> str | None:
        """The hash of the dictionary that the task codes to, if it has one."""
        return self.kind_spec.dictionary_hash()

    @property
    def model_settings(self) -> ModelSettings:
        return self.models.model_copy(update={"local_only": True} if self.local_only else {})


_SHAPE = TypeAdapter(TaskSpec)


@lru_cache(maxsize=32)
def parse_task(text: str, path: str) -> TaskSpec:
    document = yaml_files.load(text, path)
    if not isinstance(document, dict) or "format" not in document:
        raise InputError(
            f"{path}: not a task file, as it lacks `format: {FORMAT}`. `promptopt init` writes one."
        )
    check_format(document.get("format"), FORMAT, path)
    return yaml_files.validate(_SHAPE, document, path)
