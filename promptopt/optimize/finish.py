"""How a run ends: refit a route, and only then score test and say what that shows."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from promptopt.errors import BudgetSpent
from promptopt.gate.chance import best_constant
from promptopt.optimize.record import REFIT, Trial
from promptopt.optimize.scored_version import ScoredVersion
from promptopt.optimize.state import RunState
from promptopt.results import Constant, OptimizeResult, SplitChange, Tried
from promptopt.scoring.evaluation import Evaluation
from promptopt.session import limits_llm_rows, score_record
from promptopt.task.dataset import CROSS_VALIDATED
from promptopt.training.context import TrainingContext
from promptopt.training.options import TrainOptions
from promptopt.training.registry import FOLLOW_PROMPTS, train_stages

log = logging.getLogger(__name__)

POWER = (1.96 + 0.84) / 1.96
"""For 80% power, a true gain must be this many times the half-width of its 95% interval."""


async def refit(state: RunState) -> None:
    """Renews the fits that rest on the prompt's answers, such as a route's band."""
    current, session = state.current, state.session
    if not limits_llm_rows(current.pipeline):
        return
    state.status.doing = "refitting"
    context = replace(state.context, optimizing=False)
    options = TrainOptions(seed=state.options.seed)
    job = TrainingContext(current.pipeline.snapshot, session.dataset, context, options)
    with state.reserves.for_test():
        summaries = await train_stages(job, types=FOLLOW_PROMPTS)
    if job.snapshot.hash == current.pipeline.snapshot.hash:
        return
    fitted = job.snapshot.spec.model_dump(mode="json", exclude_defaults=True)["fitted"]
    reason = f"Refit {', '.join(summaries)} to the prompt's answers"
    proposal = Trial(
        proposer="trainer", strategy=REFIT, reason=reason, edits=[], settings={"fitted": fitted}
    )
    trial = state.run.add(proposal, current.version)
    if not trial.verdict and (candidate := state.check(trial)):
        notes = (note for summary in summaries.values() for note in summary["notes"])
        with state.reserves.for_test(candidate):
            await state.accept(trial, candidate, " ".join(notes))


async def score_test(state: RunState) -> OptimizeResult:
    state.status.doing = "scoring test"
    session, run, models = state.session, state.run, state.context.models
    ends = {scored.version.number: scored for scored in (state.first, state.current)}
    versions = [state.as_recorded(scored) for scored in ends.values()]
    tests = [await _test(state, end) for end in ends.values() if session.dataset.has_test]
    if tests:
        records = (score_record(test, "test", state.context.model) for test in tests)
        versions = [v.scored(record) for v, record in zip(versions, records, strict=True)]
    if crossed := await _cross_validated(state, [*ends.values()]):
        records = (score_record(each, CROSS_VALIDATED, state.context.model) for each in crossed)
        versions = [v.scored(record) for v, record in zip(versions, records, strict=True)]
    session.history.record(versions)
    test = _movement(tests[0], tests[-1]) if tests else SplitChange(before=None, after=None)
    return {
        "task": session.task,
        "run": run.id,
        "first_version": state.first.version.number,
        "version": state.current.version.number,
        "objective": state.current.dev.scorer.objective,
        "model": state.context.model,
        "dev": _movement(state.first.reported, state.current.reported),
        "test": test,
        "cv": _movement(crossed[0], crossed[-1]) if crossed else None,
        "gain_shown": bool(tests) and test["gain_interval"][0] > 0,
        "test_rows_needed": _rows_needed(test),
        "no_better_than": _no_better_than([state.current.reported, *crossed, *tests][-1]),
        "tried": [_tried(trial) for trial in run.trials if trial.verdict and trial.rows],
        "cost_per_1000": state.costs.per_1000(state.current.pipeline).cost,
        "looks": {split: session.times_scored(split) for split in ("dev", "test")},
        "rounds": run.rounds,
        "candidates": dict(Counter(trial.verdict for trial in run.trials if trial.verdict)),
        "stopped": run.stopped,
        **models.report(),
        "run_usage": models.spent.as_dict(),
    }


def _rows_needed(test: SplitChange) -> int | None:
    gain = (test["after"] or 0) - (test["before"] or 0)
    if gain <= 0 or test["gain_interval"][0] > 0:
        return None
    low, high = test["gain_interval"]
    return ceil(test["rows"] * (POWER * (high - low) / 2 / gain) ** 2 / 50) * 50


def _no_better_than(evaluation: Evaluation) -> Constant | None:
    constant = best_constant(evaluation)
    if evaluation.scorer.gain_interval(constant.counts, evaluation.counts)[0] > 0:
        return None
    answer = constant.predictions[0].value
    named = sorted(evaluation.scorer.kind.categories(answer)) if answer else ()
    return {"answer": ", ".join(named) or None, "score": constant.score}


def _tried(trial: Trial) -> Tried:
    return {
        "name": trial.strategy,
        "parent": trial.parent,
        "version": trial.version,
        "gain": trial.gain,
        "gain_interval": trial.gain_interval,
        "rows": trial.rows,
        "cost_per_1000": trial.cost_per_1000,
        "tokens_per_row": trial.tokens_per_row,
    }


async def _test(state: RunState, scored: ScoredVersion) -> Evaluation:
    session, pipeline = state.session, scored.pipeline
    context = replace(state.context, optimizing=False)
    test = await session.evaluate(pipeline, session.rows("test", pipeline), context)
    session.record_scoring("test", pipeline.snapshot, state.context.model)
    state.run.keep_evaluation(f"{scored.version.name}-test", test)
    return test


async def _cross_validated(state: RunState, ends: Sequence[ScoredVersion]) -> list[Evaluation]:
    """On the rows that neither version has as an example. The races have paid for most answers."""
    session = state.session
    if session.dataset.headline_split != CROSS_VALIDATED:
        return []
    context = replace(state.context, optimizing=False, on_train=True)
    dev, rows = session.rows("dev", ends[-1].pipeline), session.rows("train", ends[-1].pipeline)
    for end in ends:
        rows = end.pipeline.unseen(rows)
    try:
        return [await session.evaluate(end.pipeline, [*dev, *rows], context) for end in ends]
    except BudgetSpent:
        log.warning("The cap left no room to cross-validate. `eval --split cv` does that.")
        return []


def _movement(before: Evaluation, after: Evaluation) -> SplitChange:
    summary = after.summary()
    return {
        "before": before.score,
        "after": after.score,
        "gain_interval": after.scorer.gain_interval(before.counts, after.counts),
        "interval": summary["interval"],
        "metrics": summary["metrics"],
        "rows": summary["rows"],
        "failed": summary["failed"],
    }
