"""The settings of an encoder stage, and the record of its training."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.kinds.base import Kind
from promptopt.stages.base import NAME, BuildContext, StageNode, StageSpec
from promptopt.stages.prompt.stage import PromptSpec

if TYPE_CHECKING:
    from promptopt.stages.encoder.stage import Encoder

PRESETS: dict[str, dict[str, Any]] = {
    "xlm-r-large": {
        "model": "FacebookAI/xlm-roberta-large",
        "epochs": 10,
        "learning_rate": 1e-5,
        "batch_size": 16,
        "warmup": 0.2,
        "label_smoothing": 0.1,
        "sampling": "downsample",
        "best_by": "macro_f1",
    },
    "biomedbert": {
        "model": "microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext",
        "epochs": 4,
        "learning_rate": 2e-5,
        "sampling": "plain",
        "class_weights": True,
    },
}
"""The papers' settings, where they differ from the defaults."""

_AFTER_FITTING = {"name", "preset"}
_AFTER_TRAINING = {*_AFTER_FITTING, "windows", "ambiguous", "thresholds"}


class Categories(BaseModel):
    """Yes/no prompts that sort the windows of positive train rows, for a third label."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    positive: tuple[PromptSpec, ...] = Field(min_length=1)
    """A yes to any of these makes a window positive."""
    ambiguous: tuple[PromptSpec, ...] = Field(min_length=1)
    """Failing that, a yes to any of these makes it ambiguous."""
    limit: int | None = Field(None, ge=1)
    """The most windows of positive rows to ask about."""
    negatives: int = Field(100, ge=0)
    """Windows of negative rows to ask about as well, to list those that look positive."""


class EncoderSpec(StageSpec):
    """The settings of an `encoder` stage in a task file."""

    type: Literal["encoder"]
    name: str = Field("encoder", pattern=NAME)
    preset: Literal["xlm-r-large", "biomedbert"] | None = None
    model: str = "FacebookAI/xlm-roberta-base"
    max_tokens: int = Field(256, ge=8)
    epochs: int = Field(3, ge=1, le=1000)
    learning_rate: float = Field(3e-5, gt=0, lt=1)
    batch_size: int = Field(32, ge=1)
    warmup: float = Field(0.1, ge=0, lt=1)
    weight_decay: float = Field(0.01, ge=0, lt=1)
    label_smoothing: float = Field(0, ge=0, lt=1)
    class_weights: bool = False
    sampling: Literal["balanced", "downsample", "plain"] = "balanced"
    freeze_embeddings: bool | None = None
    """By default on a CPU, where updating them takes most of each step."""
    best_by: str | None = None
    """The dev metric that picks the checkpoint; by default the task's objective."""
    hold_out: float = Field(0, ge=0, le=0.5)
    """The share of train that it does not learn from."""
    language: str | None = None
    """The column; by default `language` or `lang`, if train has one."""
    categories: Categories | None = None
    ambiguous: Literal["positive", "negative"] = "positive"
    windows: bool = True
    thresholds: Literal["by-language", "global", "none"] = "by-language"

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return PRESETS.get(str(fields.get("preset")), {}) | fields

    @property
    def training(self) -> str:
        """A hash of the settings that decide its weights."""
        return digest(self.model_dump_json(exclude=_AFTER_TRAINING, exclude_defaults=True))

    @property
    def fitting(self) -> str:
        """A hash of those, and of the settings that decide its thresholds."""
        return digest(self.model_dump_json(exclude=_AFTER_FITTING, exclude_defaults=True))

    def build(self, kind: Kind, parts: BuildContext) -> Encoder:
        from promptopt.stages.encoder.stage import Encoder

        category_prompts = [node.spec.build(kind, parts) for node in self.inner(kind, ())]
        return Encoder(self, kind, parts, category_prompts)

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        """The gold does not answer the categories' questions, so they get no rows."""
        if self.categories:
            for spec in (*self.categories.positive, *self.categories.ambiguous):
                yield StageNode(spec, kind, ())


class EncoderFit(BaseModel):
    """The `values` of an encoder's fit."""

    settings: str
    labels: list[str]
    """In the order of the model's outputs. With three labels, one more output is `ambiguous`."""
    epochs: float
    """Where the best checkpoint fell."""
    language: str | None = None
    threshold: float = Field(0.5, gt=0, lt=1)
    by_language: dict[str, float] = {}
