"""Seeded rows and answers for the gate's tests."""

from random import Random

from promptopt.data.rows import Row, Span
from promptopt.kinds.base import Prediction
from promptopt.kinds.classify import Classify
from promptopt.kinds.spans.kind import Spans
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer

BINARY = Classify(["no", "yes"], "yes", {})
KINDS = {
    "binary": BINARY,
    "classes": Classify(["a", "b", "c", "d"], None, {}),
    "one of many": Classify(["a", "b", "c"], "c", {}),
    "spans": Spans(["x", "y"], indexed=False),
}


def evaluation(kind, golds, values, objective=None):
    rows = [
        Row(f"secret b c d e f {at}", gold, {"at": at, "language": "eedr"[at % 4]})
        for at, gold in enumerate(golds)
    ]
    return Evaluation(Scorer(kind, rows, objective), [Prediction(value) for value in values])


def any_value(kind, random: Random):
    if isinstance(kind, Classify):
        return random.choices(kind.labels, [4**-at for at in range(len(kind.labels))])[0]
    starts = [start for start in (7, 11, 15) if random.random() < 0.15]
    return tuple(Span(s, s + random.choice([1, 3]), random.choice(kind.labels)) for s in starts)


def flipped(values, indices):
    other = {"yes": "no", "no": "yes"}
    return [other[value] if at in indices else value for at, value in enumerate(values)]


def binary(size, positives, wrong, objective=None):
    """The golds, the current answers and their evaluation. Positives come first."""
    golds = ["yes"] * positives + ["no"] * (size - positives)
    values = flipped(golds, wrong)
    return golds, values, evaluation(BINARY, golds, values, objective)
