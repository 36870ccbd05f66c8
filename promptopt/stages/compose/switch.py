"""Picks each row's stage by the value of a column, such as its language."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import ConfigDict, Field

from promptopt.data.columns import column_value
from promptopt.data.rows import Row
from promptopt.kinds.base import Kind, Prediction
from promptopt.stages.base import (
    BuildContext,
    PredictContext,
    Stage,
    StageNode,
    StageSpec,
    Variant,
    predict_together,
)

if TYPE_CHECKING:
    from promptopt.stages.registry import AnySpec


class SwitchSpec(StageSpec):
    """A `switch` stage as a task file states it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["switch"]
    column: str = "language"
    cases: dict[str, AnySpec] = Field(min_length=1)
    """By value. Each learns from the rows that have its value."""
    otherwise: AnySpec
    """For any other value. It learns from all the rows."""

    def build(self, kind: Kind, parts: BuildContext) -> Switch:
        cases = {value.casefold(): spec.build(kind, parts) for value, spec in self.cases.items()}
        return Switch(self.column, cases, self.otherwise.build(kind, parts))

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        for value, spec in self.cases.items():
            own = [row for row in rows if _value(row, self.column) == value.casefold()]
            yield StageNode(spec, kind, own)
        yield StageNode(self.otherwise, kind, rows)


class Switch(Stage):
    """Sends each row to the case for its value, or else to `otherwise`."""

    def __init__(self, column: str, cases: Mapping[str, Stage], otherwise: Stage) -> None:
        self.cases, self.otherwise, self.kind = cases, otherwise, otherwise.kind
        self.columns, self.inner = (column,), (*cases.values(), otherwise)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        groups = self._by_stage(rows)
        said = await predict_together(groups.items(), context)
        queues = dict(zip(groups, map(iter, said), strict=True))
        return [next(queues[self._stage(row)]) for row in rows]

    def unseen(self, rows: Sequence[Row]) -> list[Row]:
        free = {
            id(row) for stage, some in self._by_stage(rows).items() for row in stage.unseen(some)
        }
        return [row for row in rows if id(row) in free]

    def variants(self) -> Iterator[Variant]:
        yield Variant(f"{self.otherwise.name or 'one stage'} for every row", self.otherwise)

    def _stage(self, row: Row) -> Stage:
        return self.cases.get(_value(row, self.columns[0]), self.otherwise)

    def _by_stage(self, rows: Sequence[Row]) -> dict[Stage, list[Row]]:
        groups: dict[Stage, list[Row]] = {}
        for row in rows:
            groups.setdefault(self._stage(row), []).append(row)
        return groups


def _value(row: Row, column: str) -> str:
    return column_value(row, column).casefold()
