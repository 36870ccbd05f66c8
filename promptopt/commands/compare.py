"""Compares two versions or models on the same rows, for `compare` and `diff --rows`."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from promptopt.errors import InputError
from promptopt.history.version import Version
from promptopt.models import Usage
from promptopt.optimize.reserves import Costs
from promptopt.results import ChangedRow, ComparedSide, CompareResult, DiffResult
from promptopt.scoring.evaluation import Evaluation, fingerprint
from promptopt.session import Session, holds_train
from promptopt.stages.base import PredictContext
from promptopt.task.pipeline import Pipeline

log = logging.getLogger(__name__)

WORKING = "working"
DEV_TEXT = "This is dev text. A prompt edited with it in mind has an inflated dev score."


class Side(NamedTuple):
    """One of the two things to compare, as the user named it."""

    version: str | None
    """None for the working copy."""
    model: str | None

    @classmethod
    def named(cls, name: str) -> Side:
        """From `v3`, `working`, `PROVIDER:MODEL` or `v3@PROVIDER:MODEL`."""
        match = re.fullmatch(r"(?:(\w+)@)?([^@:]+:.+)", name)
        version, model = match.groups() if match else (name, None)
        return cls(None if version == WORKING else version, model)


async def score_both(session: Session, sides: Sequence[Side], split: str) -> CompareResult:
    """A side that names no model takes the working copy's, so that two versions share one."""
    history, usual = session.history, session.model(session.working, session.unedited)
    versions = [session.unedited if s.version is None else history.find(s.version) for s in sides]
    pipelines = [session.pipeline(history.snapshot(v) if v else session.working) for v in versions]
    names = [side.model or usual for side in sides]
    _check(session, pipelines, names)
    rows, _ = (session.rows(split, pipeline) for pipeline in pipelines)  # Either may raise.
    if holds_train(split) and not (rows := pipelines[0].unseen(pipelines[1].unseen(rows))):
        raise InputError("Every train row is an example in a prompt, so none is left to test on.")
    scored, prices = [], []
    async with session.models() as models:
        for name in names:
            models.get(name)  # A wrong second name is refused before the first is paid.
        for pipeline, name in zip(pipelines, names, strict=True):
            context = PredictContext(models, name, on_train=holds_train(split))
            scored.append(await session.evaluate(pipeline, rows, context))
            session.record_scoring(split, pipeline.snapshot, name)
            prices.append(Costs(context, pipeline, rows, ()).per_1000(pipeline))
    a, b = scored
    low, high = a.scorer.gain_interval(a.counts, b.counts)
    return {
        "task": session.task,
        "split": split,
        "objective": a.scorer.objective,
        "rows": len(rows),
        "a": _side(versions[0], names[0], a, prices[0]),
        "b": _side(versions[1], names[1], b, prices[1]),
        "gain": b.score - a.score,
        "gain_interval": (low, high),
        "better": "b" if low > 0 else "a" if high < 0 else None,
        "fixed": len({*a.wrong} - {*b.wrong}),
        "broken": len({*b.wrong} - {*a.wrong}),
        **models.report(),
    }


def changed_rows(session: Session, diff: DiffResult) -> dict[str, list[ChangedRow]]:
    """The dev rows behind a diff's numbers, which mean something only in the data as scored."""
    if not diff["dev"]:
        advice = (
            f" `promptopt compare {session.task} v{diff['from']} v{diff['to']}` counts the rows "
            "fixed and broken, but does not show their text."
        )
        raise InputError(
            "These versions have no dev scores from the same model and data, so no rows are on "
            f"record.{advice if diff['from'] != diff['to'] else ''}"
        )
    kind, rows = session.spec.build(), session.dataset.scored("dev", session.spec)
    if fingerprint(rows) != diff["dev"]["data"]:
        raise InputError(
            "The dev rows, their gold or the exclusions have changed since these versions were "
            "scored, so the row numbers no longer name the same rows."
        )
    log.warning(DEV_TEXT)
    return {
        name: [
            {
                "number": number,
                "where": (row := rows[number - 1]).where,
                "text": row.text,
                "gold": kind.example(row, row.gold or ()),
            }
            for number in numbers or ()
        ]
        for name, numbers in (("fixed", diff["fixed"]), ("broken", diff["broken"]))
    }


def _check(session: Session, pipelines: Sequence[Pipeline], models: Sequence[str]) -> None:
    a, b = pipelines
    if a.kind.labels != b.kind.labels:
        raise InputError("The two have different labels, so their scores cannot be compared.")
    if a.snapshot.hash == b.snapshot.hash and models[0] == models[1]:
        raise InputError(f"Both sides are the same prompt with the same model, {models[0]}.")
    if any(session.checks.contamination(pipeline.snapshot) for pipeline in pipelines):
        log.warning("A prompt here holds held-out text, so its score is inflated.")


def _side(
    version: Version | None, model: str, evaluation: Evaluation, per_1000: Usage
) -> ComparedSide:
    summary = evaluation.summary()
    return {
        "version": version.number if version else None,
        "model": model,
        "score": summary["score"],
        "interval": summary["interval"],
        "metrics": summary["metrics"],
        "failed": summary["failed"],
        "cost_per_1000": per_1000.cost,
        "tokens_per_row": (per_1000.input_tokens + per_1000.output_tokens) // 1000,
    }
