"""The stages that chain whole tasks: one wraps a task, and one codes the spans that it finds."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from promptopt.data.limits import MAX_MENTION_CHARACTERS
from promptopt.data.rows import Event, Row, Span, codes_in, spans_in
from promptopt.data.terminology.mentions import Document
from promptopt.kinds.base import Kind, Prediction
from promptopt.models import Models, ModelSettings
from promptopt.stages.base import Asked, PredictContext, Stage
from promptopt.stages.prompt.stage import PromptStage

_DRY_RUN_SPAN = 20
"""A dry run finds no spans, so it codes this many of each post's first characters instead."""


class Member(Stage):
    """A task's outermost stage, with the task's own model and settings.

    Given a name, it puts that before its stages' names and its errors.
    """

    def __init__(self, stage: Stage, name: str, model: str, settings: ModelSettings) -> None:
        self.stage, self.kind, self.inner = stage, stage.kind, (stage,)
        self.name, self.model, self._settings = name, model, settings
        self.prompts = [inner for inner in stage.walk() if isinstance(inner, PromptStage)]
        self._models: WeakKeyDictionary[Models, Models] = WeakKeyDictionary()
        for prompt in self.prompts:
            prompt.billed_as = self._full_name(prompt.name)

    def own(self, context: PredictContext) -> PredictContext:
        models = self._models.setdefault(context.models, context.models.under(self._settings))
        return replace(context, models=models, model=self.model)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        if not rows:
            return []
        ask = self._dry_run if context.models.dry_run else self.stage.predict
        predictions = await ask(rows, self.own(context))
        return [*map(self._with_name, predictions)] if self.name else predictions

    async def _dry_run(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        """Has the models count each request that a real run would make if no answer failed."""
        asked: list[Asked] = []
        found = await self.stage.predict(rows, replace(context, dry_run=True, on_rows=asked.append))
        for stage, seen in asked:
            context.on_rows((stage, seen))
            model = stage.model(context)
            for request in stage.planned(seen, context):
                await model.ask(request)
        return found

    def _with_name(self, prediction: Prediction) -> Prediction:
        error = prediction.error
        if error and not prediction.unasked:
            error = f"{self.name}: {error}"
        return replace(prediction, error=error, stage=self._full_name(prediction.stage))

    def _full_name(self, stage: str) -> str:
        return "/".join(filter(None, (self.name, stage)))


class Coding(Stage):
    """Hands each span that `finder` gives, with its passage, to `linker`."""

    def __init__(self, kind: Kind, finder: Stage, linker: Stage, types: Sequence[str]) -> None:
        self.kind, self.finder, self.linker, self.types = kind, finder, linker, types
        self.inner = (finder, linker)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        found = [*map(self._codable, await self.finder.predict(rows, context))]
        spans = [self._spans(row, own) for row, own in zip(rows, found, strict=True)]
        mentions = [m for row, own in zip(rows, spans, strict=True) for m in _mentions(row, own)]
        coded = iter(await self.linker.predict(mentions, context))
        return [
            _merged(prediction, own, [next(coded) for _ in own])
            for prediction, own in zip(found, spans, strict=True)
        ]

    def _spans(self, row: Row, found: Prediction) -> list[Span]:
        if found.unasked:
            return [Span(0, min(len(row.text), _DRY_RUN_SPAN), self.types[0])]
        return self._wanted(found)

    def _wanted(self, found: Prediction) -> list[Span]:
        return [span for span in spans_in(found.value) if span.type in self.types]

    def _codable(self, found: Prediction) -> Prediction:
        if all(span.end - span.start <= MAX_MENTION_CHARACTERS for span in self._wanted(found)):
            return found
        error = f"a span of over {MAX_MENTION_CHARACTERS:,} characters cannot be coded"
        return Prediction(None, error, stage=found.stage)


def _mentions(row: Row, spans: Sequence[Span]) -> list[Row]:
    if not spans:
        return []
    post = Document(row.text)
    return [Row(post.mention(s.start, s.end), columns=row.columns, where=row.where) for s in spans]


def _merged(found: Prediction, spans: Sequence[Span], coded: Sequence[Prediction]) -> Prediction:
    """One span that could not be coded fails the post: its events are unknown, not fewer."""
    if failed := next((step for step in (found, *coded) if step.value is None), None):
        return failed
    if not coded:
        return Prediction((), dropped=found.dropped, stage=found.stage)
    events = tuple(
        Event(*span, next(iter(codes_in(own.value)), None), own.confidence)
        for span, own in zip(spans, coded, strict=True)
    )
    weakest = min(coded, key=lambda own: 1 if own.confidence is None else own.confidence)
    return Prediction(
        events, confidence=weakest.confidence, dropped=found.dropped, stage=weakest.stage
    )
