"""A cascade: a cheap stage labels every row, and sends some to an arbiter, whose label wins."""

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction, SupportsThreshold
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
from promptopt.stages.compose.route_findings import route_findings
from promptopt.stages.languages import language_of, script_of, without_region

if TYPE_CHECKING:
    from promptopt.stages.registry import AnySpec

log = logging.getLogger(__name__)

Send = Literal["band", "ambiguous", "ambiguous-and-positive", "positive", "blend"]
type Band = tuple[float, float]
"""Two confidences. The arbiter gets negative rows below the first, and others below the second."""

SHOWN_SHARE = 0.1
"""The share of rows sent to the arbiter that `ablate` always shows."""
MIN_TRAIN_SAMPLE = 64


class RouteSpec(StageSpec):
    """A `route` stage as a task file states it."""

    type: Literal["route"]
    name: str = Field("route", pattern=NAME)
    first: AnySpec
    arbiter: AnySpec
    send: Send = "band"
    max_share: float = Field(0.25, ge=0, le=1)
    """The largest share of dev that a fitted band may send to the arbiter."""
    min_recall: float | None = Field(None, gt=0, lt=1)
    """Fit the band so that recall is at least this, with 95% confidence."""
    share: float | None = Field(None, ge=0, le=1)
    """Send the arbiter this share of dev, least confident first, whether or not that helps."""
    language: str | None = None
    """The column; by default `language` or `lang`, if train has one."""

    @property
    def training(self) -> str:
        """A hash of the settings that decide its fit."""
        own = {"send", "max_share", "min_recall", "share", "language"}
        return digest(self.model_dump_json(include=own, exclude_defaults=True))

    def build(self, kind: Kind, parts: BuildContext) -> Route:
        if not isinstance(kind, SupportsThreshold):
            raise InputError(
                f"A route compares class probabilities, so it cannot do a {kind.name} task."
            )
        if kind.nothing is None and self.send not in ("band", "blend"):
            raise InputError(f"`send: {self.send}` needs one positive and one negative class.")
        if self.share is not None and self.send != "band":
            raise InputError("`share` needs `send: band`.")
        if self.min_recall and (
            kind.nothing is None or self.send != "band" or self.share is not None
        ):
            raise InputError("`min_recall` needs two classes, `send: band` and no `share`.")
        record = parts.fitted.get(self.name)
        fit = record.read(RouteFit, self.name) if record else None
        stages = self.first.build(kind, parts), self.arbiter.build(kind, parts)
        if self.send.startswith("ambiguous") and not any(s.can_abstain for s in stages[0].walk()):
            raise InputError(f"`send: {self.send}` needs an encoder with `categories`.")
        return Route(self, *stages, fit if fit and fit.settings == self.training else None)

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        yield StageNode(self.first, kind, rows)
        yield StageNode(self.arbiter, kind, rows)


class CurvePoint(BaseModel):
    """The dev score when the arbiter gets the `share` of rows whose confidence is `below` this."""

    share: float
    below: float
    score: float


class RouteFit(BaseModel):
    """The `values` of a route's fit."""

    settings: str
    band: Band = (0, 0)
    wide: float = 0
    """While a prompt is being improved, the arbiter also gets the rows below this confidence."""
    weight: float = Field(0, ge=0, le=1)
    """The arbiter's part in a blend."""
    harmful: bool | None = None
    """The rows that `send` names scored worse on dev with the arbiter, so they do not go to it."""
    language: str | None = None
    languages: list[str] = []
    scripts: list[str] = []
    """Those in train."""
    curve: list[CurvePoint] = []


