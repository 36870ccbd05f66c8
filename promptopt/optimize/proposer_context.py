"""Builds the view of a run that proposers get."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from promptopt.data.rows import Row
from promptopt.errors import BudgetSpent, CheckFailed, InputError
from promptopt.gate.evidence import Gain
from promptopt.optimize.error_report import ErrorReport, error_report, sample_for_errors
from promptopt.optimize.proposers.analyst.tools import DRAFT_ROWS
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Notebook, Trial
from promptopt.optimize.state import RunState
from promptopt.program.edits import Add, Edit, Move, Replace
from promptopt.program.render import as_json
from promptopt.session import limits_llm_rows
from promptopt.stages.prompt.stage import TOO_LONG

ERROR_FOLDS, FEWEST_ERROR_ROWS = 2, 48
"""Errors are sought in this many of train's folds, if they hold that many rows."""


def proposer_context(state: RunState) -> ProposerContext:
    """Its notebook is a copy, which the run takes back only when a proposer has finished."""
    notebook = state.run.notebook.model_copy(deep=True)
    return ProposerContext(
        stage=state.stage,
        checks=state.session.checks,
        earlier=_trials_to_show(state),
        notebook=notebook,
        errors=partial(_report_errors, state),
        try_draft=partial(_try_draft, state, notebook),
        fits=partial(_fits, state),
    )


def _trials_to_show(state: RunState) -> list[Trial]:
    """Showing a proposer its own lucky guess at held-out text would confirm the guess."""
    is_held_out = state.session.checks.holds_held_out
    decided = (trial for trial in state.run.trials if trial.verdict)
    return [trial for trial in decided if not any(map(is_held_out, _wording(trial)))]


def _wording(trial: Trial) -> Iterator[str]:
    for edit in trial.edits:
        if isinstance(edit, Add | Replace) and edit.item.text:
            yield edit.item.text
        if isinstance(edit, Add | Move):
            yield edit.group


async def _report_errors(state: RunState) -> ErrorReport:
    """Labels the coming round's sample of train, and keeps the report in the run's folder."""
    run, stage, context = state.run, state.stage, state.context
    size, seed, round = state.options.train_rows, state.options.seed, run.rounds + 1
    pipeline, pool = state.current.pipeline, _rows_to_sample(state)
    sample = await sample_for_errors(pipeline, stage, pool, context, size, seed, turn=run.rounds)
    objective = state.session.spec.objective
    report = await error_report(stage, sample, context, seed * 1000 + round, objective)
    run.keep_evaluation(f"rounds/{round:02}/train", report.evaluation)
    run.keep(f"rounds/{round:02}/report.json", as_json(report.as_dict()))
    return report


def _rows_to_sample(state: RunState) -> Sequence[Row]:
    """Errors are sought in part of train, so that the rest can judge the edits they lead to."""
    stage, rows = state.stage, state.session.error_pool(state.stage)
    if limits_llm_rows(state.current.pipeline):
        return rows  # Few train rows reach a route's arbiter, so none can be spared.
    part = [row for row in stage.unseen(rows) if (stage.train_pool.fold(row) or 0) < ERROR_FOLDS]
    return part if len(part) >= FEWEST_ERROR_ROWS else rows


async def _try_draft(state: RunState, notebook: Notebook, edits: Sequence[Edit]) -> Gain:
    draft = state.answers(state.session.pipeline(state.edited(edits)), notebook.read)
    current, dev = state.current.answers, state.evidence.dev
    if not (rows := [at for at in draft.shared_with(current) if at not in dev][:DRAFT_ROWS]):
        raise InputError("you have read every training text, so none is left to try a draft on")
    with state.reserves.for_dev():
        return (await draft.compare(current, rows)).gain()


async def _fits(state: RunState, edits: Sequence[Edit]) -> bool:
    try:
        candidate = state.build(edits)
        state.reserves.require_race(candidate)
    except CheckFailed, InputError, BudgetSpent:
        return False
    # Only the model knows its context. Twice the longest row leaves room for longer new ones.
    stage = candidate.prompt(state.stage.name)
    longest = max(stage.train_pool.rows, key=lambda row: len(row.text))
    probe = replace(longest, text=f"{longest.text} {longest.text}", given_tokens=None)
    [answer] = await stage.answers([probe], state.context)
    return answer.error != TOO_LONG
