"""Strict and relaxed span counts, and the kinds of span error."""

from collections.abc import Sequence

import numpy as np

from promptopt.data.rows import Row, Span
from promptopt.data.tags import tokens_for
from promptopt.kinds.base import Mistake
from promptopt.kinds.counts import Counts
from promptopt.kinds.spans.align import token_range

STRICT, RELAXED = slice(0, 3), slice(3, 6)
"""Each holds the amounts correct, predicted and gold: in spans, and in tokens."""


def span_counts(
    row: Row, gold: Sequence[Span], predicted: Sequence[Span], labels: Sequence[str]
) -> Counts:
    counts = np.zeros((len(labels), 6))
    if not gold and not predicted:
        return counts
    tokens = tokens_for(row, gold)
    for label in {span.type for span in (*gold, *predicted)}:
        wanted, given = ({s for s in spans if s.type == label} for spans in (gold, predicted))
        line = counts[labels.index(label)]
        line[STRICT] = len(wanted & given), len(given), len(wanted)
        # Exact matches pair off first, or a span would use up the match of one nested in it.
        exact, missed, spare = (
            [token_range(span.start, span.end, tokens) for span in sorted(spans)]
            for spans in (wanted & given, wanted - given, given - wanted)
        )
        line[RELAXED] = np.add(_relaxed(missed, spare), sum(map(len, exact)))
    return counts


def _relaxed(gold: list[range], predicted: list[range]) -> tuple[int, int, int]:
    """Left to right, each gold span uses up every prediction that overlaps it."""
    correct, unused = 0, predicted
    for wanted in gold:
        shared = [min(wanted.stop, p.stop) - max(wanted.start, p.start) for p in unused]
        correct += min(len(wanted), sum(size for size in shared if size > 0))
        unused = [p for p, size in zip(unused, shared, strict=True) if size <= 0]
    return correct, sum(map(len, predicted)), sum(map(len, gold))


def span_mistakes(text: str, gold: Sequence[Span], predicted: Sequence[Span]) -> list[Mistake]:
    def quote(span: Span) -> str:
        return text[span.start : span.end]

    spare = [span for span in predicted if span not in gold]
    mistakes = []
    for wanted in (span for span in gold if span not in predicted):
        near = [span for span in spare if span.start < wanted.end and wanted.start < span.end]
        if not near:
            mistakes.append(Mistake("false_negative", wanted.type, gold_phrase=quote(wanted)))
            continue
        given = next((span for span in near if span.type == wanted.type), near[0])
        spare.remove(given)
        category = "boundary" if given.type == wanted.type else "type"
        mistakes.append(Mistake(category, wanted.type, given.type, quote(wanted), quote(given)))
    return mistakes + [Mistake("false_positive", "", span.type, "", quote(span)) for span in spare]
