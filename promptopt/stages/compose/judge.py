"""A prompt that sees a text with another stage's label for it, and confirms or overturns that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from promptopt.data.rows import Row, Value
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction
from promptopt.stages.base import (
    NAME,
    BuildContext,
    Findings,
    Pick,
    PredictContext,
    Stage,
    StageNode,
    StageSpec,
    Variant,
)
from promptopt.stages.compose.voters import voters_of
from promptopt.stages.prompt.stage import PromptSpec, PromptStage

if TYPE_CHECKING:
    from promptopt.stages.registry import AnySpec

PROVISIONAL = "provisional label"
"""The judge's template finds it in `context`."""
HARMFUL = "harmful"
"""Set in the `values` of a fine-tuned judge's fit if dev scored lower with it than without."""


class JudgeSpec(PromptSpec):
    """A `judge` stage as a task file states it."""

    type: Literal["judge"]  # type: ignore[assignment]
    name: str = Field("judge", pattern=NAME)
    asks: None = None
    stage: AnySpec
    """Gives the provisional label."""
    teacher: str | None = None
    """The model that writes the rationales from which a fine-tuned judge first learns."""
    cases: int = Field(2000, ge=4)
    """The most rows in that first step."""
    verdict_epochs: int = Field(1, ge=1, le=100)
    """Epochs of the second step, on the labels that `stage` really gives."""

    def build(self, kind: Kind, parts: BuildContext) -> Judge:
        shown = self.model_copy(update={"context": (*self.context, PROVISIONAL)})
        prompt = shown.prompt_stage(kind, parts)
        prompt.columns = self.context
        fit = parts.fitted.get(self.name) if self.lora else None
        harmful = bool(fit and fit.values.get(HARMFUL))
        return Judge(self.stage.build(kind, parts), prompt, skipped=harmful)

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        if not kind.choices:
            raise InputError(f"The judge {self.name!r} checks classes, not a {kind.name} answer.")
        yield StageNode(self.stage, kind, rows)

    def rows_by_stage(
        self, kind: Kind, rows: Sequence[Row]
    ) -> Iterator[tuple[str, Kind, Sequence[Row]]]:
        """Examples need a provisional label too. About half are given a wrong one."""
        yield from StageSpec.rows_by_stage(self, kind, rows)
        wrong = (int(digest(row.text), 16) % 2 == 1 for row in rows)
        mocked = [mock(kind, row, wrong=flip) for row, flip in zip(rows, wrong, strict=True)]
        yield self.name, kind, mocked


def with_provisional(kind: Kind, row: Row, value: Value) -> Row:
    return replace(row, columns={**row.columns, PROVISIONAL: kind.example(row, value)})


def mock(kind: Kind, row: Row, *, wrong: bool) -> Row:
    """The row with a made-up provisional label: its gold, or another class."""
    others = [label for label in kind.labels if label != row.gold]
    other = others[int(digest(row.text), 16) // 2 % len(others)]
    return with_provisional(kind, row, other if wrong or row.gold is None else row.gold)


class Judge(Stage):
    """Runs `stage`, and then has `prompt` check each label, unless the check is `skipped`."""

    def __init__(self, stage: Stage, prompt: PromptStage, *, skipped: bool = False) -> None:
        self.skipped = skipped
        self.stage, self.prompt, self.kind = stage, prompt, stage.kind
        self.inner = (stage, prompt)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        firsts = await self.stage.predict(rows, context)
        return firsts if self.skipped else await self.review(rows, firsts, context)

    async def review(
        self, rows: Sequence[Row], firsts: Sequence[Prediction], context: PredictContext
    ) -> list[Prediction]:
        """A row fails if either fails: an unchecked label would pass for a confirmed one."""
        cases = self._cases(rows, firsts)
        verdicts = dict(
            zip(cases, await self.prompt.predict([*cases.values()], context), strict=True)
        )
        return [
            replace(verdict, steps=(first, verdict), repeats=first.repeats + verdict.repeats)
            if (verdict := verdicts.get(index))
            else first
            for index, first in enumerate(firsts)
        ]

    async def cases(self, rows: Sequence[Row], context: PredictContext) -> list[Row]:
        """The rows as the judge sees them, each with its provisional label."""
        return [*self._cases(rows, await self.stage.predict(rows, context)).values()]

    async def sample_train_rows(
        self, name: str, rows: Sequence[Row], pick: Pick, context: PredictContext
    ) -> list[Row]:
        if name != self.prompt.name:
            return await self.stage.sample_train_rows(name, rows, pick, context)
        if not (fresh := self.stage.unseen(rows)):
            raise InputError(
                f"The stage that {name!r} checks has learnt from every train row, so its errors "
                "there would mislead. Set its `hold_out`, such as to 0.1, and train again."
            )
        return await self.cases(pick(fresh), replace(context, on_train=True))

    def voters(self) -> dict[str, Stage]:
        """For a vote: the stage that it checks, and then itself through each checkpoint."""
        own = self.prompt.voters().items()
        judges = {name: Judge(self.stage, p) for name, p in own if isinstance(p, PromptStage)}
        return voters_of(self.stage) | judges

    def variants(self) -> Iterator[Variant]:
        first = next(iter(voters_of(self.stage)))
        yield Variant(first, self.stage)
        yield Variant(f"{first} + {self.prompt.name}", Judge(self.stage, self.prompt))

    def findings(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
        outcomes: dict[str, list[bool]] = {"confirmed": [], "overturned": []}
        for row, final in zip(rows, predictions, strict=True):
            if final.value is not None and final.steps:
                verdict = "confirmed" if final.value == final.steps[0].value else "overturned"
                outcomes[verdict].append(final.value == row.gold)
        lines = [{"verdict": v, "rows": len(ok), "right": sum(ok)} for v, ok in outcomes.items()]
        return {self.prompt.name: lines}

    def _cases(self, rows: Sequence[Row], firsts: Sequence[Prediction]) -> dict[int, Row]:
        values = (self.kind.labels[0] if first.unasked else first.value for first in firsts)
        return {
            index: with_provisional(self.kind, row, value)
            for index, (row, value) in enumerate(zip(rows, values, strict=True))
            if value is not None
        }
