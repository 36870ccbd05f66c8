"""Fits a correction to the answers in hand, and keeps it if it holds up in cross-validation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import BudgetSpent
from promptopt.gate.chance import beats_chance
from promptopt.gate.evidence import FIRST_LOOK, Comparison
from promptopt.gate.race import dev_veto, required_z
from promptopt.kinds.base import Kind, Prediction
from promptopt.kinds.correction import Option, SupportsCorrection
from promptopt.optimize.record import CORRECTION, Trial
from promptopt.optimize.state import RunState
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.grid_search import smoothed
from promptopt.scoring.scorer import Scorer
from promptopt.session import limits_llm_rows
from promptopt.stages.base import Asked
from promptopt.stages.prompt.correction import BIAS, Correction, options_for
from promptopt.stages.train_pool import FOLDS

MOST_TRAIN_ROWS = 1000
"""Enough for a few dozen weights."""
THRESHOLDS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7)
REGULARISATION = 1.0
"""The L2 penalty, on features of unit variance."""


@dataclass(frozen=True)
class Answered:
    """A row as the prompt stage saw it, with its gold, the model's answer and the alternatives."""

    row: Row
    said: Prediction
    options: Sequence[Option]
    current: Prediction
    """After the correction or threshold that the current version has, if any."""
    in_dev: bool


async def correct(state: RunState) -> None:
    """Runs once for each prompt. With no budget left, it fits to the rows already answered."""
    run, stage = state.run, state.stage
    step = f"{CORRECTION} {stage.wording}"
    if step in run.steps or not _is_correctable(state):
        return
    state.status.doing = "fitting a correction"
    dev, order = state.evidence.dev, state.current.answers.order
    fitter = Fitter(
        stage.kind, state.session.spec.objective, stage.spec.model or state.context.model
    )
    answered = await _answered(state, dev)
    complete = False
    with suppress(BudgetSpent), state.reserves.for_test():
        gain = fitter.cross_validated(answered).gain() if answered else None
        if state.is_small or not gain or gain.value + gain.error > 0:
            for some in batched(order[len(dev) :][:MOST_TRAIN_ROWS], FIRST_LOOK, strict=False):
                state.status.doing = f"fitting a correction: {len(answered):,} rows"
                answered += await _answered(state, some)
        complete = True
    if answered and beats_chance(fitter.evaluation(answered, [each.said for each in answered])):
        with suppress(BudgetSpent):
            await _offer(state, fitter, answered)
    run.steps += [step] * complete
    run.save()


def _is_correctable(state: RunState) -> bool:
    """A filter is not scored by its own labels, and a route is fitted to uncorrected answers."""
    stage, pipeline = state.stage, state.current.pipeline
    if stage.spec.asks or limits_llm_rows(pipeline) or state.current.dev.score >= 1:
        return False
    folds = set(map(stage.train_pool.fold, stage.train_pool.rows))
    return isinstance(stage.kind, SupportsCorrection) and len(folds) == FOLDS


async def _answered(state: RunState, indices: Sequence[int]) -> list[Answered]:
    """The rows that reach the stage, which may be windows of the evidence, or only some of it."""
    pipeline, stage, in_dev = state.current.pipeline, state.stage, indices[0] in state.evidence.dev
    assert isinstance(stage.kind, SupportsCorrection)
    whole = [state.evidence.rows[at] for at in indices]
    asked: list[Asked] = []
    context = replace(state.context, on_train=not in_dev)
    await pipeline.predict(whole, replace(context, on_rows=asked.append))
    gold = {
        (row.where, row.text): row.gold
        for name, _, rows in pipeline.spec.pipeline.rows_by_stage(pipeline.kind, whole)
        for row in rows
        if name == stage.name
    }
    reached = (row for own, rows in asked if own is stage for row in rows)
    rows = [replace(r, gold=gold[r.where, r.text]) for r in reached if (r.where, r.text) in gold]
    said, current = await stage.answers(rows, context), await stage.predict(rows, context)
    options = options_for(stage.kind, stage.train_pool, rows, said, on_train=not in_dev)
    return [Answered(*each, in_dev) for each in zip(rows, said, options, current, strict=True)]


