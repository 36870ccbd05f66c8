"""The loop: evaluate on train, propose, check, compare on dev, commit."""

from typing import Any

from promptopt.errors import BudgetSpent, CheckFailed, InputError
from promptopt.optimize.run import Trial
from promptopt.optimize.search import Search


async def loop(search: Search) -> dict[str, Any]:
    """Every step is saved as it ends, so a run that is killed goes on from where it was."""
    try:
        while not (stopped := search.reason_to_stop()):
            if not search.run.waiting:
                report = await search.evaluate_on_train()
                search.run.begin_round(search.ask_miner(report) + await search.ask_analyst(report))
            for number, trial in search.run.waiting:
                await attempt(search, number, trial)
    except BudgetSpent:
        stopped = "budget"
    return await search.finish(stopped)


async def attempt(search: Search, number: int, trial: Trial) -> None:
    """Edits apply to the newest version, so those that win in one round are tested together."""
    try:
        candidate = search.build(number, trial)
    except (CheckFailed, InputError) as fault:
        search.decide(trial, "refused", str(fault))
        return
    comparison = await search.compare_on_dev(number, trial, candidate)
    if comparison.won and comparison.evaluation:
        search.commit(number, trial, candidate, comparison.evaluation)
    search.decide(trial, "accepted" if comparison.won else "rejected", comparison.reason)
