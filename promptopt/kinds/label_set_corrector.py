"""Sets each label that a model gave or left out beside what train makes of the text."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from math import log

import numpy as np

from promptopt.data.rows import Row, Value
from promptopt.kinds.base import Prediction
from promptopt.kinds.class_corrector import MOST_ROWS, TextClassifier
from promptopt.kinds.correction import Option

ALTERNATIVES = 6
MOST_OFFSETS, FEWEST_ROWS = 50, 10
"""Only so many labels, with so many train rows each, get a threshold of their own."""


class LabelSetCorrector:
    """Offers the model's labels and the few that train favours.

    The weight `offset NAME` adds to that label's log-odds, so it moves that label's threshold.
    """

    def __init__(
        self,
        labels: Sequence[str],
        labels_in: Callable[[Value], Collection[str]],
        train: Sequence[Row],
    ) -> None:
        self._labels, self._labels_in = labels, labels_in
        rows = train[:: len(train) // MOST_ROWS + 1]
        golds = [labels_in(row.gold or ()) for row in rows]
        targets = np.array([[label in gold for label in labels] for gold in golds], dtype=float)
        sizes = Counter(dict(zip(labels, targets.sum(axis=0).tolist(), strict=True)))
        self._priors = [log((sizes[label] + 1) / (len(rows) + 2)) for label in labels]
        self._common = {x for x, size in sizes.most_common(MOST_OFFSETS) if size >= FEWEST_ROWS}
        self._classifier = TextClassifier(rows, targets)

    def options(self, rows: Sequence[Row], said: Sequence[Prediction]) -> list[list[Option]]:
        scores = self._classifier.scores(rows)
        return [list(self._of(*pair)) for pair in zip(said, scores, strict=True)]

    def _of(self, said: Prediction, scores: np.ndarray) -> Iterator[Option]:
        given = self._labels_in(said.value or ())
        likely = np.argsort(-scores, kind="stable")[:ALTERNATIVES].tolist()
        answered = [at for at, label in enumerate(self._labels) if label in given]
        for at in sorted({*likely, *answered}):
            label = self._labels[at]
            features = {
                "answered": float(label in given),
                "answered_share": (label in given) / max(len(answered), 1),
                "train_score": float(scores[at]),
                "train_lead": float(scores[at] - scores[likely[0]]),
                "class_prior": self._priors[at],
            }
            if label in self._common:
                features[f"offset {label}"] = 1.0
            yield Option(label, features)
