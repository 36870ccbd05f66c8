"""Trains a retrieve stage: indexes, train mentions, the tuned embedding and the fusion."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from promptopt.data.rows import Row, codes_in
from promptopt.data.text import digest, plain
from promptopt.scoring.evaluation import fingerprint
from promptopt.stages.held_out import is_held_out
from promptopt.stages.retrieve import fusion
from promptopt.stages.retrieve.candidates import CandidateScores
from promptopt.stages.retrieve.fitted import (
    EMBEDDING,
    MENTIONS,
    VECTORS,
    FittedRetrieval,
    RetrievalFit,
    load_tuned,
    shape_of,
)
from promptopt.stages.retrieve.index import Array, names_of
from promptopt.stages.retrieve.query_variants import query_of
from promptopt.stages.retrieve.spec import RetrieveSpec
from promptopt.stages.retrieve.stage import Retrieve
from promptopt.stages.retrieve.train_mentions import (
    Synonyms,
    TrainMention,
    TrainMentions,
    term_indexes,
)
from promptopt.stages.weights import Fit
from promptopt.training.context import Summary, Trainee, TrainingContext, basis_of

log = logging.getLogger(__name__)

HELD_OUT = 0.2
FEWEST_TO_TUNE = 100
"""With fewer train mentions, too few are held out to fit the fusion to a tuned embedding."""
MOST_FITTED = 2000

type Cases = list[tuple[CandidateScores, Array]]


async def train(job: TrainingContext, trainee: Trainee[RetrieveSpec]) -> Summary:
    spec, final = trainee.spec, job.options.final
    stage = job.pipeline.stages[spec.name]
    assert isinstance(stage, Retrieve)
    rows = [*trainee.train, *(trainee.dev if final else ())]
    first = stage.trained() if final else None
    trainer = _RetrievalTrainer(job, stage, trainee)
    prompts = [(s.wording, s.tuning and s.tuning.weights) for s in stage.prompts]
    basis = basis_of(
        spec.model_dump(exclude={"min_confidence"}),
        job.snapshot.spec.kind_spec.model_dump(include={"dictionary", "level"}),
        (prompts, job.context.model) if prompts else None,
        (fingerprint(rows), job.options.seed, final),
    )
    fit = await job.once(spec.name, basis, lambda work: trainer.run(rows, first, work))
    fitted = fit.read(RetrievalFit, spec.name)
    about = stage.kind.dictionary().about()
    notes = [f"indexed {about['names']:,} names of {about['terms']:,} terms"]
    notes += [f"kept {fitted.embedded_rows:,} mentions as synonyms"] * bool(fitted.embedded_rows)
    notes += [f"tuned {spec.embedding_model} for mentions"] * (EMBEDDING in fit.weights)
    notes += [f"fitted {len(fitted.fusion)} fusion weights"] * bool(fitted.fusion)
    if fitted.min_confidence:
        notes.append(f"gives no term below a confidence of {fitted.min_confidence:.2f}")
    return {"notes": notes, "dictionary": about, **fitted.model_dump(exclude={"shape"})}


class _RetrievalTrainer:
    """Fits one retrieve stage."""

    def __init__(
        self, job: TrainingContext, stage: Retrieve, trainee: Trainee[RetrieveSpec]
    ) -> None:
        self.job, self.spec, self.dev = job, trainee.spec, trainee.dev
        self.dictionary = stage.kind.dictionary()
        self.fitted = RetrievalFit(shape=shape_of(self.spec, self.dictionary.sha256))
        self.stage = stage.with_fit(self.spec, FittedRetrieval(self.fitted))
        if {"embedding", "description"}.intersection(self.spec.retrievers):
            self.fitted.commit = self.stage.base.weights.commit

    async def run(self, rows: Sequence[Row], first: FittedRetrieval | None, work: Path) -> Fit:
        """Under `--final`, `first` is the earlier fit, whose fusion weights are kept."""
        await self.stage.gather([], self.job.context)  # Builds the indexes.
        tunes = bool(self.spec.tunes) and self._worth_tuning(rows)
        train_mentions = TrainMentions(
            mentions=self._train_mentions(rows) if "mentions" in self.spec.aids else []
        )
        if first:
            self.fitted, train_mentions.without = first.fitted, first.train_mentions.without
        elif rows:
            await self._fit(rows, train_mentions, work / "trial" if tunes else None)
        if tunes and train_mentions.held_out is None:
            train_mentions.held_out = {}
        trained = await self._learn(rows, train_mentions, work / EMBEDDING if tunes else None)
        train_mentions.save(work / MENTIONS)
        if trained.vectors is not None:
            np.save(work / MENTIONS / VECTORS, trained.vectors)
        roles = [MENTIONS] * bool(rows and self.spec.learns) + [EMBEDDING] * tunes
        weights = {role: self.job.pipeline.weights.add(work / role) for role in roles}
        fitted = self.fitted.model_copy(update={"embedded_rows": len(train_mentions.mentions)})
        return Fit(weights=weights, final=bool(first and self.dev and roles)).holding(fitted)

    def _worth_tuning(self, rows: Sequence[Row]) -> bool:
        if len(rows) < FEWEST_TO_TUNE:
            log.info("With under %d train mentions, the embedding is not tuned.", FEWEST_TO_TUNE)
        return len(rows) >= FEWEST_TO_TUNE

    async def _fit(
        self, rows: Sequence[Row], train_mentions: TrainMentions, trial: Path | None
    ) -> None:
        """Fits on mentions that tuning has not seen, each with its duplicates and group hidden."""
        group = self.job.snapshot.spec.data.columns.group
        held = [is_held_out(row, HELD_OUT, group) for row in rows]
        training = [row for row, out in zip(rows, held, strict=True) if not out]
        validation = [row for row, out in zip(rows, held, strict=True) if out or not trial]
        if not training:
            training, validation = validation, []
        trained = await self._learn(training, train_mentions, trial)
        validation = self.stage.unseen(validation)
        validation = Random(self.job.options.seed).sample(
            validation, min(len(validation), MOST_FITTED)
        )
        stage = self.stage.with_fit(self.spec, trained)
        if self.spec.fusion == "fitted" or trial or not all(row.gold for row in rows):
            self.job.on_status("fitting the fusion")
            cases = await self._cases(stage, validation or self.dev)
            self._fit_to(stage, cases, validation or self.dev)
            if trial and validation:
                chances = (stage.chances(scored) for scored, _ in cases)
                train_mentions.held_out = dict(
                    zip((digest(r.text) for r in validation), chances, strict=True)
                )
        for part in self.spec.separable if self.spec.fusion == "fitted" else ():
            self.job.on_status(f"fitting the fusion without {part}, for `ablate`")
            spec = self.spec.without(part)
            cases = await self._cases(self.stage.with_fit(spec, trained), validation or self.dev)
            train_mentions.without[part] = fusion.fit(
                cases, fusion.default_weights(spec.retrievers)
            )

    def _fit_to(self, stage: Retrieve, cases: Cases, rows: Sequence[Row]) -> None:
        if self.spec.fusion == "fitted":
            self.fitted.fusion = fusion.fit(cases, fusion.default_weights(self.spec.retrievers))
        if all(row.gold for row in rows):
            return
        # Some mentions have no term, so the confidence that is right most often can be found.
        tops = [next(iter(stage.chances(scored).items()), ("", 0.0)) for scored, _ in cases]
        outcomes = [
            (chance, stage.kind.accepts(row.gold, code), not row.gold)
            for row, (code, chance) in zip(rows, tops, strict=True)
        ]
        self.fitted.min_confidence = max(
            (step / 50 for step in range(50)),
            key=lambda least: sum(hit if p >= least else nil for p, hit, nil in outcomes),
        )

    async def _cases(self, stage: Retrieve, rows: Sequence[Row]) -> Cases:
        terms, accepts = self.dictionary.current, stage.kind.accepts
        found = await stage.gather(rows, replace(self.job.context, on_train=True))
        return [
            (scored, np.array([accepts(row.gold, terms[t].id) for t in scored.terms], bool))
            for row, (scored, _) in zip(rows, found, strict=True)
        ]

    async def _learn(
        self, rows: Sequence[Row], train_mentions: TrainMentions, folder: Path | None
    ) -> FittedRetrieval:
        """With a folder, the embedding is tuned on the rows and saved there."""
        trained = FittedRetrieval(self.fitted, train_mentions)
        if "embedding" not in self.spec.retrievers:
            return trained
        if folder:
            await self._tune(rows, folder)
            tuned, shifts = load_tuned(folder)
            trained = replace(trained, tuned=tuned, shifts=shifts)
        if texts := Synonyms(train_mentions.mentions, self.dictionary).phrases.texts:
            trained = replace(trained, vectors=(trained.tuned or self.stage.base).vectors(texts))
        return trained

    async def _tune(self, rows: Sequence[Row], folder: Path) -> None:
        from promptopt.training.retrieve.embedding import EmbeddingTuner, MentionExample

        names, base, job = names_of(self.dictionary), self.stage.base, self.job
        vectors = await base.indexed(names, names.texts, job.context.on_status)
        training = (
            (m.phrase, term_indexes(m.codes, self.dictionary)) for m in self._train_mentions(rows)
        )
        pairs = sorted(
            {
                MentionExample(plain(phrase) or phrase, tuple(terms))
                for phrase, terms in training
                if terms
            }
        )
        if (settings := self.spec.tunes) and not folder.exists():
            tuner = EmbeddingTuner(base, names, vectors, pairs)
            title = f"tuning on {len(rows):,} mentions"
            await job.blocking(lambda: tuner.run(settings, job, title))
            tuner.save(folder)

    def _train_mentions(self, rows: Sequence[Row]) -> list[TrainMention]:
        queries = (query_of(row.text, self.spec.aids) for row in rows)
        return [
            TrainMention(
                phrase=q.phrase,
                short=q.short,
                codes=codes_in(r.gold),
                kin=self.stage.leakage_keys(r),
            )
            for r, q in zip(rows, queries, strict=True)
            if r.gold
        ]
