"""Whether a labeller's answers have anything to do with the texts."""

import numpy as np

from promptopt.kinds.base import Prediction
from promptopt.scoring.evaluation import Evaluation

SHUFFLES, MOST_AS_GOOD = 500, 5
"""A permutation test at 1%: at most 5 of 500 shuffles of the answers may do as well as they do."""
BEYOND_GUESSING = 0.15
"""Where a constant answer scores 0, as with spans, guessing does not reach this score."""


def beats_chance(evaluation: Evaluation) -> bool:
    kind = evaluation.scorer.kind
    if evaluation.score > BEYOND_GUESSING and not best_constant(evaluation).score:
        return True
    pairs = [
        (kind.stratum(row.gold or ()), kind.stratum(prediction.value))
        for row, prediction in zip(evaluation.rows, evaluation.predictions, strict=True)
        if prediction.value is not None
    ]
    gold, said = np.unique(pairs, return_inverse=True)[1].reshape(-1, 2).T
    shuffled = np.random.default_rng(0).permuted(np.tile(said, (SHUFFLES, 1)), axis=1)
    return bool(np.sum((shuffled == gold).sum(axis=1) >= np.sum(said == gold)) <= MOST_AS_GOOD)


def best_constant(evaluation: Evaluation) -> Evaluation:
    """The same rows, all given the one answer that scores best; or no answer, if there is none."""
    scorer = evaluation.scorer
    values = scorer.kind.constants([row.gold or () for row in scorer.rows]) or [scorer.kind.nothing]
    constants = (Evaluation(scorer, [Prediction(value)] * len(scorer.rows)) for value in values)
    return max(constants, key=lambda constant: constant.score)
