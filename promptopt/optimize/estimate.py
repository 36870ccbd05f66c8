"""The least and the most that a run would use, worked out with no call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Never

from promptopt.data.rows import Row
from promptopt.errors import CheckFailed, InputError
from promptopt.gate.checks import size_fault
from promptopt.gate.evidence import FIRST_LOOK
from promptopt.gate.race import planned_rows
from promptopt.kinds.base import Prediction
from promptopt.models import Usage
from promptopt.optimize.error_report import ErrorReport, sample_for_errors
from promptopt.optimize.options import RunOptions
from promptopt.optimize.proposers import guideline
from promptopt.optimize.proposers.analyst.suggestions import PROPOSALS
from promptopt.optimize.proposers.analyst.tools import DRAFT_ROWS, DRAFTS
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.proposers.lineup import Lineup
from promptopt.optimize.record import Notebook
from promptopt.optimize.reserves import Costs, scaled
from promptopt.program.edits import Edit, apply
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer
from promptopt.session import Session, evidence_of
from promptopt.stages.base import PredictContext
from promptopt.task.pipeline import Pipeline

ADDITIONS = 4
"""The most candidates in the second race."""


def least(pipeline: Pipeline, dev: Sequence[Row], context: PredictContext, costs: Costs) -> Usage:
    """The usage of scoring dev, sizing and racing one candidate, and scoring test."""
    beyond_dev = max(0, FIRST_LOOK - len(dev))  # Both prompts are asked these train rows.
    candidate = costs.of_rows(pipeline, dev, times=1 + (1 + 2 * beyond_dev) / len(dev))
    return pipeline.estimate(dev, context) + candidate + costs.reserve(pipeline)


async def most(
    session: Session, options: RunOptions, lineup: Lineup, context: PredictContext, costs: Costs
) -> Usage:
    """The usage if the costliest examples win, all rounds run, and each race takes every row."""
    current = session.pipeline(session.working)
    stage, evidence = current.prompt(options.stage), evidence_of(session, current)
    rows, dev = len(evidence.order), len(evidence.dev)

    def build(edits: Sequence[Edit]) -> Pipeline | None:
        try:
            edited = session.pipeline(
                current.snapshot.with_program(apply(stage.prompt.program, *edits))
            )
        except CheckFailed, InputError:
            return None
        return None if size_fault(edited, current, stage.name) else edited

    async def fits(edits: Sequence[Edit]) -> bool:
        return build(edits) is not None

    async def unavailable(*_: object) -> Never:
        raise InputError("A dry run asks no model.")

    view = ProposerContext(stage, session.checks, [], Notebook(), unavailable, unavailable, fits)
    trials = [trial for proposer in lineup.examples for trial in await proposer.propose(view)]
    candidates = [candidate for trial in trials if (candidate := build(trial.edits))]
    dearest = max([current, *candidates], key=costs.effort)

    def race_of(count: int) -> int:
        return count and 2 * rows + planned_rows(count, dev)

    asked = race_of(len(candidates)) + race_of(ADDITIONS * bool(lineup.additions))
    usage = current.estimate(evidence.rows[:dev], context) + costs.reserve(dearest)
    if analyst := lineup.analyst:
        pool, size = session.error_pool(stage), options.train_rows
        dry = replace(context, dry_run=True)
        sample = await sample_for_errors(current, stage, pool, dry, size, options.seed)
        all_wrong = Evaluation(Scorer(stage.kind, sample), [Prediction(None)] * len(sample))
        usage += scaled(analyst.estimate(ErrorReport(stage, all_wrong, 0)), options.rounds)
        usage += analyst.model.estimate([guideline.request(stage)[0]], cached=False)
        asked += options.rounds * (len(sample) + DRAFTS * DRAFT_ROWS + PROPOSALS * rows)
    return usage + scaled(costs.per_1000(dearest), asked / 1000)
