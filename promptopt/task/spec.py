"""The task file, `tasks/NAME.yaml`."""

from functools import lru_cache

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from promptopt.data.columns import Columns
from promptopt.errors import InputError
from promptopt.kinds.spec import KindSpec
from promptopt.models.settings import ModelSettings
from promptopt.program import yaml_files
from promptopt.stages.base import Threshold
from promptopt.stages.prompt.stage import PromptSpec
from promptopt.stages.registry import AnySpec
from promptopt.stages.weights import Fit
from promptopt.task.extra import Extra
from promptopt.util.files import check_format

FORMAT = 1
"""Covers the task file and its prompt programs."""


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DataSpec(_Block):
    """Paths are relative to the workspace. A split with no file may be drawn from train."""

    train: str | None = None
    """A link task can do with its dictionary alone."""
    dev: str | None = None
    test: str | None = None
    terms: str | None = None
    columns: Columns = Columns()


class Limits(_Block):
    """How far proposers may grow one prompt."""

    prompt_tokens: int = Field(6000, ge=1)
    rules: int = Field(60, ge=0)
    examples: int = Field(65, ge=0)
    nearest: int = Field(12, ge=0)
    """Train rows retrieved for each text. Any at all put the whole of train in a frozen file."""


class TaskSpec(KindSpec):
    format: int
    data: DataSpec
    model: str
    analyst: str | None = None
    objective: str | None = None
    exclude: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Rows left out of every score, by column and value."""
    pipeline: AnySpec = PromptSpec(type="prompt")
    thresholds: dict[str, Threshold] = Field(default_factory=dict)
    """By prompt stage: the probability from which a row is positive."""
    extra: Extra = Extra()
    """Model-made rows that trainers add to train."""
    limits: Limits = Limits()
    local_only: bool = False
    models: ModelSettings = ModelSettings()
    fitted: dict[str, Fit] = Field(default_factory=dict)
    """By stage: what `train` found."""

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
