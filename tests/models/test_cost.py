import asyncio

import pytest
from genai_prices import Usage as PricedUsage
from genai_prices import calc_price

from promptopt.errors import InputError
from promptopt.models import Models, Tokens, Usage
from promptopt.models.endpoints import Endpoint
from promptopt.models.prices import price_of
from tests.fake_server import Reply, by_schema
from tests.models.kit import ANTHROPIC, LONG, OPENAI, ask, choice, request, rows


@pytest.mark.parametrize("size", [3_000, 100_000, 100_001, 400_000])
@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC, "gemini:gemini-3.8-flash", "xai:grok-4.7"])
def test_prices_agree_with_the_price_table_in_every_tier(cache, name, size):
    endpoint = Endpoint.of(name)
    usage = PricedUsage(
        input_tokens=size, cache_read_tokens=1000, cache_write_tokens=500, output_tokens=70
    )
    expected = float(calc_price(usage, endpoint.model).total_price)
    price = price_of(endpoint)
    assert price.cost(Tokens(size, 1000, 500, 70)) == pytest.approx(expected)
    assert price.bound(size, 70) > expected


def test_an_azure_deployment_is_priced_by_its_name(cache, monkeypatch):
    monkeypatch.setenv("AZURE_BASE_URL", "https://example.openai.azure.com/openai/v1/")
    assert price_of(Endpoint.of("azure:gpt-6-luna")).cost(Tokens(output=10**6)) == 0.5
    assert price_of(Endpoint.of("azure:our-deployment")) is None


def test_a_stated_price_keeps_the_premium_on_cache_writes(cache, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_PRICES", "4,0.2,20")
    assert price_of(Endpoint.of("anthropic:new")).cost(Tokens(10**6, cache_writes=10**6)) == 5


@pytest.mark.parametrize("stated", ["1", "1,2,x", "1,-1,1", "1,nan,1"])
def test_bad_prices_are_refused(server, cache, monkeypatch, stated):
    monkeypatch.setenv("FAKE_PRICES", stated)
    with pytest.raises(InputError, match="FAKE_PRICES"):
        ask(cache, "fake:m", [])


def test_an_unknown_price_is_never_zero(server, cache):
    usage = ask(cache, "fake:m", [request()])[1].usage
    assert usage.cost is None and (usage + Usage(1, cost=2.0)).as_dict()["cost"] is None


@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC])
def test_the_prefix_is_written_once_then_read(server, cache, name):
    server.latency = 0.01
    usage = ask(cache, name, rows(100, LONG))[1].usage
    assert [seen.usage["writes"] > 0 for seen in server.requests] == [True] + [False] * 99
    assert server.most_at_once > 1
    assert usage.input_tokens == sum(seen.usage["input"] for seen in server.requests)
    assert usage.cached_tokens == 99 * server.requests[0].usage["writes"]
    assert usage.cost < (0.1 * usage.input_tokens + 0.5 * usage.output_tokens) / 1e6 / 5


@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC])
def test_usage_is_split_by_model_and_stage(server, cache, name):
    server.reply = lambda *_: Reply("four", reasoning=20)
    requests = [*rows(2, stage="filter"), request(stage="analyst", reasoning=True)]
    breakdown = ask(cache, name, requests)[1].breakdown
    counts = {k: (u.calls, u.output_tokens, u.reasoning_tokens) for k, u in breakdown.items()}
    assert counts == {(name, "filter"): (2, 42, 40), (name, "analyst"): (1, 21, 20)}


def test_an_estimate_skips_cached_and_repeated_requests_and_prices_the_prefix(server, cache):
    server.reply = by_schema
    requests = [choice(f"row {number}", LONG) for number in range(50)]
    ask(cache, OPENAI, requests[:10])

    async def main():
        async with Models(cache) as models:
            return models.get(OPENAI).estimate(requests * 2)

    estimate = asyncio.run(main())
    actual = ask(cache.with_name("fresh"), "openai:gpt-6.1-terra", requests[10:])[1].usage
    assert estimate.calls == 40
    assert estimate.cached_tokens == pytest.approx(actual.cached_tokens, rel=0.01)
    assert ask(cache, OPENAI, requests * 2, dry_run=True)[1].usage == estimate
    halved = ask(cache, OPENAI, requests, dry_run=True, batch=True)[1].usage
    assert halved.cost == pytest.approx(estimate.cost / 2)


def test_a_dry_run_needs_no_key_and_leaves_no_trace(cache):
    answers, models = ask(cache, OPENAI, [request(), request(attempt=1)], dry_run=True)
    assert [(answer.text, answer.finish) for answer in answers] == [("", "invalid")] * 2
    assert models.usage.calls == 1 and models.usage.cost > 0
    assert not cache.parent.exists()
