"""Builds the view of a run that proposers get."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from promptopt.data.rows import Row
from promptopt.errors import BudgetSpent, CheckFailed, InputError
from promptopt.gate.evidence import Gain
from promptopt.optimize.error_report import ErrorReport, error_report, study_sample
from promptopt.optimize.proposers.analyst.tools import DRAFT_ROWS
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Notebook, Trial
from promptopt.optimize.state import RunState
from promptopt.program.edits import Add, Edit, Replace
from promptopt.program.render import as_json
from promptopt.session import limits_llm_rows
from promptopt.stages.prompt.stage import TOO_LONG

STUDIED_FOLDS, FEWEST_STUDIED = 2, 48


def proposer_context(state: RunState) -> ProposerContext:
    notebook = state.run.notebook.model_copy(deep=True)
    return ProposerContext(
        state.stage,
        state.session.checks,
        _showable(state),
        notebook,
        partial(_errors, state),
        partial(_try_draft, state, notebook),
        partial(_fits, state),
    )


def _showable(state: RunState) -> list[Trial]:
    """Showing a proposer its own lucky guess at held-out text would confirm the guess."""
    matches = state.session.checks.matches
    return [
        trial.model_copy(update={"reason": ""}) if matches(trial.reason) else trial
        for trial in state.run.trials
        if trial.verdict
        and not any(matches(e.item.text or "") for e in trial.edits if isinstance(e, Add | Replace))
    ]


async def _errors(state: RunState) -> ErrorReport:
    run, options, stage = state.run, state.options, state.stage
    pipeline, round = state.current.pipeline, run.rounds + 1
    rows = await study_sample(
        pipeline,
        stage,
        _studied(state),
        state.context,
        options.train_rows,
        options.seed,
        run.rounds,
    )
    seed, objective = options.seed * 1000 + round, state.session.spec.objective
    report = await error_report(stage, rows, state.context, seed, objective)
    run.keep_evaluation(f"rounds/{round:02}/train", report.evaluation)
    run.keep(f"rounds/{round:02}/report.json", as_json(report.as_dict()))
    return report


def _studied(state: RunState) -> Sequence[Row]:
    """Errors are sought in part of train, so that the rest can judge what is made of them.

    A route leaves few rows to its arbiter, and its first stage has learnt from the others.
    """
    stage, rows = state.stage, state.session.error_pool(state.stage)
    part = [row for row in stage.unseen(rows) if (stage.train_pool.fold(row) or 0) < STUDIED_FOLDS]
    return rows if len(part) < FEWEST_STUDIED or limits_llm_rows(state.current.pipeline) else part


async def _try_draft(state: RunState, notebook: Notebook, edits: Sequence[Edit]) -> Gain:
    draft = state.answers(state.session.pipeline(state.edited(edits)), notebook.read)
    current, dev = state.current.answers, state.evidence.dev
    if not (rows := [at for at in draft.shared_with(current) if at not in dev][:DRAFT_ROWS]):
        raise InputError("you have read every training text, so none is left to try a draft on")
    with state.keeping_a_dev_pass():
        return (await draft.compare(current, rows)).gain()


async def _fits(state: RunState, edits: Sequence[Edit]) -> bool:
    try:
        candidate = state.build(edits)
        state.require_dev_pass(candidate)
    except CheckFailed, InputError, BudgetSpent:
        return False
    # Only the model knows its context. Twice the longest row leaves room for longer new ones.
    stage = candidate.prompt(state.stage.name)
    longest = max(stage.train_pool.rows, key=lambda row: len(row.text))
    probe = replace(longest, text=f"{longest.text} {longest.text}", given_tokens=None)
    [answer] = await stage.answers([probe], state.context)
    return answer.error != TOO_LONG
