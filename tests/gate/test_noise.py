import asyncio
from random import Random
from statistics import mean

import pytest

from promptopt.gate.noise import noise_margin
from tests.gate.scripted import BINARY, Labeller, binary, evaluation, flipped


def margin(current, values):
    return asyncio.run(noise_margin(current, Labeller(values)))


@pytest.mark.parametrize("size", [1, 30, 500])
def test_a_model_that_repeats_itself_has_no_margin(size):
    _, values, current = binary(size, size // 5, range(0, size, 7))
    labeller = Labeller(values)
    assert asyncio.run(noise_margin(current, labeller)) == 0
    assert len(labeller.asked) == min(size, 48)


def noisy_attempts(size, seed):
    """Two attempts by a model that tosses a coin for every tenth row."""
    random = Random(seed)
    golds, values, _ = binary(size, size // 5, range(3, size, 10))
    first, second = (
        flipped(values, {at for at in range(0, size, 10) if random.random() < 0.5}) for _ in "ab"
    )
    return evaluation(BINARY, golds, first), second


def test_noise_alone_seldom_passes_the_margin():
    passes = []
    for seed in range(200):
        current, again = noisy_attempts(200, seed)
        other, _ = noisy_attempts(200, f"other {seed}")
        passes.append(other.score - current.score > margin(current, again))
    assert 0.1 < mean(passes) < 0.3


def test_a_larger_dev_set_needs_a_smaller_margin():
    small, large = (mean(margin(*noisy_attempts(n, s)) for s in range(20)) for n in (100, 1600))
    assert large < small / 2