async def _offer(state: RunState, fitter: Fitter, answered: Sequence[Answered]) -> None:
    corrections = state.current.pipeline.spec.model_dump(mode="json")["corrections"]
    corrections[state.stage.name] = fitter.fit(answered).model_dump(exclude_defaults=True)
    proposal = Trial(
        proposer="miner",
        strategy=CORRECTION,
        reason="Correct the model's answers by what train's gold suggests",
        edits=[],
        settings={"corrections": corrections},
    )
    trial = state.run.add(proposal, state.current.version)
    if trial.verdict or not (candidate := state.check(trial)):
        return
    comparison = fitter.cross_validated(answered)
    gain = comparison.gain()
    trial.measured(gain)
    dev = await state.answers(candidate).ask(state.evidence.dev)
    # The fit has seen dev, so only the cross-validated dev score is a fair one. Neither may fall.
    in_dev = [at for at, each in enumerate(answered) if each.in_dev]
    veto = dev_veto(Comparison(state.current.dev, dev))
    if in_dev and (veto := veto or dev_veto(comparison.among(in_dev))):
        state.decide(trial, "rejected", f"{veto}; cross-validated, it gained {gain}")
    elif gain.value <= required_z(1, state.options.confidence) * gain.error:
        state.decide(trial, "rejected", f"it showed no gain in cross-validation: {gain}")
    else:
        await state.accept(trial, candidate, f"cross-validated, it gained {gain}")


class Fitter:
    """Fits the weights and the threshold of a correction."""

    def __init__(self, kind: Kind, objective: str | None, model: str) -> None:
        assert isinstance(kind, SupportsCorrection)
        self._kind, self._objective, self._model = kind, objective, model

    def evaluation(self, rows: Sequence[Answered], said: Sequence[Prediction]) -> Evaluation:
        return Evaluation(Scorer(self._kind, [each.row for each in rows], self._objective), said)

    def cross_validated(self, rows: Sequence[Answered]) -> Comparison:
        """The current predictions, beside those of corrections that were fitted on other rows."""
        folds = [int(digest(each.row.text), 16) % FOLDS for each in rows]
        fits = {
            fold: self.fit([row for row, own in zip(rows, folds, strict=True) if own != fold])
            for fold in set(folds)
        }
        corrected = [
            self._corrected(row, fits[fold].chances(row.options), fits[fold].threshold)
            for row, fold in zip(rows, folds, strict=True)
        ]
        before = self.evaluation(rows, [row.current for row in rows])
        return Comparison(before, self.evaluation(rows, corrected))

    def fit(self, rows: Sequence[Answered]) -> Correction:
        with_probabilities = all(row.said.probabilities for row in rows if row.options)
        fit = Correction(
            model=self._model,
            threshold=0.5,
            probabilities=with_probabilities,
            weights=self._weights(rows, without=() if with_probabilities else ("log_odds",)),
        )
        return fit.model_copy(update={"threshold": self._threshold(fit, rows)}) if rows else fit

    def _weights(self, rows: Sequence[Answered], without: Sequence[str]) -> dict[str, float]:
        from sklearn.linear_model import LogisticRegression

        options = [(each.row, option) for each in rows for option in each.options]
        right = [self._kind.is_right(row, option.part) for row, option in options]
        if len(set(right)) < 2:
            return {}
        names = sorted({name for _, option in options for name in option.features} - {*without})
        values = np.array([[o.features.get(name, 0) for name in names] for _, o in options])
        mean, scale = values.mean(axis=0), np.maximum(values.std(axis=0), 1e-3)
        model = LogisticRegression(alpha=REGULARISATION, max_iter=500)
        weights = model.fit((values - mean) / scale, right).coef_[0] / scale
        found = dict(zip(names, weights, strict=True)) | {
            BIAS: model.intercept_[0] - weights @ mean
        }
        return {name: round(float(weight), 3) for name, weight in found.items()}

    def _threshold(self, fit: Correction, rows: Sequence[Answered]) -> float:
        """The one that scores best. Of those that tie, the nearest to a half."""
        chances = [(row, fit.chances(row.options)) for row in rows]
        scores = [
            self.evaluation(rows, [self._corrected(*each, at) for each in chances]).score
            for at in THRESHOLDS
        ]
        worth = dict(zip(THRESHOLDS, smoothed(np.array(scores)), strict=True))
        return max(THRESHOLDS, key=lambda at: (worth[at], -abs(at - 0.5)))

    def _corrected(self, row: Answered, chances: dict[object, float], at: float) -> Prediction:
        return self._kind.corrected(row.said, chances, at) if chances else row.said
