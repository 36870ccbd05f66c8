"""The steps of a round that see train alone: the error report, proposals and their screening."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from promptopt.data.rows import Row
from promptopt.data.text import digest, words
from promptopt.errors import BudgetSpent
from promptopt.gate import screen as screening
from promptopt.gate.contamination import content_words
from promptopt.optimize.error_report import Case, ErrorReport, case_of, error_report, study_sample
from promptopt.optimize.proposers import analyst
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial
from promptopt.optimize.state import RunState
from promptopt.program.edits import Add, Edit, Replace
from promptopt.program.render import as_json
from promptopt.task.pipeline import Pipeline

log = logging.getLogger(__name__)

MINED_A_ROUND = 3


async def evaluate(search: RunState, round: int) -> ErrorReport:
    if search.report and search.report[0] == round and search.report[1].stage is search.stage:
        return search.report[1]
    options = search.options
    search.status.doing = "scoring train"
    seed, objective = options.seed * 1000 + round, search.session.spec.objective
    with search.keeping_enough():
        pipeline, size = search.current.pipeline, options.train_rows
        rows = await study_sample(
            pipeline, search.stage, search.pool, search.context, size, options.seed, round - 1
        )
        report = await error_report(search.stage, rows, search.context, seed, objective)
    search.run.keep_evaluation(f"rounds/{round:02}/train", report.evaluation)
    search.run.keep(f"rounds/{round:02}/report.json", as_json(report.as_dict()))
    search.report = round, report
    return report


def ask_miner(search: RunState, report: ErrorReport) -> list[Trial]:
    """The strategies that have paid best for their cost."""
    if search.options.only == "analyst":
        return []
    fresh = [trial for trial in search.miner.propose(report) if not search.run.earlier(trial)]
    return sorted(fresh, key=search.run.payoff, reverse=True)[:MINED_A_ROUND]


async def ask_analyst(search: RunState, report: ErrorReport, mined: Sequence[Trial]) -> list[Trial]:
    if search.options.only == "miner" or not report.cases:
        return []

    async def draft(edits: Sequence[Edit], rows: Sequence[Row]) -> list[Case]:
        stage = search.session.pipeline(search.edited(edits)).prompt(report.stage.name)
        rows = stage.unseen(rows)
        predictions = await stage.predict(rows, replace(search.context, on_train=True))
        return [case_of(stage.kind, *pair) for pair in zip(rows, predictions, strict=True)]

    search.status.doing = "asking the analyst"
    mined, earlier = _showable(search, mined), _showable(search, search.run.trials)
    desk = ProposerContext(
        report, search.miner.terms, mined, [t for t in earlier if t.verdict], draft
    )
    model = search.context.models.get(search.run.basis["analyst"])
    try:
        # Proposals are worth nothing unless one of them can still be judged.
        with search.keeping_enough(), search.keeping_a_dev_pass():
            return await analyst.propose(model, desk, search.options.analyst_mode)
    except BudgetSpent:
        if search.options.only == "analyst":
            raise
        log.info("The cap has no room for the analyst, so the miner goes on alone.")
        return []


async def screen(search: RunState, trial: Trial, candidate: Pipeline) -> None:
    """Tries a candidate on a few of the errors that it aims at, and of the rows it might break."""
    report = await evaluate(search, search.run.rounds)
    search.status.doing = f"trying {trial.proposer}, {trial.strategy}, on train"
    stage, rows = candidate.prompt(report.stage.name), report.evaluation.rows
    keys = [digest(row.text) for row in rows]
    mentioned = {word for text in _texts(trial.edits) for word in content_words(words(text))}
    with search.keeping_enough():
        result = await screening.screen(
            report.evaluation,
            _weights(report, search.strata),
            lambda some: stage.predict(some, replace(search.context, on_train=True)),
            targets=[index for index, key in enumerate(keys) if key in trial.targets],
            at_risk=[i for i, row in enumerate(rows) if mentioned.intersection(words(row.text))],
            skip=[index for index, row in enumerate(rows) if stage.shows(row)],
            seed=report.seed,
        )
    search.run.keep_predictions(f"{search.run.folder_of(trial)}/train", rows, result.predictions)
    trial.screened, trial.train_rows = result.gain, len(result.predictions)
    trial.fixed, trial.broken = [keys[i] for i in result.fixed], [keys[i] for i in result.broken]
    if result.passed:
        search.run.save()
    else:
        search.decide(trial, "rejected", result.reason)


def _showable(search: RunState, trials: Sequence[Trial]) -> list[Trial]:
    """Showing a proposer its own lucky guess at held-out text would confirm the guess."""
    matches = search.session.checks.matches
    return [
        trial.model_copy(update={"reason": ""}) if matches(trial.reason) else trial
        for trial in trials
        if not any(map(matches, _texts(trial.edits)))
    ]


def _texts(edits: Sequence[Edit]) -> list[str]:
    return [edit.item.text or "" for edit in edits if isinstance(edit, Add | Replace)]


def _weights(report: ErrorReport, whole: Counter[str]) -> list[float]:
    """What each sampled row counts for, once the sample's balance of labels is undone."""
    stage, sample = report.stage, report.evaluation.rows
    strata = [stage.kind.stratum(row.gold or ()) for row in sample]
    sampled = Counter(strata)
    return [whole[name] / whole.total() * len(sample) / sampled[name] for name in strata]
