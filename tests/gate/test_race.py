"""The race, on simulated labellers whose true quality is known."""

import asyncio
from random import Random

import pytest

from promptopt.data.rows import Row
from promptopt.errors import BudgetSpent
from promptopt.gate.evidence import FIRST_LOOK, Answers, Evidence
from promptopt.gate.race import Candidate, race
from promptopt.kinds.base import Prediction
from tests.gate.scripted import BINARY, flipped

DEV, TRAIN = 100, 300


class World:
    """Seeded rows, a third of them positive, and prompts that are wrong on chosen ones."""

    def __init__(self, seed, train=TRAIN):
        self.random, self.size = Random(seed), DEV + train
        self.golds = ["yes" if self.random.random() < 1 / 3 else "no" for _ in range(self.size)]
        rows = [Row(str(at), gold) for at, gold in enumerate(self.golds)]
        self.evidence = Evidence(BINARY, rows[:DEV], rows[DEV:], None, seed)
        self.calls_left = float("inf")

    def some(self, share, of=None):
        return {at for at in sorted(of or range(self.size)) if self.random.random() < share}

    def prompt(self, wrong, unseen=list):
        values = flipped(self.golds, wrong)

        async def predict(rows, on_train):
            assert all((int(row.text) >= DEV) == on_train for row in rows)
            self.calls_left -= len(rows)
            if self.calls_left < 0:
                raise BudgetSpent("The cap is spent.")
            return [Prediction(values[int(row.text)]) for row in rows]

        return Answers(self.evidence, predict, unseen)

    def race(self, wrong, *candidates, tried=None):
        return asyncio.run(race(self.prompt(wrong), candidates, tried=tried or len(candidates)))


@pytest.mark.parametrize("default", [False, True])
def test_a_labeller_that_flips_a_coin_rarely_wins(default):
    wins = 0
    for seed in range(25):
        world = World(seed, train=100)
        rivals = [Candidate(world.prompt(world.some(0.5)), default=default) for _ in range(3)]
        wins += world.race(world.some(0.5), *rivals) is not None
        assert all(rival.why and rival.gain.rows >= FIRST_LOOK for rival in rivals)
    assert wins <= 5


@pytest.mark.parametrize("seed", range(5))
def test_a_clear_winner_wins_as_soon_as_it_has_had_dev(seed):
    world = World(seed)
    wrong = world.some(0.4)
    rivals = [Candidate(world.prompt(world.some(0.4))) for _ in range(3)]
    best = Candidate(world.prompt(world.some(0.1, wrong)))
    assert world.race(wrong, *rivals, best) is best
    assert len(best.answers.known) == DEV


@pytest.mark.parametrize("seed", range(5))
def test_the_cheaper_of_two_equals_is_kept(seed):
    world = World(seed)
    wrong = world.some(0.4)
    fewer = world.some(0.3, wrong)
    rivals = [Candidate(world.prompt(fewer), cost=cost) for cost in world.random.sample([1, 3], 2)]
    assert world.race(wrong, *rivals).cost == 1


def test_even_a_hopeless_candidate_gets_the_first_look_and_no_more():
    world = World(0)
    hopeless = Candidate(world.prompt(world.some(0.9)))
    assert world.race(world.some(0.1), hopeless) is None
    assert len(hopeless.answers.known) == FIRST_LOOK and "did not help" in hopeless.why


def test_dev_vetoes_a_gain_on_train():
    world = World(0)
    wrong = world.some(0.3, range(DEV, world.size))
    candidate = Candidate(world.prompt({world.evidence.order[DEV - 1]}), default=True)
    assert world.race(wrong, candidate) is None
    assert candidate.why.startswith("dev f1 fell")


def test_a_small_gain_needs_train_and_counts_for_less_after_many_tries():
    def winner(tried, unseen=list):
        world = World(0)
        wrong = set(world.evidence.order[::10])
        candidate = Candidate(world.prompt(wrong - set(world.evidence.order[::50]), unseen))
        return world.race(wrong, candidate, tried=tried)

    assert winner(1).gain.rows > DEV
    assert winner(1, unseen=lambda rows: []) is None
    assert winner(1000) is None


def test_when_the_budget_ends_the_rows_in_hand_may_show_a_winner():
    def run(calls):
        world = World(0)
        wrong, world.calls_left = world.some(0.4), calls
        rivals = [Candidate(world.prompt(set()), cost=cost) for cost in (2, 1)]
        return world.race(wrong, *rivals), rivals

    winner, (dear, cheap) = run(2 * DEV + FIRST_LOOK)
    assert winner is cheap and dear.gain.rows == FIRST_LOOK and dear.why
    with pytest.raises(BudgetSpent):
        run(DEV)
