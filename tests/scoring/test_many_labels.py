"""Scoring and the search for mislabelled rows, on tasks with many labels."""

import tracemalloc
from random import Random

import numpy as np
import pytest

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction
from promptopt.kinds.classify import Classify
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.label_noise import FEW_LABELS, cross_predict
from promptopt.scoring.scorer import Scorer
from promptopt.scoring.sparse_counts import SparseCounts


def peak_bytes(rows):
    labels = [f"class {number}" for number in range(300)]
    gold = [Row("", labels[number % 300]) for number in range(rows)]
    predictions = [
        Prediction(row.gold if at % 4 else labels[at % 7]) for at, row in enumerate(gold)
    ]
    tracemalloc.start()
    try:
        Evaluation(Scorer(Classify(labels, None, {}), gold), predictions).summary()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_row_takes_no_memory_for_the_labels_that_it_lacks():
    peak_bytes(10)  # Does the imports.
    assert (peak_bytes(6000) - peak_bytes(3000)) / 3000 < 500  # A dense row takes 7,200 bytes.


@pytest.mark.parametrize("seed", range(3))
def test_sparse_counts_draw_the_samples_that_dense_ones_would(seed):
    dense = np.random.default_rng(seed).choice([0, 0, 0, 0.5, 1, 2, 17], (200, 2, 3))
    lines, copies = np.unique(dense.reshape(200, -1).view("V48").ravel(), return_counts=True)
    weights = np.random.default_rng(0).multinomial(200, copies / 200, size=50)
    expected = np.tensordot(weights, lines.view(float).reshape(-1, 2, 3), axes=1)
    for given in (dense, iter(dense), dense[::-1]):
        drawn = SparseCounts.of(given).resampled_sums(50, np.random.default_rng(0))
        assert (drawn == expected).all()


@pytest.mark.parametrize("classes", [3, FEW_LABELS + 20])
def test_a_mislabelled_row_gets_the_label_of_the_rows_like_it(classes):
    dice = Random(0)
    words = ["".join(dice.choices("abcdefghijklmnop", k=7)) for _ in range(classes + 50)]
    labels = [word for word in words[:classes] for _ in range(12)]
    texts = [f"{label} {dice.choice(words[classes:])}" for label in labels]
    predicted = cross_predict(texts, [words[1], *labels[1:]])
    assert predicted[0][0] == words[0]
    assert (
        np.mean([said == label for (said, _), label in zip(predicted, labels, strict=True)]) > 0.9
    )


def test_a_row_is_no_evidence_for_its_own_label():
    dice = Random(0)
    texts = ["".join(dice.choices("abcdefghijklmnop", k=20)) for _ in range(300)]
    labels = [str(number % 30) for number in range(300)]
    predicted = cross_predict(texts, labels)
    assert sum(said == label for (said, _), label in zip(predicted, labels, strict=True)) < 30
    assert max(probability for _, probability in predicted) < 0.8
