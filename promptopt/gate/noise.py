"""How much a model's dev score moves when nothing has changed."""

import numpy as np

from promptopt.gate.dev import PartialEvaluation, Predict
from promptopt.scoring.evaluation import Evaluation

ROWS = 48
RARELY = 0.84
"""In standard deviations: noise alone passes about one time in five. More costs real gains."""


async def noise_margin(current: Evaluation, predict_again: Predict) -> float:
    """The gain on all of dev that asking again would rarely pass; 0 if the sample repeats."""
    sample = PartialEvaluation(current)
    await sample.ask(sample.order()[:ROWS], predict_again)
    return RARELY * float(np.sqrt(np.sum(sample.changes() ** 2 * sample.stands_for())))
