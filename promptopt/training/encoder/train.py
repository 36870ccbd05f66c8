"""Trains an encoder stage: its examples, its weights, and then its thresholds."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.models.hf.weights import require_extra
from promptopt.scoring.scorer import Scorer
from promptopt.stages.encoder.spec import EncoderFit, EncoderSpec
from promptopt.stages.encoder.stage import WEIGHTS, decide, windows_of
from promptopt.stages.held_out import is_held_out
from promptopt.stages.languages import language_column, language_of
from promptopt.stages.weights import Fit
from promptopt.training.context import Summary, Trainee, TrainingContext, basis_of
from promptopt.training.encoder.sampling import EncoderExample, downsampled
from promptopt.training.encoder.thresholds import fit_thresholds, sweep
from promptopt.training.encoder.window_labels import categorised

if TYPE_CHECKING:
    from promptopt.stages.encoder.engine import Classifier

FEW_STEPS = 200


async def train(job: TrainingContext, trainee: Trainee[EncoderSpec]) -> Summary:
    """Under `--final`, the epoch and thresholds that dev chose are kept."""
    require_extra("train", "torch", "transformers", "accelerate")
    spec, kind, final = trainee.spec, trainee.kind, job.options.final
    if len({row.gold for row in trainee.train}) < 2 or not trainee.dev:
        raise InputError(f"{spec.name} needs train rows of at least two classes, and dev rows.")
    fit = EncoderFit(
        settings=spec.fitting,
        labels=sorted(kind.labels, key=lambda label: label != kind.nothing),
        epochs=spec.epochs,
        language=language_column(trainee.train, spec.language),
    )
    if final:
        fit = job.snapshot.spec.fitted[spec.name].read(EncoderFit, spec.name)
    examples, notes = await _examples(job, trainee, fit)
    scorer = job.scorer(trainee, trainee.dev)
    selector = Scorer(kind, trainee.dev, spec.best_by) if spec.best_by else scorer

    async def make(work: Path) -> Fit:
        from promptopt.training.encoder.fit import tune

        outputs = len(kind.labels) + bool(spec.categories)
        ending = (None, fit.epochs) if final else (partial(_score, spec, fit, selector), None)
        folder, epochs = await job.blocking(
            lambda: tune(job, spec, examples, outputs, work, *ending)
        )
        weights = {WEIGHTS: job.pipeline.weights.add(folder)}
        return Fit(weights=weights, final=final).holding(fit.model_copy(update={"epochs": epochs}))

    dev = (
        fit.epochs if final else ([(row.text, row.gold) for row in trainee.dev], selector.objective)
    )
    record = await job.once(
        spec.name, basis_of(spec.training, job.options.seed, examples, dev), make
    )
    fit = fit.model_copy(update={"epochs": record.read(EncoderFit, spec.name).epochs})
    job.keep(spec.name, record.holding(fit))
    chosen = "stopped" if final else "dev chose the checkpoint"
    notes.append(
        f"{spec.model} learnt from {len(examples):,} texts; {chosen} at epoch {fit.epochs:g}."
    )
    if (steps := math.ceil(len(examples) / spec.batch_size) * spec.epochs) < FEW_STEPS:
        notes.append(f"It had only {steps} steps to learn in, so more `epochs` may help.")
    if not final and kind.nothing is not None and spec.thresholds != "none":
        fit = await _with_thresholds(job, trainee, scorer, fit)
        job.keep(spec.name, record.holding(fit))
        notes.append(_threshold_note(fit))
    figures = fit.model_dump(include={"epochs", "threshold", "by_language"})
    return {"notes": notes, "examples": len(examples), **figures}


async def _examples(
    job: TrainingContext, trainee: Trainee[EncoderSpec], fit: EncoderFit
) -> tuple[list[EncoderExample], list[str]]:
    """A post is trained on whole, unless its windows get labels of their own."""
    spec, group, notes = trainee.spec, job.snapshot.spec.data.columns.group, []
    rows: Sequence[Row] = [*trainee.train, *trainee.dev, *trainee.extra]
    if not job.options.final:
        # A held-out row may have a duplicate in another group, or a near-duplicate.
        keys = near_duplicate_keys([row.text for row in trainee.train])
        keyed = list(zip(trainee.train, keys, strict=True))
        withheld = {key for row, key in keyed if is_held_out(row, spec.hold_out, group)}
        rows = [row for row, key in keyed if key not in withheld]
        if held_out := len(trainee.train) - len(rows):
            notes.append(f"{held_out:,} train rows are held out, for `optimize` to learn from.")
        rows = [*rows, *trainee.extra_for(rows)]
    rows = [row for row in rows if row.text.strip()]
    labelled = [(row, fit.labels.index(str(row.gold))) for row in rows]
    if spec.categories:
        labelled, more = await categorised(job, trainee, rows)
        notes += more
    examples = [
        EncoderExample(row.text, at, language_of(row, fit.language)) for row, at in labelled
    ]
    if spec.sampling == "downsample":
        examples = downsampled(examples, Random(job.options.seed))
    if len({example.target for example in examples}) < 2:
        raise InputError(f"{spec.name} has under two classes to learn from. Lower its `hold_out`.")
    return examples, notes


def _score(spec: EncoderSpec, fit: EncoderFit, scorer: Scorer, classifier: Classifier) -> float:
    """The score at the best threshold, since sampling and class weights move that threshold."""
    posts = [windows_of(spec, row) for row in scorer.rows]
    found = classifier.probabilities([text for post in posts for text in post])
    predictions = decide(spec, scorer.kind, fit, scorer.rows, posts, found)
    if scorer.kind.nothing is None or spec.thresholds == "none":
        return scorer.score(scorer.counts([prediction.value for prediction in predictions]))
    options = sweep(scorer, predictions)
    return float(options.scores()[options.best()])


async def _with_thresholds(
    job: TrainingContext, trainee: Trainee[EncoderSpec], scorer: Scorer, fit: EncoderFit
) -> EncoderFit:
    spec = trainee.spec
    job.on_status(f"fitting the thresholds of {spec.name}")
    predictions = await job.pipeline.stages[spec.name].predict(trainee.dev, job.context)
    column = fit.language if spec.thresholds == "by-language" else None
    shared, own = fit_thresholds(scorer, predictions, [language_of(r, column) for r in trainee.dev])
    return fit.model_copy(update={"threshold": shared, "by_language": own})


def _threshold_note(fit: EncoderFit) -> str:
    own = "".join(f"; {language} {at:.3g}" for language, at in fit.by_language.items())
    if fit.threshold == 0.5 and not own:
        return "No threshold beat 0.5 in cross-validation."
    return f"Thresholds that held up in cross-validation: {fit.threshold:.3g}{own}."
