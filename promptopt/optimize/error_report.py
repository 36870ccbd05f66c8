"""What one prompt stage gets wrong on train. It is all that proposers ever see of the data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import filterfalse, islice
from random import Random
from typing import Any, NamedTuple

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Mistake, Prediction
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer
from promptopt.stages.base import PredictContext
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.pipeline import Pipeline
from promptopt.task.sampling import balanced

SHOWN_CASES = 24
ROWS_A_LABEL = 3
"""A sample has at least this many rows for each label, so that a confusion can show twice."""
SHOWN_CHARACTERS = 500
PAGE_CHARACTERS = 16_000


class Case(NamedTuple):
    """One row, its prediction, and how that differs from the gold."""

    row: Row
    prediction: Prediction
    mistakes: list[Mistake]
    feedback: str = ""
    """What the user's own metric said of the row."""


@dataclass(frozen=True)
class ErrorReport:
    """A prompt stage's predictions for a sample of train, and the mistakes among them."""

    stage: PromptStage
    evaluation: Evaluation
    seed: int

    @cached_property
    def cases(self) -> list[Case]:
        """The wrong rows, taken in turn from each category and class so that the first few vary."""
        pairs = zip(self.evaluation.rows, self.evaluation.predictions, strict=True)
        cases = (self._judged(case_of(self.stage.kind, row, said)) for row, said in pairs)
        wrong = (case for case in cases if case.mistakes)
        return balanced(wrong, lambda case: case.mistakes[0][:3], Random(self.seed))

    def _judged(self, case: Case) -> Case:
        """A user's own metric decides which rows are wrong, whatever the kind makes of them."""
        if not (judged := self.evaluation.scorer.judgement(case.row, case.prediction.value)):
            return case
        mistakes = [] if judged.score == 1 else case.mistakes or [Mistake("low_score")]
        return case._replace(mistakes=mistakes, feedback=judged.feedback)

    @property
    def mistakes(self) -> list[Mistake]:
        return [mistake for case in self.cases for mistake in case.mistakes]

    def as_dict(self, limit: int = SHOWN_CASES) -> dict[str, Any]:
        """Bounded in size, however many rows are wrong and however long they are."""
        patterns = Counter(mistake[:3] for mistake in self.mistakes).most_common(limit)
        return {
            "stage": self.stage.name,
            "objective": self.evaluation.scorer.objective,
            "score": self.evaluation.score,
            "rows": len(self.evaluation.rows),
            "wrong": len(self.cases),
            "counts": dict(Counter(mistake.category for mistake in self.mistakes).most_common()),
            "patterns": [
                {"category": category, "gold": gold, "predicted": predicted, "count": count}
                for (category, gold, predicted), count in patterns
            ],
            "errors": [shown_case(self.stage.kind, case) for case in self.cases[:limit]],
        }


async def sample_for_errors(
    pipeline: Pipeline,
    stage: PromptStage,
    pool: Sequence[Row],
    context: PredictContext,
    size: int,
    seed: int,
    turn: int = 0,
) -> list[Row]:
    """A sample of `pool` to look for errors in, as the stages around this one would pass it on."""
    pick = partial(_sample, stage, size, seed, turn)
    context = replace(context, on_train=True, optimizing=True)
    return await pipeline.root.sample_train_rows(stage.name, pool, pick, context)


def _sample(stage: PromptStage, size: int, seed: int, turn: int, pool: Sequence[Row]) -> list[Row]:
    """Even over the labels, since a plain sample of rare positives may show no miss at all.

    Each turn replaces a third of the sample, so an unchanged prompt pays only for that third.
    """
    size = max(size, ROWS_A_LABEL * len(stage.kind.labels))
    stratum, skip = cache(stage.kind.stratum), turn * size // 3
    rows = balanced(pool, lambda row: stratum(row.gold or ()), Random(seed), skip)
    require_unshown(stage, pool)
    return list(islice(filterfalse(stage.shows, rows), size))


def require_unshown(stage: PromptStage, pool: Sequence[Row]) -> None:
    if all(map(stage.shows, pool)):
        raise InputError(
            "Every train row is an example in the prompt, or of an example's group, so none is "
            f"left to find errors in. Remove some from {stage.prompt.program.path('examples')}."
        )


async def error_report(
    stage: PromptStage,
    rows: Sequence[Row],
    context: PredictContext,
    seed: int,
    objective: str | None = None,
) -> ErrorReport:
    """Labels the rows, and scores them as one group since they are few. A filter has its own F1."""
    metric = objective.partition("/")[0] if objective and not stage.spec.asks else None
    predictions = await stage.predict(rows, replace(context, on_train=True))
    return ErrorReport(stage, Evaluation(Scorer(stage.kind, rows, metric), predictions), seed)


def case_of(kind: Kind, row: Row, prediction: Prediction) -> Case:
    if prediction.value is None:
        return Case(row, prediction, [Mistake("unusable")])
    return Case(row, prediction, kind.mistakes(row, prediction.value))


def shown_case(kind: Kind, case: Case, size: int = SHOWN_CHARACTERS) -> dict[str, Any]:
    row, prediction, mistakes, feedback = case
    phrase = mistakes[0].gold_phrase or mistakes[0].predicted_phrase if mistakes else ""
    return {
        "row": digest(row.text),
        "text": excerpt(row.text, phrase, size),
        "gold": kind.example(row, row.gold or ()),
        "predicted": None if prediction.value is None else kind.example(row, prediction.value),
        "error": prediction.error or None,
        "mistakes": [{k: v[:120] for k, v in m._asdict().items() if v} for m in mistakes[:6]],
        **({"feedback": excerpt(feedback)} if feedback else {}),
    }


def room_for(rows: int) -> int:
    """The characters that each text of a page may take, so that a short page shows long texts."""
    return max(SHOWN_CHARACTERS, PAGE_CHARACTERS // rows)


def excerpt(text: str, phrase: str = "", size: int = SHOWN_CHARACTERS) -> str:
    """Of a long text, the part around the phrase."""
    start = max(0, min(text.find(phrase) - size // 2, len(text) - size))
    end = start + size
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
