"""Splits each row into windows, runs a stage on them, and merges the results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from promptopt.data.inputs import first_input
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction, SupportsWindows
from promptopt.stages.base import BuildContext, PredictContext, Stage, StageNode, StageSpec
from promptopt.stages.compose.windows import Window, window_row, windows

if TYPE_CHECKING:
    from promptopt.stages.registry import AnySpec


class EachSpec(StageSpec):
    """An `each` stage as a task file states it."""

    type: Literal["each"]
    window: int = Field(ge=40)
    """The most characters that the inner stage sees at once."""
    stage: AnySpec

    def build(self, kind: Kind, parts: BuildContext) -> Each:
        return Each(self.stage.build(kind, parts), self.window)

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        cut = _divisible(kind).cut
        pieces = [
            replace(piece, gold=cut(row.gold or (), window.start, window.end))
            for row in rows
            for window, piece in _pieces(row, self.window)
        ]
        yield StageNode(self.stage, kind, pieces)


class Each(Stage):
    """Runs `stage` on each window of a row."""

    def __init__(self, stage: Stage, window: int) -> None:
        self.stage, self.window, self.kind = stage, window, stage.kind
        self._join = _divisible(stage.kind).join
        self.inner = (stage,)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        split = [_pieces(row, self.window) for row in rows]
        pieces = [piece for row in split for _, piece in row]
        predictions = iter(await self.stage.predict(pieces, context))
        return [self._merge([(window, next(predictions)) for window, _ in row]) for row in split]

    def _merge(self, parts: list[tuple[Window, Prediction]]) -> Prediction:
        """One failed window fails the row: its spans are unknown, not absent."""
        values, repeats = [], sum(prediction.repeats for _, prediction in parts)
        for window, prediction in parts:
            if prediction.value is None:
                return replace(prediction, repeats=repeats)
            values.append((window.start, window.stop, prediction.value))
        dropped = sum(prediction.dropped for _, prediction in parts)
        return replace(parts[0][1], value=self._join(values), dropped=dropped, repeats=repeats)


def _pieces(row: Row, size: int) -> list[tuple[Window, Row]]:
    """Only the first input is cut. Each piece has all the others."""
    first = first_input(row)
    pieces = [(window, window_row(first, window)) for window in windows(first, size)]
    pieces = [piece for piece in pieces if piece[1].text] or pieces[:1]
    if others := row.text[len(first.text) :]:
        return [(window, replace(piece, text=piece.text + others)) for window, piece in pieces]
    return pieces


def _divisible(kind: Kind) -> SupportsWindows:
    if not isinstance(kind, SupportsWindows):
        raise InputError(f"The rows of a {kind.name} task cannot be split into windows.")
    return kind
