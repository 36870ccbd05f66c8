"""The stage that ranks a dictionary's terms for each mention: read it, search, and fuse."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from promptopt.data.rows import Row
from promptopt.data.terminology.mentions import Mention
from promptopt.data.text import digest, plain
from promptopt.kinds.base import LinkKind, Prediction
from promptopt.stages.base import BuildContext, Findings, PredictContext, Stage, Variant
from promptopt.stages.prompt.stage import PromptStage
from promptopt.stages.retrieve import fusion
from promptopt.stages.retrieve.candidates import (
    DEPTH,
    DICTIONARY,
    TRAIN,
    CandidateScores,
    PhraseSource,
    Searcher,
)
from promptopt.stages.retrieve.descriptions import TermDescriber
from promptopt.stages.retrieve.diagnostics import link_findings
from promptopt.stages.retrieve.embedding import Embedder, embedder
from promptopt.stages.retrieve.fitted import FittedRetrieval, RetrievalFit, shape_of
from promptopt.stages.retrieve.index import Array, Phrases, names_of
from promptopt.stages.retrieve.lexical import LEXICAL, Scores
from promptopt.stages.retrieve.query_variants import Query, query_of
from promptopt.stages.retrieve.spec import RetrieveSpec
from promptopt.stages.retrieve.train_mentions import Synonyms
from promptopt.stages.train_pool import TrainPool

log = logging.getLogger(__name__)

BATCH = 64
CACHED_QUERIES = 20_000
"""Recent results are kept, since a corpus repeats its mentions. This bounds their memory."""

type Steps = tuple[Prediction, ...]


class Retrieve(Stage):
    """Ranks a dictionary's terms for each mention by fusing several retrievers."""

    kind: LinkKind

    _has_fit = False

    def __init__(
        self,
        spec: RetrieveSpec,
        kind: LinkKind,
        prompts: Mapping[str, PromptStage],
        train_pool: TrainPool,
        trained: Callable[[], FittedRetrieval],
    ) -> None:
        self.spec, self.kind, self.name, self.train_pool = spec, kind, spec.name, train_pool
        self._prompts, self.trained = prompts, cache(trained)
        self.inner = self.prompts = [prompts[prompt.name] for prompt, _ in spec.prompts(kind)]
        self._searcher: Searcher | None = None
        self._recent: dict[Query | int, Prediction] = {}
        self._opening: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()

    @classmethod
    def of(cls, spec: RetrieveSpec, kind: LinkKind, parts: BuildContext) -> Self:
        prompts = {p.name: p.prompt_stage(own, parts) for p, own in spec.prompts(kind)}
        if (name := spec.describe_terms.name) in prompts:
            prompts[name] = TermDescriber(prompts[name], spec.terms_a_request)

        def trained() -> FittedRetrieval:
            shape = shape_of(spec, kind.dictionary().sha256)
            if (fit := parts.fitted.get(spec.name)) is None:
                if spec.learns and stage.train_pool.rows:
                    log.warning("Until `promptopt train` is run, %r uses no train row.", spec.name)
                return FittedRetrieval(RetrievalFit(shape=shape))
            if (fitted := fit.read(RetrievalFit, spec.name)).shape != shape:
                raise stage.untrained()
            return FittedRetrieval.load(fitted, fit, parts.weights)

        stage = cls(spec, kind, prompts, parts.train_pools[spec.name], trained)
        stage._has_fit = spec.name in parts.fitted
        return stage

    def require_trained(self, model: str) -> None:
        """With no fit it searches the dictionary alone. Only a stale fit stops it."""
        if self._has_fit:
            self.trained()

    def with_fit(self, spec: RetrieveSpec, trained: FittedRetrieval) -> Retrieve:
        return Retrieve(spec, self.kind, self._prompts, self.train_pool, lambda: trained)

    @cached_property
    def base(self) -> Embedder:
        return embedder(self.spec.embedding_model, self.trained().fitted.commit)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        """Equal queries are searched once, unless prompts or hidden train rows differ by row."""
        alike = not (self.prompts or context.on_train)
        keys = [query_of(r.text, self.spec.aids) if alike else at for at, r in enumerate(rows)]
        if len(self._recent) > CACHED_QUERIES:
            self._recent.clear()
        decided = {
            key: known
            for key, row in zip(keys, rows, strict=True)
            if (known := self._recent.get(key) or self._without_search(row, context))
        }
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in decided}
        found = await self.gather([*new.values()], context)
        for key, (scored, steps) in zip(new, found, strict=True):
            decided[key] = self._decide(self.chances(scored), steps)
        self._recent.update(decided if alike else {})
        return [decided[key] for key in keys]

    def _without_search(self, row: Row, context: PredictContext) -> Prediction | None:
        if not row.text.strip():
            return Prediction(None, "the text is empty", stage=self.name)
        held_out = self.trained().train_mentions.held_out if context.on_train else None
        chances = held_out.get(digest(row.text)) if held_out else None
        return None if chances is None else self._decide(chances, ())

    async def gather(
        self, rows: Sequence[Row], context: PredictContext
    ) -> list[tuple[CandidateScores, Steps]]:
        """What the retrievers find for each row, and what its prompts said."""
        spec, dictionary, describer = self.spec, self.kind.dictionary(), None
        async with self._opening.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            searcher = self._searcher = self._searcher or await self._open(context)
            for stage in self.prompts:
                if isinstance(stage, TermDescriber):
                    describer = await stage.scorer(dictionary, self.base, context)
        asked = (stage for stage in self.prompts if not isinstance(stage, TermDescriber))
        said = {stage.name: await stage.predict(rows, context) for stage in asked}
        found: list[CandidateScores] = []
        for at in range(0, len(rows), BATCH):
            batch = rows[at : at + BATCH]
            by_term: dict[str, Iterator[Array | None]] = {}
            if named := said.get(spec.generator.name):
                by_term["generator"] = map(self._marked, named[at : at + BATCH])
            queries = [query_of(row.text, spec.aids) for row in batch]
            if describer:
                lines = zip(
                    said[spec.describe_mentions.name][at : at + BATCH], queries, strict=True
                )
                by_term["description"] = describer([str(p.value or q.phrase) for p, q in lines])
            hidden = [self.leakage_keys(row) if context.on_train else () for row in batch]
            found += searcher.search(queries, hidden, by_term)
            await asyncio.sleep(0)  # Lets the event loop notice Ctrl-C.
        return [(one, tuple(own[at] for own in said.values())) for at, one in enumerate(found)]

    def chances(self, scored: CandidateScores) -> dict[str, float]:
        """The best candidates, in order. Terms that score as one concept pool their chances."""
        if self.spec.fusion == "best":
            chances = fusion.best(scored, self.spec.retrievers)
        else:
            weights = self.trained().fitted.fusion or fusion.default_weights(self.spec.retrievers)
            chances = fusion.weighted(scored, weights)
        terms, order = self.kind.dictionary().current, np.argsort(-chances, kind="stable")
        first: dict[str, str] = {}
        pooled: dict[str, float] = {}
        for place, chance in zip(
            scored.terms[order].tolist(), chances[order].tolist(), strict=True
        ):
            code = first.setdefault(self.kind.concept(terms[place].id), terms[place].id)
            pooled[code] = pooled.get(code, 0) + chance
            if len(pooled) == self.spec.candidates:
                break
        if self.spec.fusion == "best":
            return pooled
        return dict(sorted(pooled.items(), key=lambda pair: -pair[1]))

    def leakage_keys(self, row: Row) -> tuple[str, ...]:
        return tuple(
            sorted(
                digest(repr(key)) for key in self.train_pool.leakage_keys(row) if key[0] != "row"
            )
        )

    def unseen(self, rows: Sequence[Row]) -> list[Row]:
        rows, held_out = super().unseen(rows), self.trained().train_mentions.held_out
        return rows if held_out is None else [r for r in rows if digest(r.text) in held_out]

    def variants(self) -> Iterator[Variant]:
        spec, trained = self.spec, self.trained()
        for part in spec.separable:
            fitted = trained.fitted.model_copy(
                update={"fusion": trained.train_mentions.without.get(part, {})}
            )
            yield Variant(
                f"without {part}",
                self.with_fit(spec.without(part), replace(trained, fitted=fitted)),
            )
        untrained = FittedRetrieval(RetrievalFit(shape="", commit=trained.fitted.commit))
        for name in spec.retrievers:
            alone = spec.model_copy(update={"retrievers": (name,), "aids": (), "fusion": "best"})
            yield Variant(f"{name} alone", self.with_fit(alone, untrained))

    def findings(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
        seen = {plain(Mention.of(row.text).phrase) for row in self.train_pool.rows}
        return link_findings(self.kind, rows, predictions, seen)

    async def _open(self, context: PredictContext) -> Searcher:
        spec, trained, dictionary = self.spec, self.trained(), self.kind.dictionary()
        phrases: dict[str, Phrases] = {DICTIONARY: names_of(dictionary)}
        synonyms = Synonyms(
            trained.train_mentions.mentions if "mentions" in spec.aids else (), dictionary
        )
        if synonyms.phrases.texts:
            phrases[TRAIN] = synonyms.phrases
        context.on_status("opening the index")
        retrievers: dict[str, dict[str, Scores]] = {
            source: {name: LEXICAL[name](own) for name in spec.retrievers if name in LEXICAL}
            for source, own in phrases.items()
        }
        if "embedding" in spec.retrievers:
            names, mentions = phrases[DICTIONARY], trained.tuned or self.base
            vectors = await self.base.indexed(names, names.texts, context.on_status)
            vectors = trained.shifts.applied(vectors, names) if trained.shifts else vectors
            retrievers[DICTIONARY]["embedding"] = mentions.scorer(vectors)
            if TRAIN in phrases and trained.vectors is not None:
                retrievers[TRAIN]["embedding"] = mentions.scorer(trained.vectors)
        context.on_status("coding the mentions")
        sources = {source: PhraseSource(own, retrievers[source]) for source, own in phrases.items()}
        return Searcher(sources, synonyms, max(DEPTH, spec.candidates))

    def _marked(self, named: Prediction) -> Array:
        places = self.kind.dictionary().places
        scores = np.zeros(len(places), np.float32)
        scores[[places[str(code)] for code in named.value or ()]] = 1
        return scores

    def _decide(self, chances: Mapping[str, float], steps: Steps) -> Prediction:
        confidence, least = next(iter(chances.values()), 0.0), self.spec.min_confidence
        least = self.trained().fitted.min_confidence if least is None else least
        return Prediction(
            tuple(chances) if confidence >= least else (),
            confidence=round(confidence, 4),
            probabilities=chances,
            stage=self.name,
            repeats=sum(step.repeats for step in steps),
            steps=steps,
        )
