"""How a run ends: prune, fit a threshold, refit a route, and only then score test."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from promptopt.history.compare import blame
from promptopt.optimize.record import PRUNE, REFIT, THRESHOLD, Trial
from promptopt.optimize.state import RunState, ScoredVersion
from promptopt.optimize.threshold import better_threshold
from promptopt.program.edits import Remove
from promptopt.scoring.evaluation import Evaluation
from promptopt.session import limits_llm_rows, score_record
from promptopt.training.context import TrainingContext
from promptopt.training.options import TrainOptions
from promptopt.training.registry import FOLLOW_PROMPTS, train_stages

PRUNINGS = 6
"""Each may take a pass over dev."""


def room_to_prune(search: RunState) -> AbstractContextManager[None]:
    """Keeps one dev pass back from the rounds, once there is something to prune or refit."""
    run, models = search.run, search.context.models
    if not run.waiting:  # A round that is resumed keeps what it began with.
        needed = models.budget.capped and (
            _removals(search) or limits_llm_rows(search.current.pipeline)
        )
        run.to_prune = search.dev_pass() if needed else (0, 0)
    return models.holding_back(*run.to_prune)


def room_to_refit(search: RunState) -> AbstractContextManager[None]:
    return (
        search.keeping_a_dev_pass() if limits_llm_rows(search.current.pipeline) else nullcontext()
    )


async def prune(search: RunState) -> None:
    """Removes what proposers added and dev no longer misses. A person's items are left alone."""
    run = search.run
    tried = [t for t in run.trials if t.strategy == PRUNE and t.round == run.rounds and t.verdict]
    for _ in range(PRUNINGS - len(tried)):
        untried = (
            t for t in _removals(search) if not ((known := run.earlier(t)) and known.verdict)
        )
        if not (trial := next(untried, None)):
            return
        await search.attempt(trial)


async def fit_threshold(search: RunState) -> None:
    stage, current = search.stage, search.current
    if (at := better_threshold(current.dev, stage)) is None:
        return
    thresholds = current.pipeline.spec.model_dump(mode="json")["thresholds"]
    thresholds[stage.name] = {"model": stage.spec.model or search.context.model, "at": at}
    reason = f"Call a row positive from a probability of {at:g}, which held up in cross-validation"
    trial = Trial(
        proposer="miner",
        strategy=THRESHOLD,
        reason=reason,
        edits=[],
        settings={"thresholds": thresholds},
    )
    await search.attempt(trial)


async def refit(search: RunState) -> None:
    """Renews the fits that rest on the prompt's answers, such as a route's band."""
    current, session = search.current, search.session
    if not limits_llm_rows(current.pipeline):
        return
    search.status.doing = "refitting"
    context, options = (
        replace(search.context, optimizing=False),
        TrainOptions(seed=search.options.seed),
    )
    job = TrainingContext(current.pipeline.snapshot, session.dataset, context, options)
    with search.keeping_enough():
        summaries = await train_stages(job, types=FOLLOW_PROMPTS)
    if job.snapshot.hash == current.pipeline.snapshot.hash:
        return
    fitted = job.snapshot.spec.model_dump(mode="json", exclude_defaults=True)["fitted"]
    reason = f"Refit {', '.join(summaries)} to the prompt's answers"
    trial = search.run.add(
        Trial(
            proposer="trainer", strategy=REFIT, reason=reason, edits=[], settings={"fitted": fitted}
        )
    )
    if not trial.verdict and (candidate := search.check(trial)):
        with search.keeping_enough(candidate):
            dev = await session.evaluate(candidate, current.dev.rows, search.context)
        notes = (note for summary in summaries.values() for note in summary["notes"])
        await search.accept(trial, candidate, dev, " ".join(notes))


async def score_test(search: RunState) -> dict[str, Any]:
    search.status.doing = "scoring test"
    session, run, models = search.session, search.run, search.context.models
    ends = {standing.version.number: standing for standing in (search.first, search.current)}
    versions = [search.scored(standing) for standing in ends.values()]
    tests = [await _test(search, end) for end in ends.values() if session.dataset.has_test]
    if tests:
        records = (score_record(test, "test", search.context.model) for test in tests)
        versions = [v.scored(record) for v, record in zip(versions, records, strict=True)]
    session.history.record(versions)
    return {
        "task": session.task,
        "run": run.id,
        "first_version": search.first.version.number,
        "version": search.current.version.number,
        "objective": search.current.dev.scorer.objective,
        "model": search.context.model,
        "dev": _movement(search.first.usual, search.current.usual),
        "test": _movement(tests[0], tests[-1]) if tests else {"before": None, "after": None},
        "looks": {split: session.times_scored(split) for split in ("dev", "test")},
        "rounds": run.rounds,
        "candidates": dict(Counter(trial.verdict for trial in run.trials if trial.verdict)),
        "stopped": run.stopped,
        **models.report(),
        "run_usage": models.spent.as_dict(),
    }


def _removals(search: RunState) -> list[Trial]:
    """One for each version's additions, oldest first: later edits may have made them idle.

    The newest additions have just shown their worth. Fixed items do not stand in for retrieval.
    """
    newest = max((t.version or 0 for t in search.run.trials if not t.closes), default=0)
    history, stage = search.session.history, search.stage.name
    by_hand = (v for v in history.versions if v.proposer == "person" and v.gate != "restored")
    theirs = {key for version in by_hand for key in version.items}  # Even if reworded since.
    added: dict[int, list[str]] = {}
    for item in blame(history, search.current.version):
        ours = item["stage"] == stage and f"{stage}/{item['id']}" not in theirs
        prunable = (
            ours and item["section"] != "instruction" and not item.keys() & {"locked", "nearest"}
        )
        if prunable and item["version"] < newest:
            added.setdefault(item["version"], []).append(item["id"])
    return [
        Trial(
            proposer="miner",
            strategy=PRUNE,
            reason=f"Remove what v{version} added, which no longer earns its tokens",
            edits=[Remove(id=key) for key in ids],
        )
        for version, ids in sorted(added.items())
    ]


async def _test(search: RunState, standing: ScoredVersion) -> Evaluation:
    session, pipeline = search.session, standing.pipeline
    context = replace(search.context, optimizing=False)
    test = await session.evaluate(pipeline, session.rows("test", pipeline), context)
    session.record_scoring("test", pipeline.snapshot, search.context.model)
    search.run.keep_evaluation(f"{standing.version.name}-test", test)
    return test


def _movement(before: Evaluation, after: Evaluation) -> dict[str, Any]:
    summary = after.summary()
    return {
        "before": before.score,
        "after": after.score,
        "gain_interval": after.scorer.gain_interval(before.counts, after.counts),
        **{key: summary[key] for key in ("interval", "metrics", "rows", "failed")},
    }
