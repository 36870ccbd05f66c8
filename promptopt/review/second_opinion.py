"""A classifier fitted to train in a moment, whose view of a row costs no call."""

from collections.abc import Iterator, Sequence
from itertools import repeat

from promptopt.data.rows import Row
from promptopt.kinds.base import Kind

FEW_STRATA = 10
"""Beyond this, nearest neighbours replace logistic regression, whose cost grows with them."""
MOST_TRAIN_ROWS = 10_000
MOST_CHARACTERS = 2000
"""Of each text."""


class SecondOpinion:
    """About `rows`, whose TF-IDF vectors are `features`."""

    def __init__(self, kind: Kind, train: Sequence[Row], rows: Sequence[Row]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        train = train[:: len(train) // MOST_TRAIN_ROWS + 1]
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
        features = grams.fit_transform(row.text[:MOST_CHARACTERS] for row in (*train, *rows))
        self._golds = [kind.stratum(row.gold or ()) for row in train]
        self._train, self.features = features[: len(train)], features[len(train) :]

    def chances(self) -> Iterator[dict[str, float]]:
        """For each row, the probability of each stratum. With one stratum there is no opinion."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.neighbors import KNeighborsClassifier

        if (strata := len(set(self._golds))) < 2:
            return repeat({}, self.features.shape[0])
        classifier = LogisticRegression(alpha=0.25, class_weight="balanced", solver="newton-cg")
        if strata > FEW_STRATA:
            classifier = KNeighborsClassifier(10, weights="distance", metric="cosine")
        lines = classifier.fit(self._train, self._golds).predict_proba(self.features)
        names = classifier.classes_.tolist()
        return ({names[at]: float(line[at]) for at in line.nonzero()[0]} for line in lines)
