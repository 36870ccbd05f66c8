"""promptopt's reader and scorer, applied to every method's answers."""

from collections.abc import Sequence
from typing import Any

from benchmarks.optimisers.corpus import Corpus
from promptopt.data.rows import Row, Value
from promptopt.kinds.base import Kind, Mistake, Prediction, Unusable
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer


def read(kind: Kind, answer: Any, row: Row) -> Value | None:
    try:
        return kind.read(answer, row, None).value
    except Unusable:
        return None


def on_test(corpus: Corpus, values: Sequence[Value | None]) -> dict[str, Any]:
    scorer = Scorer(corpus.kind, corpus.splits["test"])
    summary = Evaluation(scorer, [Prediction(value) for value in values]).summary()
    return {"f1": summary["score"], **{k: summary[k] for k in ("interval", "metrics", "failed")}}


def judge(corpus: Corpus, split: str, index: int, answer: Any) -> dict[str, Any]:
    """One row's counts towards F1, and its mistakes in words."""
    kind, row = corpus.kind, corpus.splits[split][index]
    value = read(kind, answer, row)
    counts = Scorer(kind, [row]).row_counts(0, value)
    if positive := getattr(corpus.spec, "positive", None):
        counts = counts[[kind.labels.index(positive)]]
    correct, predicted, gold = (float(count) for count in counts.sum(axis=0)[:3])
    return {
        "tp": correct,
        "fp": predicted - correct,
        "fn": gold - correct,
        "feedback": _feedback(kind, row, value),
    }


def _feedback(kind: Kind, row: Row, value: Value | None) -> str:
    if value == row.gold:
        return "Correct."
    assert row.gold is not None
    faults = ["The answer was unusable."] if value is None else map(_say, kind.mistakes(row, value))
    return " ".join([*faults, f"The annotators' answer is {kind.answer(row, row.gold)}."])


def _say(mistake: Mistake) -> str:
    wanted, given = mistake.gold_phrase, mistake.predicted_phrase
    if wanted and given:
        return f"Marked {given!r}, where the {mistake.gold_label} span is {wanted!r}."
    if wanted:
        return f"Missed the {mistake.gold_label} span {wanted!r}."
    if given:
        return f"Marked {given!r}, which is no {mistake.predicted_label} span."
    return f"Answered {mistake.predicted_label!r}: a {mistake.category.replace('_', ' ')}."
