"""Language models put a linker's candidates in order, and their orders are fused by mean rank."""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from promptopt.data.rows import Codes, Row, codes_in
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, LinkKind, Prediction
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
    predict_together,
)
from promptopt.stages.prompt.stage import PromptSpec, PromptStage
from promptopt.stages.retrieve.spec import coded

if TYPE_CHECKING:
    from promptopt.stages.registry import AnySpec

log = logging.getLogger(__name__)

MOST_SEARCHED = 2000
"""Train mentions that are searched for those worth showing to a proposer."""

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RerankSpec(StageSpec):
    """The settings of a `rerank` stage in a task file."""

    type: Literal["rerank"]
    name: str = Field("rerank", pattern=NAME)
    take: int = Field(30, ge=2, le=200)
    """The candidates shown."""
    keep: int = Field(10, ge=1, le=200)
    """The most that a model is asked to give back."""
    models: tuple[str, ...] = ()
    """Each is asked the same prompt. With none, the prompt's own model is."""
    weights: tuple[Weight, ...] = ()
    earlier: Weight = 1
    """The weight of the order in which the candidates came."""
    absent: int = Field(30, ge=1)
    """The rank of a term that a model leaves out."""
    below: float | None = Field(None, gt=0, le=1)
    """Only mentions with less confidence than this are asked about."""
    min_confidence: float = Field(0, ge=0, le=1)
    prompt: PromptSpec = PromptSpec(type="prompt")
    stage: AnySpec

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.weights and len(self.weights) != max(len(self.models), 1):
            raise ValueError("give one weight for each model")
        if self.prompt.asks:
            raise ValueError("a re-ranker's prompt takes no `asks`")
        if self.prompt.lora and self.models:
            raise ValueError("an adapter fits one model, so name it in `prompt`, not in `models`")
        return self

    def build(self, kind: Kind, parts: BuildContext) -> Rerank:
        ranking = coded(kind, "rerank").ranking(self.keep)
        specs = [self.prompt.model_copy(update={"model": m}) for m in self.models] or [self.prompt]
        voters = [spec.prompt_stage(ranking, parts) for spec in specs]
        return Rerank(self, ranking, self.stage.build(kind, parts), voters)

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        yield StageNode(self.stage, kind, rows)
        yield StageNode(
            self.prompt, coded(kind, "rerank").ranking(self.keep), [r for r in rows if r.gold != ()]
        )


class Rerank(Stage):
    """Asks language models to reorder an inner stage's candidates."""

    kind: LinkKind

    def __init__(
        self, spec: RerankSpec, kind: LinkKind, stage: Stage, voters: Sequence[PromptStage]
    ) -> None:
        self.spec, self.name, self.kind = spec, spec.name, kind
        self.stage, self.voters, self.inner = stage, voters, (stage, *voters)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        earlier = await self.stage.predict(rows, context)
        asked = {at: r for at, p in enumerate(earlier) if (r := self._offered(rows[at], p))}
        said = await predict_together(((v, [*asked.values()]) for v in self.voters), context)
        votes = dict(zip(asked, zip(*said, strict=True), strict=True))
        return [self._fuse(p, votes.get(at, ())) for at, p in enumerate(earlier)]

    async def sample_train_rows(
        self, name: str, rows: Sequence[Row], pick: Pick, context: PredictContext
    ) -> list[Row]:
        """Mentions that would be asked about, and whose term is among their candidates."""
        if name != self.spec.prompt.name:
            return await super().sample_train_rows(name, rows, pick, context)
        if context.on_train or not self.spec.prompt.lora:  # An adapter's dev rows come here too.
            rows = self.stage.unseen(rows)
        is_free = not any(isinstance(stage, PromptStage) for stage in self.stage.walk())
        rows = rows[:: len(rows) // MOST_SEARCHED + 1] if is_free else pick(rows)
        offered = map(self._offered, rows, await self.stage.predict(rows, context), strict=True)
        fair = [r for r in offered if r and any(self.kind.accepts(r.gold, c) for c in r.candidates)]
        if not fair:
            raise InputError(
                f"No train mention reaches {self.name!r} with its term among the candidates, so "
                "its prompt has nothing to learn from. Raise `below` or `take`, or add mentions."
            )
        return pick(fair) if is_free else fair

    def variants(self) -> Iterator[Variant]:
        """An ablation of the retrievers is scored before re-ranking, which would blur it."""
        for number, voter in enumerate(self.voters if len(self.voters) > 1 else ()):
            alone = copy.copy(self)
            alone.voters = [voter]
            alone.spec = self.spec.model_copy(update={"weights": self.spec.weights[number:][:1]})
            yield Variant(f"{self.name} by {voter.spec.model} alone", alone)
        yield Variant(f"{self.stage.name}, before {self.name}", self.stage)
        yield from self.stage.variants()

    def findings(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
        return self.stage.findings(rows, predictions)

    def _offered(self, row: Row, earlier: Prediction) -> Row | None:
        below = self.spec.below
        sure = (
            below is not None and (earlier.confidence or 0) >= below and not _from_dry_run(earlier)
        )
        candidates = codes_in(earlier.value)[: self.spec.take]
        return None if sure or len(candidates) < 2 else replace(row, candidates=candidates)

    def _fuse(self, earlier: Prediction, votes: Sequence[Prediction]) -> Prediction:
        spec, given = self.spec, codes_in(earlier.value)
        if earlier.value is None:
            return earlier
        weights = spec.weights or [1.0] * len(votes)
        orders = [(codes_in(v.value), w) for v, w in zip(votes, weights, strict=False) if v.value]
        for vote in votes:
            if vote.error and not vote.unasked:
                log.warning("%s failed on a mention, and was left out: %s.", vote.stage, vote.error)
        value, chances = given, earlier.probabilities or {}
        if orders:
            shown = given[: spec.take]
            value = (
                mean_rank(shown, [*orders, (shown, spec.earlier)], spec.absent) + given[spec.take :]
            )
            chances = _agreement(value, chances, orders)
        confidence = round(chances.get(value[0], 0), 4) if value else earlier.confidence
        return Prediction(
            value if (confidence or 0) >= spec.min_confidence else (),
            confidence=confidence,
            probabilities=chances,
            dropped=earlier.dropped + sum(vote.dropped for vote in votes),
            stage=self.name if orders else earlier.stage,
            repeats=earlier.repeats + sum(vote.repeats for vote in votes),
            steps=(earlier, *votes),
        )


def mean_rank(candidates: Codes, orders: Sequence[tuple[Codes, float]], absent: int) -> Codes:
    """By weighted mean rank. A tie goes by the first order, then the next, then as given."""
    ranks = [{code: rank for rank, code in enumerate(order, start=1)} for order, _ in orders]

    def sort_key(code: str) -> tuple[float, ...]:
        own = [rank.get(code, max(absent, len(rank) + 1)) for rank in ranks]
        return sum(rank * weight for rank, (_, weight) in zip(own, orders, strict=True)), *own

    return tuple(sorted(candidates, key=sort_key))


def _agreement(
    codes: Codes, earlier: Mapping[str, float], orders: Sequence[tuple[Codes, float]]
) -> dict[str, float]:
    """The mean of the earlier probability and each model's vote for its first choice."""
    total = 1 + sum(weight for _, weight in orders)
    return {
        code: (earlier.get(code, 0) + sum(w for order, w in orders if order[0] == code)) / total
        for code in codes
    }


def _from_dry_run(prediction: Prediction) -> bool:
    """If so, its confidence is not the one that a real run would give."""
    return prediction.unasked or any(map(_from_dry_run, prediction.steps))
