"""The loop: race the large changes, then the analyst's, then correct the answers and score test."""

from collections.abc import Sequence
from contextlib import suppress

from promptopt.errors import BudgetSpent
from promptopt.optimize import finish
from promptopt.optimize.correction import correct
from promptopt.optimize.proposer_context import proposer_context
from promptopt.optimize.proposers.base import Proposer
from promptopt.optimize.proposers.lineup import Lineup
from promptopt.optimize.record import Trial
from promptopt.optimize.state import RunState
from promptopt.results import OptimizeResult


async def loop(state: RunState, lineup: Lineup) -> OptimizeResult:
    """Every step is saved as it ends, so a run that is killed goes on from where it was."""
    run = state.run
    if not run.closed:
        with state.reserves.for_refit():
            try:
                await search(state, lineup)
            except BudgetSpent:
                run.stopped = "budget"
            if lineup.corrects:
                await correct(state)
        with suppress(BudgetSpent):
            await finish.refit(state)
        run.closed = True
        run.save()
    return await finish.score_test(state)


async def search(state: RunState, lineup: Lineup) -> None:
    run = state.run
    await try_once(state, lineup.examples)
    resumed_later = any(proposer.name in run.steps for proposer in lineup.additions)
    if lineup.corrects and lineup.corrects_early and not resumed_later:
        await correct(state)
    await try_once(state, lineup.additions)

    while not (stopped := state.reason_to_stop(has_analyst=lineup.analyst is not None)):
        if not run.waiting and lineup.analyst:
            state.status.begin_round(run.rounds + 1)
            await propose(state, [lineup.analyst], new_round=True)
        await state.race()
    run.stopped = stopped


async def try_once(state: RunState, proposers: Sequence[Proposer]) -> None:
    """Races these proposers' candidates against each other, unless this run has done so."""
    new = [proposer for proposer in proposers if proposer.name not in state.run.steps]
    if new and not state.dead_end():
        await propose(state, new, new_round=False)
    await state.race()


async def propose(state: RunState, proposers: Sequence[Proposer], *, new_round: bool) -> None:
    """Records the new trials. The run changes only once all are in, so that it can resume."""
    run, context, trials = state.run, proposer_context(state), list[Trial]()
    state.reserves.require_race()
    with state.reserves.for_test():
        for proposer in proposers:
            state.status.doing = f"asking for candidates: {proposer.name}"
            trials += await proposer.propose(context)
    trials = state.affordable(trials)
    run.notebook = context.notebook
    run.rounds += new_round
    run.steps += [proposer.name for proposer in proposers if not new_round]
    for trial in trials:
        run.add(trial, state.current.version)
    run.save()
