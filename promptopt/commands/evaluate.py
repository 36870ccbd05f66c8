"""Scores a version on a split, for `eval`, and lists its train errors, for `errors`."""

import logging
from random import Random
from typing import NamedTuple, cast

from promptopt.data.phrase_index import PhraseIndex
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.history.version import Version
from promptopt.optimize.error_report import error_report, sample_for_errors
from promptopt.optimize.train_views import Concordance, ErrorView
from promptopt.results import ErrorsResult, EvalResult, SearchResult
from promptopt.scoring.scorer import group_rows
from promptopt.session import Session, holds_train, improvable
from promptopt.stages.base import PredictContext
from promptopt.util.arguments import require_at_least

log = logging.getLogger(__name__)


class Listing(NamedTuple):
    """Which errors to list. A blank category or label matches any."""

    category: str
    label: str
    page: int
    limit: int


async def evaluate(
    session: Session,
    version: Version | None,
    split: str,
    limit: int | None,
    by: str | None,
    pack: int,
    *,
    check_cache: bool = False,
) -> EvalResult:
    """Scores a version, or else the working copy."""
    snapshot = session.history.snapshot(version) if version else session.working
    version = version or session.unedited
    pipeline, model = session.pipeline(snapshot), session.model(snapshot, version)
    rows = session.rows(split, pipeline)
    if split == "train":
        if not (rows := pipeline.unseen(rows)):
            raise InputError(
                "Every train row was trained on, or is an example in the prompt or of an "
                "example's group, so none is left to score."
            )
    elif session.checks.contamination(snapshot):
        log.warning(
            "This prompt holds held-out text, so its score is inflated. See `promptopt check`."
        )
    rows = sample_rows(rows, limit)
    if by:
        group_rows(rows, by)  # A wrong column is refused before anything is spent.
    async with session.models() as models:
        models.check_cache = check_cache
        context = PredictContext(models, model, pack=pack, on_train=holds_train(split))
        evaluation = await session.evaluate(pipeline, rows, context)
    session.record_scoring(split, snapshot, model)
    return {
        "task": session.task,
        "version": version.number if version else None,
        "split": split,
        "looks": session.times_scored(split),
        **evaluation.summary(by),
        "findings": pipeline.root.findings(rows, evaluation.predictions),
        "model": model if pipeline.prompts else None,
        **models.report(),
    }


def sample_rows(rows: list[Row], limit: int | None) -> list[Row]:
    """Drawn at random, because files are often sorted by label."""
    require_at_least(1, limit=limit)
    if limit is None or limit >= len(rows):
        return rows
    return [rows[index] for index in sorted(Random(0).sample(range(len(rows)), limit))]


async def errors(
    session: Session, stage: str | None, rows: int, seed: int, listing: Listing
) -> ErrorsResult:
    """The working copy's train error report, as the analyst would get it."""
    pipeline = session.pipeline(session.working)
    prompt = pipeline.prompt(stage) if stage else improvable(pipeline, stage)
    async with session.models() as models:
        context = PredictContext(models, session.model(session.working, session.unedited))
        sample = await sample_for_errors(
            pipeline, prompt, session.error_pool(prompt), context, rows, seed
        )
        report = await error_report(prompt, sample, context, seed, session.spec.objective)
    session.record_reading(sample)
    view = ErrorView(report, Concordance(prompt.kind, PhraseIndex(prompt.train_pool.rows)))
    found = {**report.as_dict(), "habits": view.habits(), **view.errors(*listing)}
    return cast(ErrorsResult, {"task": session.task, **found, **models.report()})


def search(session: Session, stage: str | None, phrase: str, page: int, limit: int) -> SearchResult:
    prompt = session.pipeline(session.working).prompt(stage)
    train = Concordance(prompt.kind, PhraseIndex(prompt.train_pool.rows))
    found = train.search(phrase, page, limit)
    session.record_reading(prompt.train_pool.by_hash[match["row"]] for match in found["matches"])
    return cast(SearchResult, {"task": session.task, "stage": prompt.name, **found})
