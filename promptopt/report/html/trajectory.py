"""Versions and rejected candidates in the order of their verdicts, with the spending till then."""

from collections.abc import Iterator
from typing import Any

from promptopt.models import Usage
from promptopt.optimize.record import RunRecord, Trial
from promptopt.program.edits import Add, Replace
from promptopt.report.html.prompts import Prompts
from promptopt.report.html.record import TaskRecords

type Step = dict[str, Any]


def steps(record: TaskRecords, prompts: Prompts) -> list[Step]:
    """Only `optimize` counts its calls, so any other version stands where the last run ended."""
    found: list[Step] = []
    made = {(version.run, version.trial): at for at, version in enumerate(record.versions)}
    placed: set[int | None] = set()
    before = Usage()
    for at, version in enumerate(record.versions):
        if at not in placed:
            found.append({"version": at, **_spent(before)})
        for run in record.runs.values():
            if (run.first, run.first_hash) != (version.number, version.hash):
                continue
            for number, trial in _decided(run):
                placed.add(result := made.get((run.id, number)))
                spent = _spent(before + _until(trial))
                found.append({"version": result, **spent, **_candidate(record, prompts, trial)})
            before += _total(record, run)
    return found


def search(record: TaskRecords, shown: int) -> dict[str, Any]:
    """The candidates and spending that led to the version at this index, and nothing later."""
    number, trials, spent = record.versions[shown].number, list[Trial](), Usage()
    runs = [run for run in record.runs.values() if run.first <= number]
    for run in runs:
        decided = [trial for _, trial in _decided(run)]
        if all((trial.version or 0) <= number for trial in decided):
            spent += _total(record, run)
        else:
            kept = (n for n, trial in enumerate(decided, 1) if 0 < (trial.version or 0) <= number)
            decided = decided[: max(kept, default=0)]
            spent += _until(decided[-1]) if decided else Usage()
        trials += decided
    known = {None, *(run.id for run in runs)}
    return {
        "candidates": len(trials),
        "accepted": sum(trial.verdict == "accepted" for trial in trials),
        "complete": all(version.run in known for version in record.versions[: shown + 1]),
        **_spent(spent),
    }


def _spent(usage: Usage) -> Step:
    return {"calls": usage.calls, "cost": usage.cost}


def _until(trial: Trial) -> Usage:
    return Usage(trial.calls, cost=trial.cost)


def _total(record: TaskRecords, run: RunRecord) -> Usage:
    """As `optimize` printed it, test scores included. With no cache, up to the last verdict."""
    totals = [record.spending.get(run.id, Usage()), *map(_until, run.trials)]
    return max(totals, key=lambda usage: usage.calls)


def _decided(run: RunRecord) -> Iterator[tuple[int, Trial]]:
    """Verdicts that needed no call share a total, and then the versions keep their order."""
    decided = [(number, trial) for number, trial in enumerate(run.trials) if trial.verdict]
    yield from sorted(decided, key=lambda t: (t[1].calls, t[1].round, t[1].version or 0))


def _why(trial: Trial) -> str:
    """Runs of format 1 gave a loser's fixed rows without saying that they were too few."""
    too_few = trial.verdict == "rejected" and trial.why.startswith("on train it fixed")
    return f"it did not help enough: {trial.why}" if too_few else trial.why


def _candidate(record: TaskRecords, prompts: Prompts, trial: Trial) -> Step:
    """A refused candidate may hold held-out text, and the refusal may quote train."""
    refused = trial.verdict == "refused"
    worded = record.text and not refused
    edits = [edit for edit in trial.edits if isinstance(edit, Add | Replace)]
    return {
        **trial.model_dump(include={"proposer", "strategy", "verdict", "dev"}),
        "reason": trial.reason if worded or trial.proposer != "analyst" else None,
        "why": _why(trial) if record.text or not refused else "it failed a check",
        "edits": [prompts.wording(edit.item) for edit in edits if worded and not trial.version],
    }
