"""What `eval` shows of a linker: each phase, new and familiar mentions, and the confidence."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.terminology.mentions import Mention
from promptopt.data.text import plain
from promptopt.kinds.base import LinkKind, Prediction
from promptopt.scoring.scorer import metrics, official_counts
from promptopt.stages.base import Findings

CONFIDENCES = (0.9, 0.7, 0.5, 0.3, 0.0)


def link_findings(
    kind: LinkKind, rows: Sequence[Row], predictions: Sequence[Prediction], seen: Collection[str]
) -> Findings:
    """`seen` holds the train mentions. A re-ranker's first step is the phase before it."""
    pairs = list(zip(rows, predictions, strict=True))
    known = [plain(Mention.of(row.text).phrase) in seen for row in rows]
    groups = {
        name: [pair for pair, is_known in zip(pairs, known, strict=True) if is_known == wanted]
        for name, wanted in (("seen in train", True), ("unseen", False))
    }
    sure = {c: [(r, p) for r, p in pairs if (p.confidence or 0) >= c] for c in CONFIDENCES}
    asked = Counter(step.stage for p in predictions for step in _answers(p))
    failed = Counter(step.stage for p in predictions for step in _answers(p) if step.error)
    return {
        "By phase": [_phase(kind, rows, *phase) for phase in enumerate(_phases(predictions), 1)],
        "Seen and unseen mentions": [
            {"mentions": name, "rows": len(some), **_scores(kind, some)}
            for name, some in groups.items()
            if some
        ],
        "By confidence": [
            {"at least": least, "share": len(some) / len(rows), **_scores(kind, some)}
            for least, some in sure.items()
            if some
        ],
        "Prompts": [{"stage": s, "answers": n, "failed": failed[s]} for s, n in asked.items()],
    }


def _phases(predictions: Sequence[Prediction]) -> Iterator[Sequence[Prediction]]:
    if all(p.steps and _is_phase(p.steps[0]) for p in predictions):
        yield from _phases([p.steps[0] for p in predictions])
    yield predictions


def _is_phase(step: Prediction) -> bool:
    """A prompt's own answer gives no probabilities."""
    return step.probabilities is not None


def _answers(prediction: Prediction) -> Iterator[Prediction]:
    for step in prediction.steps:
        yield from _answers(step) if _is_phase(step) else [step]


def _phase(
    kind: LinkKind, rows: Sequence[Row], number: int, predictions: Sequence[Prediction]
) -> dict[str, Any]:
    """Recall is the share of coded mentions whose term is among the candidates at all."""
    pairs = list(zip(rows, predictions, strict=True))
    among = [
        any(kind.accepts(r.gold, c) for c in p.probabilities or ()) for r, p in pairs if r.gold
    ]
    return {
        "phase": number,
        **_scores(kind, pairs),
        "candidate_recall": fmean(among) if among else None,
    }


def _scores(kind: LinkKind, pairs: Sequence[tuple[Row, Prediction]]) -> dict[str, float]:
    counts = official_counts(kind, [row for row, _ in pairs], [p.value for _, p in pairs])
    return metrics(kind, counts)
