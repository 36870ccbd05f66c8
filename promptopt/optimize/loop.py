"""The loop: evaluate on train, propose, check, screen, compare on dev, commit."""

from contextlib import suppress
from typing import Any

from promptopt.errors import BudgetSpent
from promptopt.optimize import closing, on_train
from promptopt.optimize.search import Search


async def loop(search: Search) -> dict[str, Any]:
    """Every step is saved as it ends, so a run that is killed goes on from where it was."""
    run = search.run
    try:
        await play_opening(search)
        while not search.is_over():
            with closing.room_to_prune(search):
                await play_round(search)
    except BudgetSpent:
        run.stopped = "budget"
    run.save()
    if not run.closed:
        for step in (closing.prune, closing.fit_threshold):
            with suppress(BudgetSpent), closing.room_to_refit(search):
                await step(search)
        with suppress(BudgetSpent):
            await closing.refit(search)
        run.closed = True
        run.save()
    return await closing.score_test(search)


async def play_opening(search: Search) -> None:
    if search.run.rounds or search.options.only == "analyst" or search.dead_end():
        return
    if trial := search.miner.opening(search.stage):
        await search.attempt(trial)


async def play_round(search: Search) -> None:
    run = search.run
    if not run.waiting:
        search.status.begin_round(run.rounds + 1)
        report = await on_train.evaluate(search, run.rounds + 1)
        mined = on_train.ask_miner(search, report)
        run.begin_round(mined + await on_train.ask_analyst(search, report, mined))

    with suppress(BudgetSpent), search.keeping_a_dev_pass():
        for trial in run.waiting:
            if trial.screened is None and (candidate := search.check(trial)):
                await on_train.screen(search, trial, candidate)

    # Each is built anew on the latest version, so edits that win apart must also win together.
    while best := run.most_promising():
        if candidate := search.check(best):
            await search.gate(best, candidate)
