import asyncio
from random import Random

import pytest

from promptopt.gate.dev import challenge
from tests.gate.scripted import KINDS, Labeller, any_value, binary, evaluation, flipped

OBJECTIVES = [
    (name, objective)
    for name, kind in KINDS.items()
    for objective in [
        *evaluation(kind, [any_value(kind, Random(0))], [None]).summary()["metrics"],
        *["f2", "f0.5", f"{kind.default_metric}/language", "f2/language"],
    ]
]
WRONG = {*range(20), *range(380, 400)}


def decide(current, values, **options):
    labeller = Labeller(values)
    return asyncio.run(challenge(current, labeller, **options)), labeller


def contest(kind, objective, random):
    """A current version and a close rival, both with some failed rows."""

    def stirred(values, golds, share):
        return [
            random.choice([gold, gold, any_value(kind, random), None])
            if random.random() < share
            else value
            for value, gold in zip(values, golds, strict=True)
        ]

    golds = [any_value(kind, random) for _ in range(random.choice([1, 9, 33, 50, 80]))]
    values = stirred(golds, golds, random.random())
    rival = stirred(values, golds, random.choice([0, 0.03, 0.1, 0.5]))
    return evaluation(kind, golds, values, objective), evaluation(kind, golds, rival, objective)


@pytest.mark.parametrize(("name", "objective"), OBJECTIVES)
def test_the_exact_stop_decides_as_a_full_pass_and_haste_only_rejects(name, objective):
    random, outcomes = Random(f"{name} {objective}"), set()
    for _ in range(40):
        current, rival = contest(KINDS[name], objective, random)
        values = [prediction.value for prediction in rival.predictions]
        margin, tie = random.choice([0, 0, 0.02]), random.random() < 0.3
        lead = round(rival.score - current.score - margin, 10)
        exact, _ = decide(current, values, hasty=False, margin=margin, tie=tie)
        hasty, _ = decide(current, values, margin=margin, tie=tie)
        assert exact.won == (lead >= 0 if tie else lead > 0)
        assert exact.won or not hasty.won
        for result in (exact, hasty):
            assert "secret" not in result.reason
            assert not result.won or result.evaluation.predictions == rival.predictions
        outcomes.add((exact.won, exact.evaluation is None))
    assert outcomes >= {(True, False), (False, True)}


def test_a_candidate_that_changes_nothing_is_settled_on_the_errors():
    _, values, current = binary(400, 80, WRONG)
    result, labeller = decide(current, values, hasty=False)
    assert not result.won
    assert result.reason == "dev f1 could not pass 0.750 (settled after 50 of 400 rows)"
    assert set(result.predictions) == set(labeller.asked) >= WRONG


def test_haste_drops_a_loser_sooner():
    _, values, current = binary(400, 80, WRONG)
    rival = flipped(values, {*WRONG, *range(100, 380, 3)})
    (exact, slowly), (hasty, quickly) = (decide(current, rival, hasty=h) for h in (False, True))
    assert not exact.won and not hasty.won
    assert len(quickly.asked) < 0.7 * len(slowly.asked)
    assert "unlikely" in hasty.reason


@pytest.mark.parametrize("seed", range(20))
def test_haste_keeps_a_clear_winner_that_breaks_a_few_rows(seed):
    random = Random(seed)
    _, values, current = binary(400, 80, WRONG)
    changed = {*random.sample(sorted(WRONG), 24), *random.sample(range(20, 380), 4)}
    result, labeller = decide(current, flipped(values, changed))
    assert result.won
    assert sorted(labeller.asked) == list(range(400))


@pytest.mark.parametrize("size", [5, 16, 31, 47, 60, 1000])
def test_steps_can_be_batched_and_are_the_same_each_time(size):
    golds, _, current = binary(size, size // 2, range(0, size, 3))
    (_, first), (_, second) = decide(current, golds), decide(current, golds)
    assert first.steps == second.steps
    assert min(map(len, first.steps)) >= min(16, size)


def test_a_gain_must_exceed_the_margin():
    _, values, current = binary(20, 10, {0, 1}, "accuracy")
    rival = flipped(values, {0})
    assert decide(current, rival, margin=0.04)[0].won
    result, _ = decide(current, rival, margin=0.05)
    assert not result.won
    assert result.reason.endswith("rose from 0.900 to 0.950, which is within the margin of 0.050")


def test_a_tie_is_enough_only_for_pruning():
    _, values, current = binary(400, 80, WRONG)
    assert not decide(current, values)[0].won
    assert decide(current, values, tie=True)[0].won
    assert decide(current, values, tie=True, confidence=0.9)[0].won
    assert not decide(current, flipped(values, {200}), tie=True)[0].won


def test_confidence_refuses_a_narrow_win_and_not_a_broad_one():
    _, values, current = binary(400, 80, WRONG)
    narrow = flipped(values, {*range(380, 389), *range(200, 208)})
    assert decide(current, narrow, hasty=False)[0].won
    result, _ = decide(current, narrow, hasty=False, confidence=0.9)
    assert not result.won
    assert "90% is needed" in result.reason
    assert decide(current, flipped(values, range(10)), confidence=0.9)[0].won


def test_nothing_is_asked_when_dev_is_already_perfect():
    golds, _, current = binary(40, 10, ())
    result, labeller = decide(current, golds)
    assert not result.won
    assert not labeller.steps
