"""A version with its dev predictions, as the loop holds the first one and the best so far."""

from dataclasses import dataclass
from typing import Any

from promptopt.gate.evidence import Answers, Evidence
from promptopt.history.compare import differences
from promptopt.history.version import Score, Version
from promptopt.scoring.evaluation import Evaluation
from promptopt.session import Session, answers_of, score_record
from promptopt.stages.base import PredictContext
from promptopt.task.pipeline import Pipeline


@dataclass(frozen=True)
class ScoredVersion:
    """A version, ready to run, with its dev predictions."""

    version: Version
    pipeline: Pipeline
    answers: Answers
    dev: Evaluation
    """Dev as the gate sees it. A route sends its arbiter more rows while a prompt is improved."""
    reported: Evaluation
    """Dev as `eval` scores it."""
    record: Score
    """The score of `reported`, as history stores it."""
    repeats: float
    """Extra calls on dev, for each one planned."""

    def change_to(self, after: ScoredVersion) -> dict[str, Any]:
        """What a reviewer is shown of the step from this version to that one."""
        scorer = after.dev.scorer
        return {
            "objective": scorer.objective,
            "before": self.dev.score,
            "after": after.dev.score,
            "gain_interval": scorer.gain_interval(self.dev.counts, after.dev.counts),
            **differences(self.pipeline.snapshot, after.pipeline.snapshot),
        }


async def score_on_dev(
    session: Session,
    version: Version,
    pipeline: Pipeline,
    evidence: Evidence,
    context: PredictContext,
) -> ScoredVersion:
    dev = await session.evaluate(pipeline, session.rows("dev", pipeline), context)
    session.record_scoring("dev", pipeline.snapshot, context.model)
    reported = await session.reported_evaluation(pipeline, dev, context)
    repeats = sum(prediction.repeats for prediction in dev.predictions)
    planned = pipeline.calls(dev.rows, context) if repeats else 1
    record = score_record(reported, "dev", context.model)
    answers = answers_of(pipeline, evidence, context)
    answers.known.update(zip(evidence.dev, dev.predictions, strict=True))
    return ScoredVersion(version, pipeline, answers, dev, reported, record, repeats / planned)
