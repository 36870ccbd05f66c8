"""`eval` and `errors`: one pass of a snapshot over a split."""

import logging
from random import Random
from typing import Any

from promptopt.history.version import Version
from promptopt.kinds.objective import group_rows
from promptopt.optimize.error_report import error_report, train_sample
from promptopt.optimize.session import Session
from promptopt.stages.base import Asking

log = logging.getLogger(__name__)


async def evaluate(
    session: Session,
    version: Version | None,
    split: str,
    limit: int | None,
    by: str | None,
    pack: int,
) -> dict[str, Any]:
    """Of a version, or else of the working copy."""
    snapshot = session.history.snapshot(version) if version else session.working
    version = version or session.unedited
    pipeline, model = session.pipeline(snapshot), session.model(snapshot, version)
    rows = session.rows(split, pipeline)
    if split == "train":
        rows = pipeline.unseen(rows)
    elif session.checks.contamination(snapshot):
        log.warning(
            "This prompt holds held-out text, so its score is inflated. See `promptopt check`."
        )
    if limit is not None and limit < len(rows):
        # Drawn at random, because files are often sorted by label.
        rows = [rows[index] for index in sorted(Random(0).sample(range(len(rows)), limit))]
    if by:
        group_rows(rows, by)  # A wrong column is refused before anything is spent.
    async with session.models() as models:
        asking = Asking(models, model, pack=pack, on_train=split == "train")
        evaluation = await session.evaluate(pipeline, rows, asking)
    session.look(split, snapshot, model)
    about = {
        "task": session.task,
        "version": version and version.number,
        "split": split,
        "looks": session.looks(split),
    }
    return {**about, "model": model, **evaluation.summary(by), **models.report()}


async def errors(
    session: Session, stage: str | None, rows: int, limit: int, seed: int
) -> dict[str, Any]:
    """The working copy's train error report, as the analyst would get it."""
    prompt = session.pipeline(session.working).prompt(stage)
    async with session.models() as models:
        asking = Asking(models, session.model(session.working, session.unedited))
        report = await error_report(prompt, train_sample(prompt, rows, seed), asking, seed)
    return {"task": session.task, **report.as_dict(limit), **models.report()}
