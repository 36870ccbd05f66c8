"""The loop: evaluate on train, propose, check, screen, compare on dev, commit."""

from contextlib import suppress
from typing import Any

from promptopt.errors import BudgetSpent
from promptopt.optimize import finish, round
from promptopt.optimize.state import RunState


async def loop(search: RunState) -> dict[str, Any]:
    """Every step is saved as it ends, so a run that is killed goes on from where it was."""
    run = search.run
    try:
        await play_opening(search)
        while not search.is_over():
            with finish.room_to_prune(search):
                await play_round(search)
    except BudgetSpent:
        run.stopped = "budget"
    run.save()
    if not run.closed:
        for step in (finish.prune, finish.fit_threshold):
            with suppress(BudgetSpent), finish.room_to_refit(search):
                await step(search)
        with suppress(BudgetSpent):
            await finish.refit(search)
        run.closed = True
        run.save()
    return await finish.score_test(search)


async def play_opening(search: RunState) -> None:
    if search.run.rounds or search.options.only == "analyst" or search.dead_end():
        return
    if trial := search.miner.opening(search.stage):
        await search.attempt(trial)


async def play_round(search: RunState) -> None:
    run = search.run
    if not run.waiting:
        search.status.begin_round(run.rounds + 1)
        report = await round.evaluate(search, run.rounds + 1)
        mined = round.ask_miner(search, report)
        run.begin_round(mined + await round.ask_analyst(search, report, mined))

    with suppress(BudgetSpent), search.keeping_a_dev_pass():
        for trial in run.waiting:
            if trial.screened is None and (candidate := search.check(trial)):
                await round.screen(search, trial, candidate)

    # Each is built anew on the latest version, so edits that win apart must also win together.
    while best := run.most_promising():
        if candidate := search.check(best):
            await search.gate(best, candidate)
