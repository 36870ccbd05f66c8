import asyncio

import pytest

from promptopt.data.rows import Span
from promptopt.gate.screen import screen
from tests.gate.scripted import KINDS, Labeller, binary, evaluation, flipped

MISSES, ALARMS = set(range(24)), set(range(48, 56))
WRONG = MISSES | ALARMS
GOLDS, VALUES, TRAIN = binary(96, 48, WRONG)
RARE = [0.05] * 48 + [0.95] * 48


def look(values, train=TRAIN, weights=None, **options):
    labeller = Labeller(values)
    options = {"targets": (), "at_risk": (), "skip": (), "seed": 0, **options}
    weights = weights or [1.0] * len(values)
    return asyncio.run(screen(train, weights, labeller, **options)), labeller


def test_an_edit_that_fixes_everything_passes_on_a_few_dozen_rows():
    result, labeller = look(GOLDS)
    assert result.passed
    assert len(labeller.asked) == len(set(labeller.asked)) == 40
    assert result.gain == pytest.approx(1 - TRAIN.score)
    assert (set(result.fixed), result.broken) == (WRONG & set(result.predictions), [])
    assert (
        result.reason
        == "on train it fixed 20 of 20 errors and broke 0 of 40 rows (f1 about +0.400)"
    )


@pytest.mark.parametrize("fixes", [(), (3,)])
def test_an_edit_that_fixes_one_row_or_none_fails_before_any_right_row_is_asked(fixes):
    result, labeller = look(flipped(VALUES, fixes), targets=[3])
    assert not result.passed
    assert result.fixed == list(fixes)
    assert set(labeller.asked) <= WRONG


def test_weights_decide_whether_saying_yes_to_everything_pays():
    even, rare = (look(["yes"] * 96, weights=weights)[0] for weights in (None, RARE))
    assert even.passed
    assert even.gain == pytest.approx(2 / 3 - 0.6)
    assert not rare.passed
    assert rare.gain == pytest.approx(0.1 / 1.05 - 0.05 / (0.075 + 0.95 / 6))


def test_one_heavy_broken_row_does_not_sink_a_big_win():
    golds, _, train = binary(96, 48, MISSES)
    negative = max(look(golds, train)[1].asked)
    result, _ = look(flipped(golds, {negative}), train, [0.02] * 48 + [0.98] * 48)
    assert result.broken == [negative]
    assert result.gain < 0
    assert result.passed


def test_targets_and_rows_at_risk_are_asked_and_skipped_rows_never():
    targets, at_risk, skip = {0, 1, 2, 55}, {30, 31, 95}, {2, 31, *range(5, 20), *range(60, 90)}
    _, labeller = look(GOLDS, targets=targets, at_risk=at_risk, skip=skip)
    assert set(labeller.asked) >= (targets | at_risk) - skip
    assert not skip.intersection(labeller.asked)


def test_flagged_rows_speak_only_for_themselves():
    changed = flipped(VALUES, {0, 1, 2, 3, 95})
    result, _ = look(changed, targets=[0, 1, 2, 3], at_risk=[95])
    assert result.gain == pytest.approx(evaluation(KINDS["binary"], GOLDS, changed).score - 0.6)
    assert (result.passed, result.fixed, result.broken) == (True, [0, 1, 2, 3], [95])


def test_candidates_with_the_same_targets_meet_the_same_rows():
    first, second = (look(values, targets=[4, 5])[1] for values in (GOLDS, ["yes"] * 96))
    assert first.steps == second.steps != look(GOLDS, targets=[4, 5], seed=1)[1].steps


def test_with_no_errors_to_try_only_breakage_fails():
    golds, _, train = binary(96, 48, ())
    assert look(golds, train)[0].passed
    assert not look(["no"] * 96, train)[0].passed
    result, labeller = look(golds, train, skip=range(96))
    assert (result.passed, labeller.steps) == (True, [])


def test_a_row_that_gets_partly_better_counts_as_fixed():
    gold = (Span(7, 8, "x"), Span(11, 12, "x"))
    result, _ = look([gold[:1]] * 12, evaluation(KINDS["spans"], [gold] * 12, [()] * 12))
    assert (result.passed, result.fixed) == (True, list(range(12)))
    assert result.gain == pytest.approx(2 / 3)


def test_failed_answers_are_breaks():
    result, _ = look([gold if at in WRONG else None for at, gold in enumerate(GOLDS)])
    assert not result.passed
    assert len(result.broken) == 20
