"""`ablate`: the task's pipeline beside the other ways of using its parts, on the same rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from promptopt.commands.evaluate import sample_rows
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.history.version import Version
from promptopt.kinds.base import Prediction
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer, group_rows
from promptopt.session import Session
from promptopt.stages.base import Asked, PredictContext, Variant
from promptopt.task.pipeline import estimated

AS_TRAINED = "as trained"


async def ablate(
    session: Session, version: Version | None, split: str, limit: int | None, by: str | None
) -> dict[str, Any]:
    """The variants share their answers through the cache, so none is paid for twice."""
    snapshot = session.history.snapshot(version) if version else session.working
    version = version or session.unedited
    pipeline, model = session.pipeline(snapshot), session.model(snapshot, version)
    if split == "train":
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
    about = {"task": session.task, "version": version and version.number, "split": split}
    asked = {"model": model if pipeline.prompts else None, **models.report()}
    return {**about, "rows": len(rows), "variants": lines, **asked}


async def _line(
    variant: Variant,
    rows: Sequence[Row],
    context: PredictContext,
    objective: str | None,
    by: str | None,
) -> dict[str, Any]:
    """`estimate` is what the variant would use alone, with nothing cached."""
    asked: list[Asked] = []
    predictions = await variant.stage.predict(rows, replace(context, on_rows=asked.append))
    kept = [pair for pair in zip(rows, predictions, strict=True) if variant.counts(pair[1])]
    kept = kept or list(zip(rows, predictions, strict=True))
    scorer = Scorer(variant.stage.kind, [row for row, _ in kept], objective)
    summary = Evaluation(scorer, [prediction for _, prediction in kept]).summary(by)
    usage = estimated(asked, context, cached=False)
    llm = {stage.name for stage, _ in asked}
    return {
        "name": variant.name,
        **{key: value for key, value in summary.items() if key not in ("intervals", "by_label")},
        "llm_share": sum(_involves(p, llm) for p in predictions) / len(rows),
        "estimate": usage.as_dict(),
    }


def _involves(prediction: Prediction, stages: set[str]) -> bool:
    return prediction.stage in stages or any(_involves(step, stages) for step in prediction.steps)
