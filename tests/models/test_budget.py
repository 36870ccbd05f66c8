import asyncio
import math

import pytest

from promptopt.errors import BudgetSpent, InputError
from promptopt.models import Budget, Models, record_consent
from tests.fake_server import FAULTS, faulty
from tests.models.kit import OPENAI, ask, echo, kill_when, request, rows, start


@pytest.fixture
def dollar_a_token(monkeypatch):
    """Only output is priced, so a call's bound is its `max_tokens`."""
    monkeypatch.setenv("FAKE_PRICES", "0,0,1000000")


def test_the_call_cap_counts_calls_in_flight_and_resumes(server, cache):
    server.latency = 0.01
    for _ in range(2):
        with pytest.raises(BudgetSpent, match="--max-calls"):
            ask(cache, "fake:m", rows(100), budget=Budget(max_calls=40, run="r"))
        assert len(server.requests) == 40
    _, models = ask(cache, "fake:m", rows(100), budget=Budget(max_calls=105, run="r"))
    assert (models.usage.calls, models.spent.calls, models.left) == (60, 100, (5, None))
    assert models.spent.cost is None


def test_other_runs_and_cached_answers_use_none_of_the_cap(server, cache):
    ask(cache, "fake:m", rows(5), budget=Budget(run="first"))
    _, models = ask(cache, "fake:m", rows(6), budget=Budget(max_calls=1, run="second"))
    assert models.spent.calls == 1


def test_reservations_make_calls_wait_and_do_not_stop_them(server, cache, dollar_a_token):
    server.reply, server.latency = (lambda *_: "ok"), 0.005
    _, models = ask(cache, "fake:m", rows(20, max_tokens=30), budget=Budget(max_cost=100))
    assert (models.usage.cost, models.left, server.most_at_once) == (20, (None, 80), 3)


def test_the_cost_cap_holds_when_every_answer_is_as_long_as_it_may_be(
    server, cache, dollar_a_token
):
    server.reply = lambda *_: "x" * 120
    with pytest.raises(BudgetSpent, match="--max-cost"):
        ask(cache, "fake:m", rows(20, max_tokens=30), budget=Budget(max_cost=100))
    assert sum(seen.usage["output"] for seen in server.requests) == 90


def test_the_bound_covers_the_room_added_for_reasoning(server, cache):
    with pytest.raises(BudgetSpent):
        ask(cache, OPENAI, [request(reasoning=True)], budget=Budget(max_cost=0.01))
    assert ask(cache, OPENAI, [request()], budget=Budget(max_cost=0.01))[1].usage.calls == 1


@pytest.mark.slow
def test_the_cap_covers_calls_lost_to_a_kill(server, cache):
    server.latency = 0.02
    process = start(cache, "fake:m", 500, "budget=Budget(200, run='r'), concurrency=8")
    kill_when(process, lambda: len(server.requests) > 30)
    server.latency = 0
    with pytest.raises(BudgetSpent):
        ask(cache, "fake:m", rows(500), budget=Budget(200, run="r"))
    assert 192 <= len(server.requests) <= 200


def test_a_lost_reply_counts_against_the_cap_and_a_429_does_not(server, cache):
    server.reply = faulty(echo, 0.3, ("429", "reset"))
    with pytest.raises(BudgetSpent):
        ask(cache, "fake:m", rows(100), budget=Budget(50, run="r"))
    assert sum(seen.reply != FAULTS["429"] for seen in server.requests) == 50
    assert ask(cache, "fake:m", [], budget=Budget(60, run="r"))[1].left == (10, None)


@pytest.mark.parametrize(
    ("budget", "kept"), [(Budget(max_calls=10), (4, 0)), (Budget(max_cost=10), (0, 4))]
)
def test_what_is_held_back_can_be_spent_afterwards(server, cache, dollar_a_token, budget, kept):
    server.reply = lambda *_: "ok"

    async def main():
        async with Models(cache, budget=budget) as models:
            model = models.get("fake:m")
            with models.holding_back(*kept), pytest.raises(BudgetSpent, match="kept back"):
                await model.ask_all(rows(10, max_tokens=1))
            assert len(server.requests) == 6
            assert len(await model.ask_all(rows(10, max_tokens=1))) == 10

    asyncio.run(main())


def test_a_cost_cap_needs_a_known_price(cache, monkeypatch):
    monkeypatch.setenv("LAB_BASE_URL", "https://models.invalid/v1")
    record_consent("lab:m")
    with pytest.raises(InputError, match="LAB_PRICES"):
        ask(cache, "lab:m", [], budget=Budget(max_cost=1))
    monkeypatch.setenv("LAB_PRICES", "1,0.1,5")
    assert ask(cache, "lab:m", [], budget=Budget(max_cost=1))[1].left == (None, 1)


@pytest.mark.parametrize("cap", [-1, math.nan, math.inf])
def test_a_cap_that_could_never_bind_is_refused(cap):
    with pytest.raises(InputError):
        Budget(max_cost=cap)
