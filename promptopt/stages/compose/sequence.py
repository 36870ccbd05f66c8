"""Yes/no filters in front of a stage. A row that one rejects gets the negative label."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction
from promptopt.stages.base import BuildContext, PredictContext, Stage, StageNode, StageSpec
from promptopt.stages.prompt.stage import PromptSpec

if TYPE_CHECKING:
    from promptopt.stages.registry import AnySpec


class SequenceSpec(StageSpec):
    """A `sequence` stage as a task file states it."""

    type: Literal["sequence"]
    filters: tuple[PromptSpec, ...] = Field(min_length=1)
    """Each asks a two-class question; its positive class lets a row through."""
    stage: AnySpec

    def build(self, kind: Kind, parts: BuildContext) -> Filtered:
        filters = [spec.build(kind, parts) for spec in self.filters]
        return Filtered(filters, self.stage.build(kind, parts))

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        """A filter should let through exactly the rows that have something to find."""
        for spec in self.filters:
            own = spec.own_kind(kind)
            if kind.nothing is None or own.nothing not in own.labels:
                raise InputError(
                    f"The filter {spec.name!r} must ask for two labels with one positive, in a "
                    "task where a row can have nothing to find."
                )
            [passes] = set(own.labels) - {own.nothing}
            golds = (own.nothing if row.gold == kind.nothing else passes for row in rows)
            yield StageNode(
                spec, own, [replace(r, gold=g) for r, g in zip(rows, golds, strict=True)]
            )
        yield StageNode(self.stage, kind, rows)


class Filtered(Stage):
    """Runs `stage` on the rows that pass every filter."""

    def __init__(self, filters: Sequence[Stage], stage: Stage) -> None:
        self.filters, self.stage, self.kind = filters, stage, stage.kind
        self.inner = (*filters, stage)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        decided: dict[int, Prediction] = {}
        waiting = dict(enumerate(rows))
        for stage in self.filters:
            verdicts = await stage.predict(list(waiting.values()), context)
            for index, verdict in zip(list(waiting), verdicts, strict=True):
                if verdict.value is None and not verdict.unasked:
                    decided[index] = verdict
                elif verdict.value == stage.kind.nothing:
                    decided[index] = replace(verdict, value=self.kind.nothing, probabilities=None)
            waiting = {index: row for index, row in waiting.items() if index not in decided}
        predictions = await self.stage.predict(list(waiting.values()), context)
        decided.update(zip(waiting, predictions, strict=True))
        return [decided[index] for index in range(len(rows))]
