"""Predicts each row's label from the other rows, so that `audit` can find mislabelled ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

FOLDS = 5
"""Every label must have at least this many rows."""
FEW_LABELS = 10
"""Logistic regression is the better classifier up to here, but its cost grows with the labels."""

_ROWS_AT_ONCE = 2000

type Floats = NDArray[np.float64]
type Integers = NDArray[np.intp]


def cross_predict(texts: Sequence[str], labels: Sequence[str]) -> list[tuple[str, float]]:
    """For each text, the likeliest label and its probability, by a model that has not seen it."""
    names, gold = np.unique(labels, return_inverse=True)
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    features = grams.fit_transform(texts)
    if len(names) <= FEW_LABELS:
        blocks = iter([_logistic_regression(features, gold)])
    else:
        blocks = _nearest_centroid(features, gold)
    return [(str(names[row.argmax()]), float(row.max())) for block in blocks for row in block]


def _logistic_regression(features: Any, gold: Integers) -> Floats:
    model = LogisticRegression(alpha=0.25, class_weight="balanced", solver="newton-cg")
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    return np.asarray(cross_val_predict(model, features, gold, cv=folds, method="predict_proba"))


def _nearest_centroid(features: Any, gold: Integers) -> Iterator[Floats]:
    """A softmax over each row's cosines with the labels' centroids, a block of rows at a time."""
    everyone = np.arange(len(gold))
    sums = sparse.csr_array((np.ones(len(gold)), (gold, everyone))) @ features
    squared_lengths, by_feature = np.ravel(sums.power(2).sum(axis=1)), sums.T.tocsr()

    def cosines(rows: Integers) -> Floats:
        products = (features[rows] @ by_feature).toarray()
        own = np.arange(len(rows)), gold[rows]
        # Each row, a unit vector, is taken out of the sum of its own label.
        rest = squared_lengths[gold[rows]] - 2 * products[own] + 1
        found = products / np.sqrt(squared_lengths).clip(1e-6)
        found[own] = (products[own] - 1) / np.sqrt(rest.clip(1e-6))
        return np.asarray(found)

    # The softmax's scale is the one under which a sample's gold labels are likeliest.
    sample = everyone[:: len(gold) // _ROWS_AT_ONCE + 1]
    known, right = cosines(sample), (np.arange(len(sample)), gold[sample])
    scale = optimize.minimize_scalar(
        lambda scale: -special.log_softmax(scale * known, axis=1)[right].mean(),
        bounds=(0, 200),
        options={"xatol": 0.5},
    ).x
    for start in range(0, len(gold), _ROWS_AT_ONCE):
        yield special.softmax(scale * cosines(everyone[start : start + _ROWS_AT_ONCE]), axis=1)
