"""The layer around an in-process engine, here a scripted one."""

import asyncio

import pytest

from promptopt.errors import BudgetSpent
from promptopt.models import Answer, Budget, Tokens, endpoints
from tests.models.kit import ask, asked, rows


class Engine:
    def __init__(self, name, engine):
        self.identity = f"{name} {engine}"
        self.held = self.most_held = self.calls = 0
        self.closed = False
        Engine.last = self

    async def ask(self, request):
        self.calls += 1
        self.held += 1
        self.most_held = max(self.most_held, self.held)
        await asyncio.sleep(0.01)
        self.held -= 1
        return Answer(request.turns[-1].content, tokens=Tokens(5, output=1))

    async def close(self):
        self.closed = True


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    monkeypatch.setitem(endpoints.ENGINES, "local", f"{__name__}:Engine")


@pytest.mark.slow
def test_an_engine_gets_thousands_of_requests_at_once_for_nothing(cache):
    answers, models = ask(cache, "local:m", rows(3000), local_only=True, budget=Budget(max_cost=0))
    assert [answer.text for answer in answers] == asked(rows(3000))
    assert (Engine.last.most_held, Engine.last.closed, models.usage.cost) == (3000, True, 0)


def test_an_engine_gets_its_own_settings_and_they_part_the_cache(cache):
    engines = [{}, {"vllm": {"dtype": "float32"}}, {"local": {"dtype": "float32"}}]
    assert [ask(cache, "local:m", rows(1), engine=e)[1].usage.calls for e in engines] == [1, 0, 1]


def test_the_call_cap_holds_for_an_engine(cache):
    with pytest.raises(BudgetSpent):
        ask(cache, "local:m", rows(3000), budget=Budget(max_calls=100))
    assert Engine.last.calls == 100
    assert ask(cache, "local:m", rows(100))[1].usage.calls == 0
