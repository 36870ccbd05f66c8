"""Versions and rejected candidates in the order of their verdicts, with the spending till then."""

from collections.abc import Iterator
from typing import Any

from promptopt.optimize.record import RunRecord, Trial
from promptopt.program.edits import Add, Replace
from promptopt.report.html.prompts import Prompts
from promptopt.report.html.record import Record

type Step = dict[str, Any]


def steps(record: Record, prompts: Prompts) -> list[Step]:
    """Only `optimize` counts its calls, so any other version stands where the last run ended."""
    found: list[Step] = []
    made = {(version.run, version.trial): at for at, version in enumerate(record.versions)}
    placed: set[int | None] = set()
    for at, version in enumerate(record.versions):
        if at not in placed:
            found.append({"version": at, **_spent(found)})
        for run in record.runs.values():
            if (run.first, run.first_hash) != (version.number, version.hash):
                continue
            before = _spent(found)
            for number, trial in _decided(run):
                placed.add(result := made.get((run.id, number)))
                cost = None if None in (before["cost"], trial.cost) else before["cost"] + trial.cost
                spent = {"calls": before["calls"] + trial.calls, "cost": cost}
                found.append({"version": result, **spent, **_candidate(record, prompts, trial)})
    return found


def search(record: Record, shown: int) -> dict[str, Any]:
    """The candidates that were judged in the runs which began by the version at this index."""
    versions = record.versions[: shown + 1]
    made = {version.run for version in versions} - {None}
    runs = [run for run in record.runs.values() if run.first <= versions[-1].number]
    trials = [trial for run in runs for trial in run.trials if trial.verdict]
    return {
        "candidates": len(trials),
        "accepted": sum(0 < (trial.version or 0) <= versions[-1].number for trial in trials),
        "complete": made <= {run.id for run in runs},
    }


def _spent(earlier: list[Step]) -> Step:
    return {key: earlier[-1][key] if earlier else 0 for key in ("calls", "cost")}


def _decided(run: RunRecord) -> Iterator[tuple[int, Trial]]:
    """Verdicts that needed no call share a total, and then the versions keep their order."""
    decided = [(number, trial) for number, trial in enumerate(run.trials) if trial.verdict]
    yield from sorted(decided, key=lambda t: (t[1].calls, t[1].round, t[1].version or 0))


def _candidate(record: Record, prompts: Prompts, trial: Trial) -> Step:
    """A refused candidate may hold held-out text, and the refusal may quote train."""
    refused = trial.verdict == "refused"
    worded = record.text and not refused
    edits = [edit for edit in trial.edits if isinstance(edit, Add | Replace)]
    return {
        **trial.model_dump(include={"proposer", "strategy", "verdict", "dev"}),
        "reason": trial.reason if worded or trial.proposer != "analyst" else None,
        "why": trial.why if record.text or not refused else "it failed a check",
        "edits": [prompts.wording(edit.item) for edit in edits if worded and not trial.version],
    }
