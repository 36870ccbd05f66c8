import math
import random

import pytest

from promptopt.models.engines.choices import NEGLIGIBLE, Fork, weigh


def run(spelled, logit):
    weighing, levels = weigh(spelled), []
    try:
        forks = next(weighing)
        while True:
            levels.append(forks)
            forks = weighing.send([[logit(f.path, token) for token in f.options] for f in forks])
    except StopIteration as done:
        return done.value, levels


def test_labels_whose_first_tokens_differ_take_one_pass():
    found, levels = run({"yes": (7, 1, 0), "no": (7, 3, 4, 0)}, lambda _, token: math.log(token))
    assert levels == [[Fork((7,), (1, 3))]]
    assert found == pytest.approx({"yes": 0.25, "no": 0.75})


def test_a_single_label_needs_no_pass():
    assert run({"only": (1, 0)}, None) == ({"only": 1.0}, [])


@pytest.mark.parametrize("seed", range(20))
def test_probabilities_are_those_of_decoding_token_by_token(seed):
    rng = random.Random(seed)
    paths = sorted({(*rng.choices([1, 2, 3, 4], k=rng.randint(1, 5)), 0) for _ in range(77)})

    def logit(path, token):
        return random.Random(repr((seed, path, token))).gauss(0, 4)

    def exact(path):
        probability = 1.0
        for depth, token in enumerate(path):
            options = {other[depth] for other in paths if other[:depth] == path[:depth]}
            weights = {option: math.exp(logit(path[:depth], option)) for option in options}
            probability *= weights[token] / sum(weights.values())
        return probability

    found, _ = run({str(path): path for path in paths}, logit)
    assert found == pytest.approx({str(path): exact(path) for path in paths}, abs=NEGLIGIBLE)
    assert sum(found.values()) == pytest.approx(1)
