from random import Random

import pytest

from tests.gate.scripted import BINARY, KINDS, any_value, binary, evaluation


@pytest.mark.parametrize("positives", [0.02, 0.05, 0.2])
@pytest.mark.parametrize("recall", [0.3, 0.9])
def test_the_interval_covers_the_true_score_with_few_positives(positives, recall):
    random, covered = Random(0), 0
    alarms = positives * (1 - recall) / (1 - positives)  # So that F1 equals recall.
    for _ in range(100):
        golds = ["yes" if random.random() < positives else "no" for _ in range(60)]
        chances = [recall if gold == "yes" else alarms for gold in golds]
        test = evaluation(BINARY, golds, ["yes" if random.random() < c else "no" for c in chances])
        low, high = test.scorer.interval(test.counts)
        covered += low <= recall <= high
    assert covered >= 90


def test_a_perfect_score_on_few_positives_is_not_certain():
    few, many = (binary(2 * n, n, ())[2].summary()["interval"] for n in (4, 400))
    assert few[0] < 0.8 < 0.99 < many[0] < few[1] == many[1] == 1


def test_a_large_sample_gets_the_textbook_interval():
    test = binary(2500, 1250, range(0, 2500, 5), "accuracy")[2]
    assert test.summary()["interval"] == pytest.approx((0.8 - 0.0157, 0.8 + 0.0157), abs=0.002)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_interval_holds_its_score_and_the_objective_agrees_with_its_metric(kind):
    random = Random(0)
    golds = [any_value(kind, random) for _ in range(80)]
    values = [random.choice([gold, any_value(kind, random)]) for gold in golds]
    summary = evaluation(kind, golds, values).summary()
    assert summary["interval"] == summary["intervals"][kind.default_metric]
    for name, (low, high) in summary["intervals"].items():
        assert 0 <= low <= summary["metrics"][name] <= high <= 1
