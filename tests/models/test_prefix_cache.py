"""The fixed part of a prompt is paid for in full once, whatever its shape."""

import pytest

from promptopt.models import Message, Request
from tests.models.kit import ANTHROPIC, LONG, OPENAI, SHORT, ask, rows


def examples(numbers):
    pairs = ((Message("user", f"example post {n}"), Message("assistant", "no")) for n in numbers)
    return tuple(message for pair in pairs for message in pair)


@pytest.mark.parametrize("retrieved", [0, 3])
@pytest.mark.parametrize(
    "prefix", [SHORT + examples(range(300)), LONG[:1]], ids=["turns", "system"]
)
@pytest.mark.parametrize("name", [OPENAI, "responses", "azure:mine", ANTHROPIC])
def test_the_prefix_is_written_once_and_then_read(server, cache, name, prefix, retrieved):
    if name == "responses":
        name, server.rules.responses_only = OPENAI, True
    requests = [
        Request(prefix, (*examples(range(n, n + retrieved)), Message("user", f"row {n}")))
        for n in range(5)
    ]
    first, *rest = (answer.tokens for answer in ask(cache, name, requests)[0])
    assert first.cache_writes > 0.97 * first.input
    assert {(tokens.cached, tokens.cache_writes) for tokens in rest} == {(first.cache_writes, 0)}


def test_a_gateway_that_bills_cache_writes_gets_a_breakpoint(server, cache):
    *_, last = ask(cache, "fake:m", rows(5, LONG), concurrency=1)[0]
    assert last.tokens.cached > 2000 and not last.tokens.cache_writes


def test_other_servers_get_no_field_of_openais(server, cache):
    server.rules.shortest_cached = 10**6
    ask(cache, "fake:m", rows(3, LONG))
    assert not any("prompt_cache" in str(seen.body) for seen in server.requests)


def test_a_model_without_breakpoints_keeps_its_cache_key(server, cache):
    server.rules.rejects = ("prompt_cache_options",)
    assert ask(cache, OPENAI, rows(2, LONG))[1].dropped == {OPENAI: ["prompt_cache"]}
    assert len({seen.body["prompt_cache_key"] for seen in server.requests}) == 1


@pytest.mark.parametrize(
    ("prefix", "shortest", "warnings"), [(LONG, 10**6, 1), (LONG, 1024, 0), (SHORT, 1024, 0)]
)
def test_a_long_run_with_no_cached_tokens_is_reported(
    server, cache, caplog, prefix, shortest, warnings
):
    server.rules.shortest_cached = shortest
    ask(cache, OPENAI, rows(60, prefix))
    assert caplog.text.count("no cached tokens") == warnings
