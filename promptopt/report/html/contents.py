"""Everything that the page shows, as JSON. What is not put here is not in the file."""

from datetime import UTC, datetime
from importlib.metadata import version as release_of
from typing import Any

from promptopt.history.compare import score_key
from promptopt.history.version import Version
from promptopt.report.html.cascade import cascades
from promptopt.report.html.prevalence import prevalence
from promptopt.report.html.prompts import Prompts
from promptopt.report.html.record import TaskRecords, listed
from promptopt.report.html.results import Results
from promptopt.report.html.sent import SentPrompts
from promptopt.report.html.trajectory import search, steps
from promptopt.session import Session
from promptopt.task.dataset import CROSS_VALIDATED
from promptopt.task.merges import Merges
from promptopt.task.snapshot import Snapshot

SPLITS = ("dev", CROSS_VALIDATED, "test")

_ORIGIN = {"hash", "created", "proposer", "gate", "analyst", "gain"}


def contents(session: Session, version: Version, *, text: bool, test_rows: bool) -> dict[str, Any]:
    """Versions refer to each other, and to the pools of items and errors, by index."""
    record = TaskRecords(session, text)
    shown, prompts = record.versions.index(version), Prompts(record)
    sent = SentPrompts(record)
    results = {name: Results(record, name, shown, name == "dev" or test_rows) for name in SPLITS}
    versions = [
        {
            "name": each.name,
            **each.model_dump(include=_ORIGIN),
            "reason": each.reason if text or each.proposer != "analyst" else None,
            "scores": [score for split in results.values() for score in split.scores(at)],
            **prompts.of(at),
            "sent": sent.of(at),
        }
        for at, each in enumerate(record.versions)
    ]
    dev, snapshot = results["dev"], record.snapshots[shown]
    if not session.unedited:
        record.lacks("The working copy has edits that are in no version yet.")
    older = Merges.read(session.workspace.root, session.task).older_scores
    if merged := [v for v in record.versions if any(score_key(v, s) in older for s in v.scores)]:
        record.lacks(
            f"`merge` has changed the labelled rows since the scoring of {listed(merged)}."
        )
    return {
        "task": session.task,
        "made": f"{datetime.now(UTC):%Y-%m-%d}",
        "release": release_of("promptopt"),
        "text": text,
        "shown": shown,
        "versions": versions,
        "asks_model": not snapshot or _has_prompt(snapshot),
        "headline": {name: split.headline() for name, split in results.items()},
        "looks": {name: session.times_scored(name) for name in SPLITS},
        "sizes": _sizes(record),
        "steps": steps(record, prompts),
        "search": search(record, shown),
        "prevalence": prevalence(record),
        "cascades": [*cascades(snapshot.spec, dev.split, dev.passes.get(shown))]
        if snapshot
        else [],
        "items": prompts.items.values,
        "lines": sent.lines.values,
        "files": prompts.files.values,
        "rows": {name: r.errors.rows if r.errors else {} for name, r in results.items()},
        "errors": {name: r.errors.pool.values if r.errors else [] for name, r in results.items()},
        "missing": record.missing,
    }


def _sizes(record: TaskRecords) -> dict[str, int]:
    """The labelled rows of each split today. Train is less those withheld."""
    if not (dataset := record.dataset):
        return {}
    splits = dataset.splits | {"train": dataset.train}
    sizes = {name: sum(row.gold is not None for row in rows) for name, rows in splits.items()}
    return {name: size for name, size in sizes.items() if size}


def _has_prompt(snapshot: Snapshot) -> bool:
    spec = snapshot.spec
    return any(spec.pipeline.rows_by_stage(spec.build(), []))
