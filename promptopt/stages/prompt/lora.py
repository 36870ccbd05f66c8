"""A prompt stage's LoRA adapters: how they are trained, and when they may be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.models import Adapter, check_name
from promptopt.models.endpoints import ENGINES
from promptopt.stages.held_out import is_held_out
from promptopt.stages.train_pool import TrainPool
from promptopt.stages.weights import WeightStore

Mix = Literal["all", "original", "even"] | Annotated[tuple[str, ...], Field(min_length=1)]
"""Every row; no model-made rows; big languages cut to the median one; or these languages."""


class Lora(BaseModel):
    """The `lora` settings. Each seed and mix trains one adapter; each epoch is a checkpoint."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    rank: int = Field(8, ge=1, le=512)
    alpha: int = Field(16, ge=1)
    learning_rate: float = Field(5e-4, gt=0, le=1)
    epochs: int = Field(3, ge=1, le=100)
    batch_size: PositiveInt = 16
    max_tokens: PositiveInt | None = None
    """In one pass. A larger batch takes several, with the same result."""
    seeds: tuple[Annotated[int, Field(ge=0, le=2**31)], ...] = Field((0,), min_length=1)
    mixes: tuple[Mix, ...] = Field(("all",), min_length=1)
    keep: PositiveInt = 1
    """How many checkpoints to keep. The stage uses the best, and a vote uses them all."""
    hold_out: float = Field(0, ge=0, le=0.5)
    """The share of train that no adapter sees, so that a later stage can learn from its errors."""
    load_in_4bit: bool = False


class Checkpoint(BaseModel):
    """An adapter after one epoch of one run, with its dev score."""

    run: str
    epoch: int
    dev: float


class LoraFit(BaseModel):
    """What a stage's adapters were trained for, as the task file records it."""

    base: str
    prompt: str
    """The stage's `wording` when it was trained."""
    settings: str
    hold_out: float
    checkpoints: list[Checkpoint] = []
    """Those kept, the best first."""


@dataclass(frozen=True)
class Tuning:
    """The trained adapters of a prompt stage, and the checks that they still fit it."""

    stage: str
    fit: LoraFit | None
    weights: Mapping[str, str]
    """Each checkpoint's hash, by its place."""
    store: WeightStore
    group: str | None
    place: int = 1
    """Which checkpoint answers, counting from the best on dev."""
    settings: str | None = None
    """As the task file has them now."""

    def fault(self, model: str, wording: str) -> str | None:
        """Why the adapter cannot answer for this model and this prompt."""
        if not self.fit or str(self.place) not in self.weights:
            return f"The stage {self.stage!r} has not been trained. Run `promptopt train`."
        if self.fit.prompt != wording:
            return (
                f"The adapter of {self.stage!r} is stale: its prompt has changed since it was "
                "trained. Run `promptopt train`, or undo the edit."
            )
        if self.settings not in (None, self.fit.settings):
            return (
                f"The adapter of {self.stage!r} is stale: it was trained with other settings. "
                "Run `promptopt train`, or undo the edit."
            )
        if self.fit.base != base_of(self.stage, model):
            return (
                f"The adapter of {self.stage!r} was trained on {self.fit.base}, and does not fit "
                f"{model}. Name that model, or run `promptopt train` with this one."
            )
        return None

    def adapter(self, model: str, wording: str) -> Adapter:
        if fault := self.fault(model, wording):
            raise InputError(fault)
        key = self.weights[str(self.place)]
        return Adapter(key, self.store.path(key))

    def unseen(self, rows: Sequence[Row], train_pool: TrainPool) -> list[Row]:
        """The rows held out from training, less any that has a duplicate in the rest."""
        held = held_out(train_pool.rows, self.fit.hold_out if self.fit else 0, self.group)
        learnt = {
            key
            for row in train_pool.rows
            if row.where not in held
            for key in train_pool.leakage_keys(row)
        }
        return [
            row
            for row in rows
            if row.where in held and learnt.isdisjoint(train_pool.leakage_keys(row))
        ]


def settings_of(spec: BaseModel) -> str:
    """A hash of the settings that decide a stage's adapters, less those checked by themselves."""
    apart: dict[str, Any] = dict.fromkeys(("name", "model", "context", "asks", "stage"), True)
    apart["lora"] = {"max_tokens"}
    return digest(spec.model_dump_json(exclude=apart, exclude_defaults=True))


def base_of(stage: str, model: str) -> str:
    """Without its provider or its folder: either engine can run it, and a copy may lie anywhere."""
    provider, name = check_name(model)
    if provider not in ENGINES:
        raise InputError(
            f"The stage {stage!r} is fine-tuned, so it needs a local: or vllm: model, not "
            f"{model}. Give the stage a `model` of its own."
        )
    return PurePath(name).name


def held_out(train: Sequence[Row], share: float, group: str | None) -> set[str]:
    """The `where` of each held-out row. A row's first window decides for all its windows."""
    firsts = {row.where: row for row in reversed(train)}
    return {where for where, row in firsts.items() if is_held_out(row, share, group)}
