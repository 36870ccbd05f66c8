"""A stage turns a batch of rows into one prediction a row."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel, ConfigDict, Field

from promptopt.data.rows import Row
from promptopt.kinds.base import Kind, Prediction
from promptopt.models import Models
from promptopt.program.items import Program
from promptopt.stages.lessons import Lessons


@dataclass(frozen=True)
class Asking:
    """How one pass over some rows asks its models."""

    models: Models
    model: str
    """For every prompt stage that names none of its own."""
    pack: int = 1
    """Rows in one request."""
    attempt: int = 0
    """Raise it to ask anew, instead of replaying cached answers."""
    retrying: bool = False
    """Usable answers from earlier attempts stand, so only what failed is asked anew."""
    on_train: bool = False
    """The rows are train rows, which must not be shown to themselves as examples."""


class Stage(Protocol):
    kind: Kind

    async def predict(self, rows: Sequence[Row], asking: Asking) -> list[Prediction]: ...

    def leaves(self) -> Iterator["Stage"]:
        """The stages in this one that hold no others."""


class Threshold(BaseModel):
    """Probabilities differ from model to model, so a threshold holds for one alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    at: float = Field(gt=0, le=1)


@dataclass(frozen=True)
class Parts:
    """What stages are built from, by prompt stage name."""

    program: Callable[[str], Program]
    lessons: Mapping[str, Lessons]
    phrases: Mapping[str, str]
    thresholds: Mapping[str, Threshold]


class StageSpec(BaseModel):
    """A stage as a task file states it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @abstractmethod
    def build(self, kind: Kind, parts: Parts) -> Stage: ...

    @abstractmethod
    def lessons(self, kind: Kind, rows: Sequence[Row]) -> Iterator[tuple[str, Kind, Sequence[Row]]]:
        """Each prompt stage's name and kind, with these rows as it sees and should label them."""
