"""Scores a task's pipeline and each variant of it on the same rows, for `ablate`."""

from collections.abc import Sequence
from dataclasses import replace

from promptopt.commands.evaluate import sample_rows
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.history.version import Version
from promptopt.kinds.base import Prediction
from promptopt.results import AblateResult, VariantScores
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer, group_rows
from promptopt.session import Session, holds_train
from promptopt.stages.base import Asked, PredictContext, Variant
from promptopt.task.pipeline import estimated

AS_TRAINED = "as trained"


async def ablate(
    session: Session, version: Version | None, split: str, limit: int | None, by: str | None
) -> AblateResult:
    """The variants share their answers through the cache, so none is paid for twice."""
    snapshot = session.history.snapshot(version) if version else session.working
    version = version or session.unedited
    pipeline, model = session.pipeline(snapshot), session.model(snapshot, version)
    if holds_train(split):
        raise InputError("Trained stages cannot be compared on train. Use dev, or test at the end.")
    rows = sample_rows(session.rows(split, pipeline), limit)
    if by:
        group_rows(rows, by)  # A wrong column is refused before anything is spent.
    if not (variants := list(pipeline.root.variants())):
        raise InputError(
            f"{session.task!r} has no parts to set against each other. `promptopt compare` sets "
            "two versions or models side by side."
        )
    async with session.models() as models:
        lines = [
            await _line(variant, rows, PredictContext(models, model), session.spec.objective, by)
            for variant in (Variant(AS_TRAINED, pipeline.root), *variants)
        ]
    session.record_scoring(split, snapshot, model)
    return {
        "task": session.task,
        "version": version.number if version else None,
        "split": split,
        "rows": len(rows),
        "variants": lines,
        "model": model if pipeline.prompts else None,
        **models.report(),
    }


async def _line(
    variant: Variant,
    rows: Sequence[Row],
    context: PredictContext,
    objective: str | None,
    by: str | None,
) -> VariantScores:
    asked: list[Asked] = []
    predictions = await variant.stage.predict(rows, replace(context, on_rows=asked.append))
    kept = [pair for pair in zip(rows, predictions, strict=True) if variant.counts(pair[1])]
    kept = kept or list(zip(rows, predictions, strict=True))
    scorer = Scorer(variant.stage.kind, [row for row, _ in kept], objective)
    summary = Evaluation(scorer, [prediction for _, prediction in kept]).summary(by)
    usage = estimated(asked, context, cached=False)
    llm = {stage.name for stage, _ in asked}
    line: VariantScores = {
        "name": variant.name,
        "objective": summary["objective"],
        "score": summary["score"],
        "interval": summary["interval"],
        "metrics": summary["metrics"],
        "rows": summary["rows"],
        "failed": summary["failed"],
        "dropped": summary["dropped"],
        "llm_share": sum(_involves(p, llm) for p in predictions) / len(rows),
        "estimate": usage.as_dict(),
    }
    if "by_column" in summary:
        line["by_column"] = summary["by_column"]
    return line


def _involves(prediction: Prediction, stages: set[str]) -> bool:
    return prediction.stage in stages or any(_involves(step, stages) for step in prediction.steps)
