"""Sets a model's class beside what a linear classifier, fitted on train, makes of the text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import log

import numpy as np

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction
from promptopt.kinds.correction import Option

ALTERNATIVES = 4
MOST_ROWS, MOST_CHARACTERS = 4_000, 2_000
"""The classifier is fitted whenever a pipeline starts, so its input is bounded."""
_LEAST_CHANCE = 1e-4


class TextClassifier:
    """A ridge regression on character n-grams. `targets` has a column for each label."""

    def __init__(self, rows: Sequence[Row], targets: np.ndarray) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import Ridge

        self._vectorizer = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, max_features=30_000
        )
        self._ridge = Ridge(solver="cholesky", fit_intercept=False)
        self._ridge.fit(self._vectorizer.fit_transform(_texts(rows)), targets)

    def scores(self, rows: Sequence[Row]) -> np.ndarray:
        found = self._ridge.predict(self._vectorizer.transform(_texts(rows)))
        return np.reshape(found, (len(rows), -1))


class ClassCorrector:
    """Offers the model's class and the few that train favours."""

    def __init__(self, labels: Sequence[str], train: Sequence[Row]) -> None:
        self._labels, rows = list(labels), train[:: len(train) // MOST_ROWS + 1]
        sizes = Counter(row.gold for row in rows)
        self._priors = [log((sizes[label] + 1) / (len(rows) / len(labels) + 1)) for label in labels]
        targets = np.array([[row.gold == label for label in labels] for row in rows], dtype=float)
        self._classifier = TextClassifier(rows, targets)

    def options(self, rows: Sequence[Row], said: Sequence[Prediction]) -> list[list[Option]]:
        scores = self._classifier.scores(rows)
        return [list(self._of(*pair)) for pair in zip(said, scores, strict=True)]

    def _of(self, said: Prediction, scores: np.ndarray) -> Iterator[Option]:
        ranked = np.argsort(-scores, kind="stable")[:ALTERNATIVES].tolist()
        for at in dict.fromkeys([self._labels.index(str(said.value)), *ranked]):
            label, rival = self._labels[at], ranked[ranked[0] == at]
            features = {
                "answered": float(label == said.value),
                "train_score": float(scores[at]),
                "train_lead": float(scores[at] - scores[rival]),
                "class_prior": self._priors[at],
            }
            if said.probabilities:
                chance = said.probabilities.get(label, 0)
                features["log_odds"] = log((chance + _LEAST_CHANCE) / (1 - chance + _LEAST_CHANCE))
            yield Option(label, features)


def _texts(rows: Sequence[Row]) -> list[str]:
    return [row.text[:MOST_CHARACTERS] for row in rows]
