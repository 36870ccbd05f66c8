"""The stage that asks a language model."""

import copy
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

from pydantic import Field

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.kinds.answers import decode
from promptopt.kinds.base import (
    UNASKED,
    Kind,
    Prediction,
    SupportsThreshold,
    Unusable,
    closed_object,
)
from promptopt.kinds.correction import SupportsCorrection
from promptopt.kinds.cue_phrases import CuePhrases
from promptopt.kinds.spec import KindSpec
from promptopt.models import Adapter, Model
from promptopt.models.request import Answer, Message, Request
from promptopt.program.items import MAIN
from promptopt.program.render import MissingRows, Prompt, as_json, product_template
from promptopt.stages.base import NAME, BuildContext, PredictContext, Stage, StageSpec, Threshold
from promptopt.stages.prompt.correction import Correction, options_for
from promptopt.stages.prompt.lora import Lora, LoraFit, Tuning, settings_of
from promptopt.stages.prompt.packing import pack, unpack
from promptopt.stages.train_pool import TrainPool
from promptopt.util.ordering import rare_first

log = logging.getLogger(__name__)

TRIES = 2
RETRY_TEMPERATURE = 0.5
"""At zero, a second try would mostly repeat the first."""

REASONING, REASONING_TOKENS = "reasoning", 400
TOO_LONG = "the prompt is too long for the model"

_FAULTS = {
    "cut_off": "the answer was cut off",
    "refused": "the model refused",
    "too_long": TOO_LONG,
    "invalid": "the provider gave no valid answer",
    "unanswered": "the server kept failing on this text, though it answers others",
}


class PromptSpec(StageSpec):
    """A `prompt` stage as a task file states it."""

    type: Literal["prompt"]
    name: str = Field(MAIN, pattern=NAME)
    asks: KindSpec | None = None
    """This stage's own kind, where it differs from the task's."""
    model: str | None = None
    context: tuple[str, ...] = ()
    """Columns that the template may show beside the text."""
    lora: Lora | None = None
    """If set, the model answers through an adapter that `train` fits to this very prompt."""

    def own_kind(self, kind: Kind) -> Kind:
        return self.asks.build() if self.asks else kind

    def build(self, kind: Kind, parts: BuildContext) -> Stage:
        return self.prompt_stage(kind, parts)

    def prompt_stage(self, kind: Kind, parts: BuildContext) -> PromptStage:
        train_pool = parts.train_pools[self.name]
        program = parts.program(self.name)
        prompt = Prompt(
            program,
            self.own_kind(kind),
            train_pool.referable,
            parts.phrases,
            self.context,
            parts.inputs,
        )
        if not self.lora:
            fits = parts.thresholds.get(self.name), parts.corrections.get(self.name)
            return PromptStage(self, prompt, train_pool, *fits)
        record = parts.fitted.get(self.name)
        fit, weights = (record.read(LoraFit, self.name), record.weights) if record else (None, {})
        tuning = Tuning(
            self.name, fit, weights, parts.weights, parts.group, settings=settings_of(self)
        )
        return PromptStage(self, prompt, train_pool, tuning=tuning)

    def rows_by_stage(
        self, kind: Kind, rows: Sequence[Row]
    ) -> Iterator[tuple[str, Kind, Sequence[Row]]]:
        yield self.name, self.own_kind(kind), rows


