"""`train`: fits the trainable stages, scores the result on dev, and commits it."""

import logging
from dataclasses import replace
from typing import Any

from promptopt.errors import InputError
from promptopt.history.version import Origin, Version
from promptopt.models import Budget
from promptopt.optimize.reserves import default_caps
from promptopt.results import TrainResult
from promptopt.scoring.evaluation import Evaluation
from promptopt.session import Session, ignore_data, score_record
from promptopt.stages.base import PredictContext
from promptopt.task.dataset import with_current_terms
from promptopt.task.workspace import stored_path
from promptopt.training.context import TrainingContext
from promptopt.training.options import TrainOptions
from promptopt.training.registry import train_stages
from promptopt.training.synthetic.rows import extra_rows
from promptopt.util.arguments import several

log = logging.getLogger(__name__)


async def train(session: Session, options: TrainOptions) -> TrainResult:
    on_status = options.progress
    session.history.check_ready()
    model = session.model(session.working, session.unedited)
    snapshot = session.working.with_stage_settings(options.settings)
    snapshot = with_current_terms(session.workspace.root, snapshot)
    snapshot = snapshot.with_settings(
        {**session.settings, "model": model, **_extra(session, options)}
    )
    pipeline = session.pipeline(snapshot)
    teachers = (getattr(stage.spec, "teacher", None) for stage in pipeline.prompts.values())
    names = [
        *pipeline.model_names(model),
        *filter(None, [snapshot.spec.extra.translator, *teachers]),
    ]
    ignore_data(session.history, session.spec.data)
    session.checks.require_clean(snapshot, since=session.committed)
    caps: dict[str, Any] = {"max_calls": options.max_calls, "max_cost": options.max_cost}
    if options.max_calls is None and options.max_cost is None:
        async with session.models() as models:
            caps |= default_caps(models, names)
    budget = Budget(**caps, run=f"train {snapshot.hash} {options.seed}")
    async with session.models(budget) as models:
        job = TrainingContext(
            snapshot,
            session.dataset,
            PredictContext(models, model, on_status=on_status),
            replace(options, final=False),
        )
        extra, made = await extra_rows(job)
        if not (stages := await train_stages(job, extra)):
            raise InputError(
                f"{session.task!r} has no stage to train. `promptopt optimize` improves its "
                "prompt, and `init --recipe` makes a task with trained stages."
            )
        if options.final:  # Dev chose the settings above, and now joins the training rows.
            job.options = options
            stages |= await train_stages(job, extra)
        pipeline, dev = job.pipeline, None
        taught = any(fit.final for fit in pipeline.spec.fitted.values())
        if session.dataset.splits["dev"] and not taught:
            on_status("scoring dev")
            dev = await session.evaluate(pipeline, session.rows("dev", pipeline), job.context)
            session.record_scoring("dev", job.snapshot, model)
    version = _commit(session, job, [*stages], dev)
    return {
        "task": session.task,
        "version": version.number,
        "model": model if pipeline.prompts else None,
        "final": taught,
        "stages": stages,
        "extra": made or None,
        "dev": dev.summary() if dev else None,
        **models.report(),
    }


def _extra(session: Session, options: TrainOptions) -> dict[str, Any]:
    given = {
        "translator": options.translator,
        "languages": several(options.translate_into),
        "distil": [stored_path(session.workspace.root, path) for path in several(options.distil)],
    }
    if not (given := {key: value for key, value in given.items() if value}):
        return {}
    return {"extra": session.spec.extra.model_dump(mode="json", exclude_defaults=True) | given}


def _commit(
    session: Session, job: TrainingContext, stages: list[str], dev: Evaluation | None
) -> Version:
    history = session.history
    if (latest := session.unedited) and latest.hash == job.snapshot.hash:
        log.info("Nothing has changed, so %s stands.", latest.name)
        return latest
    reason = f"Train {', '.join(stages)}" + " on train and dev" * job.options.final
    origin = Origin(proposer="trainer", gate="trained", reason=reason)
    scores = [score_record(dev, "dev", job.context.model)] if dev else []
    before = history.latest and history.latest.score("dev")
    for score in scores:
        if before and before.basis == score.basis and before.score > score.score:
            log.warning(
                "Dev fell from %.3f to %.3f. `promptopt restore %s@%s` brings that back.",
                *(before.score, score.score, session.task, history.find(None).name),
            )
    return history.add(job.snapshot, origin, seen=session.working, scores=scores)