class Route(Stage):
    """Labels rows with `first`, and asks `arbiter` about those that the fit selects."""

    limits_llm_rows = True

    def __init__(self, spec: RouteSpec, first: Stage, arbiter: Stage, fit: RouteFit | None) -> None:
        self.spec, self.first, self.arbiter, self.fit = spec, first, arbiter, fit
        self.name, self.kind, self.inner = spec.name, first.kind, (first, arbiter)
        self.optional_columns = [fit.language] if fit and fit.language else []

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        fit = self._fitted()
        decided = await self.first.predict(rows, context)
        sent = [
            at for at, row in enumerate(rows) if self.sends_to_arbiter(row, decided[at], context)
        ]
        verdicts = await self.arbiter.predict([rows[at] for at in sent], context)
        for at, verdict in zip(sent, verdicts, strict=True):
            steps = decided[at], verdict
            if self.spec.send == "blend" and not in_unknown_language(fit, rows[at]):
                weight = max(fit.weight, 0.5) if context.optimizing else fit.weight
                verdict = blended(self.kind, *steps, weight)
            decided[at] = replace(verdict, steps=steps)
        return decided

    def sends_to_arbiter(self, row: Row, said: Prediction, context: PredictContext) -> bool:
        fit, send = self._fitted(), self.spec.send
        if said.value is None:
            return said.unasked
        if in_unknown_language(fit, row):
            log.info(
                "Train has no row in %r, so all such rows go to the arbiter, outside its cap.",
                language_of(row, fit.language) or f"{script_of(row)} script",
            )
            return True
        positive = said.value != self.kind.nothing
        if context.optimizing and confidence_of(said) < fit.wide:
            return True
        if fit.harmful and not context.optimizing:
            return False
        return {
            "band": confidence_of(said) < fit.band[positive],
            "ambiguous": said.doubtful,
            "ambiguous-and-positive": said.doubtful or positive,
            "positive": positive,
            "blend": fit.weight > 0,
        }[send]

    async def sample_train_rows(
        self, name: str, rows: Sequence[Row], pick: Pick, context: PredictContext
    ) -> list[Row]:
        """The first stage is nearly perfect on rows that it learnt from, so those are left out."""
        if not any(stage.name == name for stage in self.arbiter.walk()):
            return await self.first.sample_train_rows(name, rows, pick, context)
        if any(stage.name == name and getattr(stage, "tuning", None) for stage in self.walk()):
            # An adapter learns from every row.
            return await self.arbiter.sample_train_rows(name, rows, pick, context)
        if not (rows := self.first.unseen(rows)):
            raise InputError(
                "The first stage has learnt from every train row, so none can show what reaches "
                "the arbiter. Set its `hold_out`, such as to 0.1, and train again."
            )
        said = await self.first.predict(rows, context)
        sent = [self.sends_to_arbiter(row, p, context) for row, p in zip(rows, said, strict=True)]
        order = sorted(range(len(rows)), key=lambda at: (not sent[at], confidence_of(said[at])))
        band = [rows[at] for at in sorted(order[: max(sum(sent), MIN_TRAIN_SAMPLE)])]
        return await self.arbiter.sample_train_rows(name, band, pick, context)

    def variants(self) -> Iterator[Variant]:
        fit = self._fitted()
        yield Variant(f"{self.first.name or 'first stage'} only", self.first)
        yield from self.first.variants()
        yield Variant("LLM only", self.arbiter)
        routes: list[Send] = ["positive"] if self.kind.nothing is not None else []
        if any(stage.can_abstain for stage in self.first.walk()):
            routes = ["ambiguous", "ambiguous-and-positive"]
        for send in routes:
            yield Variant(f"route {send.replace('-', ' ')}", self._with(send))
        nearest = sorted(fit.curve, key=lambda point: abs(point.share - SHOWN_SHARE))[:1]
        for point in (p for p in fit.curve if p.share and p in (*nearest, fit.curve[-1])):
            band = point.below, point.below
            yield Variant(f"route least sure {point.share:.0%}", self._with("band", band=band))
        if not fit.curve:
            yield Variant("route least sure", self._with("band", band=(fit.wide, fit.wide)))
        for weight in (0.25, 0.5):
            yield Variant(f"blend, {weight:.0%} LLM", self._with("blend", weight=weight))

    def findings(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
        firsts = [p.steps[0] if self._was_sent(p) else p for p in predictions]
        sent = [self._was_sent(p) for p in predictions]
        tables = route_findings(self.kind, rows, firsts, predictions, sent, self._fitted().language)
        return tables | self.first.findings(rows, firsts)

    def require_trained(self, model: str) -> None:
        self._fitted()

    def _was_sent(self, prediction: Prediction) -> bool:
        return any(stage.name == prediction.stage for stage in self.arbiter.walk())

    def _fitted(self) -> RouteFit:
        if not self.fit:
            raise self.untrained()
        return self.fit

    def _with(self, send: Send, **values: object) -> Route:
        changed = copy(self)
        changed.spec = self.spec.model_copy(update={"send": send})
        changed.fit = self._fitted().model_copy(update={"harmful": None, **values})
        return changed


def in_unknown_language(fit: RouteFit, row: Row) -> bool:
    """Whether train lacks the row's language, or its script if no language is stated."""
    if fit.languages and (language := language_of(row, fit.language)):
        return without_region(language) not in map(without_region, fit.languages)
    return bool(fit.scripts) and script_of(row) not in ("", *fit.scripts)


def confidence_of(prediction: Prediction) -> float:
    """A stage that gives no probability counts as certain."""
    return 1.0 if prediction.confidence is None else prediction.confidence


def blended(kind: Kind, first: Prediction, verdict: Prediction, weight: float) -> Prediction:
    if verdict.value is None:
        return verdict
    ours, theirs = (p.probabilities or {str(p.value): 1.0} for p in (first, verdict))
    chances = {x: (1 - weight) * ours.get(x, 0) + weight * theirs.get(x, 0) for x in kind.labels}
    label = max(chances, key=chances.__getitem__)
    return replace(verdict, value=label, confidence=chances[label], probabilities=chances)