class PromptStage(Stage):
    """Builds each row's request from a prompt, asks a model, and reads and corrects the answer."""

    def __init__(
        self,
        spec: PromptSpec,
        prompt: Prompt,
        train_pool: TrainPool,
        threshold: Threshold | None = None,
        correction: Correction | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self.threshold, self.correction, self.tuning = threshold, correction, tuning
        self.spec, self.prompt, self.train_pool = spec, prompt, train_pool
        self.name, self.kind, self.columns = spec.name, prompt.kind, spec.context
        self.billed_as = spec.name
        """Its name in the breakdown of usage."""
        if correction and not train_pool.rows:
            raise MissingRows(f"The correction of the stage {spec.name!r} needs all of train.")
        self._rendered: dict[int, tuple[Message, Message]] = {}
        """By each example's identity. The pool and the prompt keep those rows alive."""
        self._prefixes: dict[int | None, tuple[Message, ...]] = {}
        self.prefix = self._prefix(None)

    @property
    def needs_all_of_train(self) -> bool:
        return self.prompt.program.draws_on_train or self.correction is not None

    def model(self, context: PredictContext) -> Model:
        return context.models.get(self.spec.model or context.model)

    @cached_property
    def wording(self) -> str:
        """A hash of all that shapes its messages. An adapter holds for one wording alone."""
        program = self.prompt.program
        shape = program.template, program.nearest, self.spec.context, self.kind.schema
        # Left out unless used, so that adapters from before these options keep their hash.
        options = filter(None, (program.embedding_model, program.phrases, program.reasoning))
        return digest(as_json([self.prefix, *shape, *options]))

    def require_trained(self, model: str) -> None:
        if self.tuning:
            self.tuning.adapter(self.spec.model or model, self.wording)

    def tuned(self, tuning: Tuning) -> PromptStage:
        """The same prompt, through another adapter."""
        stage = copy.copy(self)
        stage.tuning = tuning
        return stage

    def voters(self) -> dict[str, Stage]:
        """For a vote: the stage through each of its checkpoints."""
        if not (tuning := self.tuning):
            return {self.name: self}
        others = range(2, len(tuning.weights) + 1)
        return {self.name: self} | {
            f"{self.name}#{place}": self.tuned(replace(tuning, place=place)) for place in others
        }

    def requests(
        self,
        rows: Sequence[Row],
        *,
        on_train: bool = False,
        adapter: Adapter | None = None,
        retrieve: bool = True,
    ) -> list[Request]:
        """Exactly what is sent for each row; without `retrieve`, less its retrieved examples."""
        program, pool = self.prompt.program, self.train_pool
        shown: Sequence[Sequence[Row]] = [()] * len(rows)
        if retrieve and (count := program.nearest):
            shown = pool.nearest(rows, count, leave_out=on_train, by=program.embedding_model)
        by_fold = on_train and (program.train or program.phrases)
        folds = [pool.fold(row) if by_fold else None for row in rows]
        schema, choices, room = self.kind.schema, self.kind.choices, 0
        if program.reasoning:
            schema = closed_object({REASONING: {"type": "string"}, **schema["properties"]})
            choices, room = (), REASONING_TOKENS
        return [
            Request(
                self._prefix(fold),
                (*self._turns(examples), Message("user", self._question(row, fold))),
                schema=schema,
                choices=choices,
                max_tokens=self.kind.answer_tokens(row) + room,
                adapter=adapter,
                stage=self.billed_as,
            )
            for row, examples, fold in zip(rows, shown, folds, strict=True)
        ]

    def _prefix(self, fold: int | None) -> tuple[Message, ...]:
        """The messages that rows share. Train rows are asked with their own fold left out."""
        if fold not in self._prefixes:
            examples = [*self.prompt.examples.values(), *self._drawn_examples(fold)]
            self._prefixes[fold] = Message("system", self.prompt.system), *self._turns(examples)
        return self._prefixes[fold]

    def _drawn_examples(self, fold: int | None) -> list[Row]:
        """For a `train` item. Hashes shuffle the rows, alike on every machine."""
        if not (count := self.prompt.program.train):
            return []
        named = {row.text for row in self.prompt.examples.values()}
        distinct = self.train_pool.without(fold).by_duplicate_key.values()
        rows = sorted((r for r in distinct if r.text not in named), key=lambda r: digest(r.text))
        rows = rare_first(rows, lambda row: self.kind.stratum(row.gold or ()))[:count]
        return sorted(rows, key=lambda row: digest(row.text))

    def _question(self, row: Row, fold: int | None) -> str:
        question = self.prompt.ask(row)
        if not (count := self.prompt.program.phrases):
            return question
        phrases = self.train_pool.without(fold).derived("cues", partial(CuePhrases, self.kind))
        if not (cues := phrases.cues_in(row.text)[:count]):
            return question
        note = product_template("promptopt.stages.prompt", "notes.jinja").render(cues=cues)
        return f"{note}\n{question}"

    def planned(self, rows: Sequence[Row], context: PredictContext) -> list[Request]:
        """What `predict` would send, if every first answer were usable."""
        rows = [row for row in rows if row.text.strip()]
        asked = self.requests(rows, adapter=self._adapter(context, or_none=True))
        if context.attempt:
            model, tries = self.model(context), range(context.attempt * TRIES)
            answers = ([model.recall(_retry(r, earlier)) for earlier in tries] for r in asked)
            return [
                replace(request, temperature=RETRY_TEMPERATURE)  # Or else it would count as cached.
                for request, row, known in zip(asked, rows, answers, strict=True)
                if all(self._read(answer, row).error for answer in known if answer)
            ]
        size = 1 if self._needs_probabilities(context) or self.tuning else context.pack
        groups = (asked[at : at + size] for at in range(0, len(asked), size))
        return [pack(group) if len(group) > 1 else group[0] for group in groups]

    def shows(self, row: Row) -> bool:
        """Whether this train row is a fixed example, or shares a leakage key with one."""
        return not self._shown.isdisjoint(self.train_pool.leakage_keys(row))

    def unseen(self, rows: Sequence[Row]) -> list[Row]:
        if self.tuning:
            rows = self.tuning.unseen(rows, self.train_pool)
        return [row for row in rows if not self.shows(row)]

    @cached_property
    def _shown(self) -> set[tuple[str, str]]:
        return {
            key
            for row in self.prompt.examples.values()
            for key in self.train_pool.leakage_keys(row)
        }

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        context.on_rows((self, rows))
        if context.dry_run:
            return [Prediction(None, UNASKED, stage=self.name)] * len(rows)
        said, kind = await self.answers(rows, context), self.kind
        if (fit := self._for_model(self.correction, context)) and isinstance(
            kind, SupportsCorrection
        ):
            options = options_for(kind, self.train_pool, rows, said, on_train=context.on_train)
            return [
                kind.corrected(answer, fit.chances(own), fit.threshold) if own else answer
                for answer, own in zip(said, options, strict=True)
            ]
        if (cut := self._for_model(self.threshold, context)) and isinstance(
            kind, SupportsThreshold
        ):
            return [kind.at_threshold(answer, cut.at) for answer in said]
        return said

    async def answers(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        """What the model says, before any correction or threshold."""
        model = self.model(context)
        if self.tuning:  # An adapter has only ever seen one row at a time.
            return await self._ask(model, rows, replace(context, pack=1))
        if not self._needs_probabilities(context):
            return await self._ask(model, rows, context)
        if context.pack > 1:
            log.warning(
                "%s decides by a probability, which packed rows lack, so it asks singly.", self.name
            )
        return await self._ask(model, rows, replace(context, pack=1), probabilities=True)

    def _needs_probabilities(self, context: PredictContext) -> bool:
        if self.prompt.program.reasoning:  # An answer that starts with free text has none.
            return False
        if fit := self._for_model(self.correction, context):
            return fit.probabilities
        cut = self._for_model(self.threshold, context)
        return cut is not None and isinstance(self.kind, SupportsThreshold)

    def _for_model[Fit: Threshold | Correction](
        self, fit: Fit | None, context: PredictContext
    ) -> Fit | None:
        return fit if fit and fit.model == (self.spec.model or context.model) else None

    def _adapter(self, context: PredictContext, *, or_none: bool = False) -> Adapter | None:
        model = self.spec.model or context.model
        if not self.tuning or (or_none and self.tuning.fault(model, self.wording)):
            return None
        return self.tuning.adapter(model, self.wording)

    async def _ask(
        self,
        model: Model,
        rows: Sequence[Row],
        context: PredictContext,
        *,
        probabilities: bool = False,
    ) -> list[Prediction]:
        decided = [self._blank()] * len(rows)
        waiting = [index for index, row in enumerate(rows) if row.text.strip()]
        texts, adapter = [rows[index] for index in waiting], self._adapter(context)
        asked = self.requests(texts, on_train=context.on_train, adapter=adapter)
        if probabilities:
            asked = [replace(request, needs_probabilities=True) for request in asked]
        requests = dict(zip(waiting, asked, strict=True))
        if context.pack > 1 and not context.attempt:
            for index, prediction in await self._ask_packed(model, rows, requests, context.pack):
                decided[index] = prediction
                del requests[index]
        for earlier in range(context.attempt * TRIES if context.retrying else 0):
            for index, request in list(requests.items()):
                if known := model.recall(_retry(request, earlier)):
                    decided[index] = self._read(known, rows[index])
                    if not decided[index].error:
                        del requests[index]
        for attempt in range(context.attempt * TRIES, (context.attempt + 1) * TRIES):
            answers = await model.ask_all([_retry(r, attempt) for r in requests.values()])
            for index, answer in zip(list(requests), answers, strict=True):
                repeats = decided[index].repeats + attempt % TRIES
                repeats += _needed_more_room(requests[index], answer)
                decided[index] = replace(self._read(answer, rows[index]), repeats=repeats)
                if not decided[index].error or answer.finish not in ("stop", "invalid"):
                    del requests[index]
            if not requests:
                break
        return decided

    async def _ask_packed(
        self, model: Model, rows: Sequence[Row], requests: dict[int, Request], size: int
    ) -> list[tuple[int, Prediction]]:
        """Predictions for the rows whose packed answer lined up."""
        same: dict[tuple[Message, ...], list[int]] = {}
        for index, request in requests.items():
            same.setdefault(request.turns, []).append(index)
        twins = list(same.values())
        packs = [p for at in range(0, len(twins), size) if len(p := twins[at : at + size]) > 1]
        answers = await model.ask_all([pack([requests[twin[0]] for twin in p]) for p in packs])
        decided = []
        for members, answer in zip(packs, answers, strict=True):
            parts = zip(members, unpack(answer, len(members)), strict=False)
            read = [(i, self._read(part, rows[i])) for twin, part in parts for i in twin]
            # A quote that is absent from its row suggests that the answers have shifted.
            if not any(prediction.error or prediction.dropped for _, prediction in read):
                decided += read
        return decided

    def _turns(self, examples: Sequence[Row]) -> Iterator[Message]:
        for example in examples:
            if id(example) not in self._rendered:
                asked, reply = self.prompt.ask(example, example=True), self.prompt.reply(example)
                self._rendered[id(example)] = Message("user", asked), Message("assistant", reply)
            yield from self._rendered[id(example)]

    def _blank(self) -> Prediction:
        return Prediction(None, "the text is empty", stage=self.name)

    def _read(self, answer: Answer, row: Row) -> Prediction:
        if answer.finish != "stop":
            return Prediction(None, _FAULTS[answer.finish], stage=self.name)
        try:
            said = decode(answer.text)
            if self.prompt.program.reasoning and isinstance(said, dict):
                said.pop(REASONING, None)
            prediction = self.kind.read(said, row, answer.probabilities)
        except Unusable as error:
            return Prediction(None, str(error), stage=self.name)
        return replace(prediction, stage=self.name)


def _needed_more_room(request: Request, answer: Answer) -> bool:
    """Whether the request was sent again with a higher limit on output tokens."""
    visible = answer.tokens.output - answer.tokens.reasoning
    return answer.finish == "cut_off" or visible > request.max_tokens


def _retry(request: Request, attempt: int) -> Request:
    temperature = RETRY_TEMPERATURE if attempt % TRIES else request.temperature
    return replace(request, attempt=attempt, temperature=temperature) if attempt else request
