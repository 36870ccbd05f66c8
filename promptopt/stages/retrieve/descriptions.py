"""Compares a model's one-line description of a mention with its description of each term."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from promptopt.data.rows import Row
from promptopt.data.terminology.dictionary import Dictionary
from promptopt.data.terminology.mentions import Mention
from promptopt.errors import Stopped
from promptopt.kinds.base import Prediction
from promptopt.models import Models, Request
from promptopt.stages.base import PredictContext
from promptopt.stages.prompt.stage import PromptStage
from promptopt.stages.retrieve.embedding import Embedder
from promptopt.stages.retrieve.index import names_of
from promptopt.stages.retrieve.lexical import Scores

log = logging.getLogger(__name__)

REQUESTS_AT_ONCE = 200


class TermDescriber(PromptStage):
    """Asks about many terms in each request, however the mentions are asked.

    A packed answer that drops, adds or shifts a line is set aside, and its terms are asked singly.
    """

    def __init__(self, stage: PromptStage, size: int) -> None:
        super().__init__(stage.spec, stage.prompt, stage.train_pool, None)
        self._size = size
        self._estimated: Models | None = None
        self._scorers: dict[str, Scores] = {}

    def planned(self, rows: Sequence[Row], context: PredictContext) -> list[Request]:
        return super().planned(rows, self._own(context))

    async def scorer(
        self, dictionary: Dictionary, embedder: Embedder, context: PredictContext
    ) -> Scores | None:
        """Scores every term for a description. None in a dry run, if terms lack descriptions."""
        names, about = names_of(dictionary), self.wording + (self.spec.model or context.model)
        if about not in self._scorers:
            if (vectors := embedder.stored(names, about)) is None:
                if not (texts := await self._descriptions(dictionary, context)):
                    return None
                vectors = await embedder.indexed(names, texts, context.on_status, about)
            self._scorers[about] = embedder.scorer(vectors)
        return self._scorers[about]

    async def _descriptions(self, dictionary: Dictionary, context: PredictContext) -> list[str]:
        """The answer cache makes this resumable."""
        rows = [Row(Mention("", term.names[0], "").text) for term in dictionary.current]
        if context.dry_run:
            if self._estimated is not context.models:
                await self.predict(rows, context)
            # A dry run comes here with each chunk of its input, and would pay only once.
            self._estimated = context.models if context.models.dry_run else None
            return []
        said: list[Prediction] = []
        for at in range(0, len(rows), step := self._size * REQUESTS_AT_ONCE):
            context.on_status(f"describing the terms: {at:,} of {len(rows):,}")
            said += await self.predict(rows[at : at + step], self._own(context))
            if 2 * len(errors := [p.error for p in said if p.error]) > len(said):
                raise Stopped(
                    f"The model described under half of the first {len(said):,} terms "
                    f"({errors[0]}). Give the stage {self.name!r} another model."
                )
        if errors:
            log.warning("%d terms got no description, so their names are used.", len(errors))
        return [str(p.value or row.text) for p, row in zip(said, rows, strict=True)]

    def _own(self, context: PredictContext) -> PredictContext:
        return replace(context, pack=self._size, attempt=0, on_train=False)
