"""A stage turns a batch of rows into one prediction a row."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction
from promptopt.models import Models
from promptopt.program.items import Program
from promptopt.stages.prompt.correction import Correction
from promptopt.stages.train_pool import TrainPool
from promptopt.stages.weights import Fit, WeightStore

if TYPE_CHECKING:
    from promptopt.stages.prompt.stage import PromptStage

NAME = r"^\w[\w-]*$"

type Asked = tuple[PromptStage, Sequence[Row]]
type Pick = Callable[[Sequence[Row]], list[Row]]
type Findings = dict[str, list[dict[str, Any]]]
"""Tables by title. Each line maps column names to numbers or short texts, never corpus text."""


@dataclass(frozen=True)
class PredictContext:
    """The models and settings for one pass of a pipeline over some rows."""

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
    optimizing: bool = False
    """A prompt is being improved, so a route sends its arbiter more rows than usual."""
    dry_run: bool = False
    """No language model is asked: each prompt stage fails its rows as `UNASKED`."""
    on_rows: Callable[[Asked], None] = lambda asked: None
    """Is called with each prompt stage and the rows that reach it."""
    on_status: Callable[[str], None] = lambda doing: None
    """Sets the line of progress, for slow work such as building an index."""


class Variant(NamedTuple):
    """Another way to do a stage's job with its parts, for `ablate` to score."""

    name: str
    stage: Stage
    counts: Callable[[Prediction], bool] = lambda prediction: True
    """Whether a row with this prediction is scored."""


class Stage(ABC):
    """One step of a pipeline. It predicts a value for each row, alone or through inner stages."""

    kind: Kind
    name = ""
    inner: Sequence[Stage] = ()
    """The stages that this one holds."""
    columns: Sequence[str] = ()
    """The input columns that it reads, beside the text."""
    optional_columns: Sequence[str] = ()
    """The input columns that it reads if the file has them."""
    width = 0
    """How many rows it needs at once to work at full speed, language models aside."""
    can_abstain = False
    """Whether it can find a row ambiguous."""
    limits_llm_rows = False
    """Whether `PredictContext.optimizing` changes its predictions."""

    @abstractmethod
    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]: ...

    def walk(self) -> Iterator[Stage]:
        """The stages inside at any depth, and then this one."""
        for stage in self.inner:
            yield from stage.walk()
        yield self

    def unseen(self, rows: Sequence[Row]) -> list[Row]:
        """The train rows that it can be judged on, since it has not learnt from them."""
        for stage in self.inner:
            rows = stage.unseen(rows)
        return list(rows)

    async def sample_train_rows(
        self, name: str, rows: Sequence[Row], pick: Pick, context: PredictContext
    ) -> list[Row]:
        """A sample of train rows for the prompt stage `name`, as they would reach that stage.

        An outer stage may narrow `rows` before `pick` draws from them, or add columns afterwards.
        """
        for stage in self.inner:
            if any(inner.name == name for inner in stage.walk()):
                return await stage.sample_train_rows(name, rows, pick, context)
        return pick(rows)

    def variants(self) -> Iterator[Variant]:
        yield from ()

    def findings(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
        """What `eval` shows beside the scores, when this is the task's outermost stage."""
        return {}

    def require_trained(self, model: str) -> None:
        """Raises if this stage itself cannot label with `model` until `train` is run."""
        return

    def untrained(self) -> InputError:
        return InputError(
            f"The stage {self.name!r} has not been trained with its present settings. "
            "Run `promptopt train` on the task."
        )


async def predict_together(
    jobs: Iterable[tuple[Stage, Sequence[Row]]], context: PredictContext
) -> list[list[Prediction]]:
    """One stage's fault cancels the others, so that they do not go on paying."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(stage.predict(rows, context)) for stage, rows in jobs]
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from None
    return [task.result() for task in tasks]


class Threshold(BaseModel):
    """Probabilities differ from model to model, so a threshold holds for one alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    at: float = Field(gt=0, le=1)


@dataclass(frozen=True)
class BuildContext:
    """What stages are built from, by stage name."""

    program: Callable[[str], Program]
    train_pools: Mapping[str, TrainPool]
    phrases: Mapping[str, str]
    thresholds: Mapping[str, Threshold]
    corrections: Mapping[str, Correction]
    fitted: Mapping[str, Fit]
    weights: WeightStore
    group: str | None
    """The column whose rows belong together."""
    inputs: Sequence[str] = ()
    """The names of the inputs, if there are several."""


class StageNode(NamedTuple):
    """A stage in its pipeline: its spec, its kind there, and the gold rows as it sees them."""

    spec: StageSpec
    kind: Kind
    rows: Sequence[Row]


class StageSpec(BaseModel):
    """A stage as a task file states it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = ""

    @abstractmethod
    def build(self, kind: Kind, parts: BuildContext) -> Stage: ...

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        """The stages that this one holds."""
        yield from ()

    def walk(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        """The stages inside at any depth, and then this one."""
        for node in self.inner(kind, rows):
            yield from node.spec.walk(node.kind, node.rows)
        yield StageNode(self, kind, rows)

    def rows_by_stage(
        self, kind: Kind, rows: Sequence[Row]
    ) -> Iterator[tuple[str, Kind, Sequence[Row]]]:
        """The name and kind of each prompt stage, and the rows as that stage sees them."""
        for node in self.inner(kind, rows):
            yield from node.spec.rows_by_stage(node.kind, node.rows)
