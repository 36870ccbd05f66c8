"""Servers that reject part of a request, in words that may not say which part."""

import pytest

from promptopt.errors import InputError, Stopped
from promptopt.kinds.base import closed_object
from promptopt.models import Message
from tests.fake_server import Reply, Rules, by_schema
from tests.models.kit import (
    ANTHROPIC,
    LONG,
    OPENAI,
    SCHEMA,
    SERVED,
    SHORT,
    ask,
    asked,
    choice,
    echo,
    request,
    rows,
    texts,
)

WORDS = {"type": "array", "items": {"type": "string"}, "maxItems": 5}
NESTED = closed_object({"groups": {"type": "array", "items": WORDS, "maxItems": 9}})


@pytest.mark.parametrize("errors", ["plain", "bare", "wrapped"])
def test_only_what_the_server_rejects_is_dropped(server, cache, errors):
    efforts = ("low", "medium", "high")
    server.rules = Rules(efforts=efforts, rejects=("seed",), nested_bounds=False, errors=errors)
    requests = rows(20, schema=NESTED, temperature=0.5)
    answers, models = ask(cache, "fake:m", requests)
    assert texts(answers) == asked(requests)
    # The simulation, like OpenAI, takes no temperature from a model that reasons.
    assert set(models.dropped["fake:m"]) == {"effort=none", "temperature", "seed", "schema_bounds"}
    last = server.requests[-1]
    assert last.body["reasoning_effort"] == "low"
    assert last.schema["properties"]["groups"]["items"]["type"] == "array"


def test_requests_that_meet_a_bare_rejection_together_are_all_answered(server, cache):
    server.rules = Rules(rejects=("top_logprobs",), errors="bare")
    requests = [choice("a post", (Message("system", f"Prompt {n}"),)) for n in range(6)]
    assert {answer.finish for answer in ask(cache, "fake:m", requests)[0]} == {"stop"}


def test_nothing_is_dropped_when_no_parameter_is_at_fault(server, cache, caplog):
    def reply(messages, schema):
        return Reply("No.", status=400) if "Label" in messages[0]["content"] else "fine"

    server.reply = reply
    with pytest.raises(Stopped, match=r"400: No\."):
        ask(cache, "fake:m", [choice()])
    assert "going on without" not in caplog.text


@pytest.mark.parametrize("prefix", [SHORT, LONG])
def test_without_a_system_role_its_text_opens_the_first_turn(server, cache, prefix):
    server.rules.system_role = False
    sent = request("a post", prefix)
    assert ask(cache, "fake:m", [sent])[1].dropped == {"fake:m": ["system_role"]}
    system, first, *rest = sent.messages
    expected = [Message("user", f"{system.content}\n\n{first.content}"), *rest]
    assert server.requests[-1].messages == [message._asdict() for message in expected]


@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC])
def test_the_highest_effort_is_sent_or_else_the_nearest(server, cache, name):
    ask(cache, name, [request("a", reasoning=True)], effort="max")
    assert "'max'" in str(server.requests[-1].body)
    server.rules.efforts = ("low", "medium", "high")
    ask(cache, name, [request("b", reasoning=True)], effort="max")
    assert "'high'" in str(server.requests[-1].body)


@pytest.mark.parametrize("responses_only", [False, True])
def test_packed_rows_with_many_classes_keep_their_schema(server, cache, responses_only):
    server.rules.responses_only = responses_only
    one = closed_object({"label": {"type": "string", "enum": [f"c{n}" for n in range(77)]}})
    packed = closed_object({str(number): one for number in range(20)})
    ask(cache, OPENAI, [request(schema=packed)])
    assert server.requests[-1].schema == packed


def test_an_answer_that_misses_the_schema_is_asked_for_without_it(server, cache):
    def reply(messages, schema):
        if schema and messages[-1]["content"] == "row 0":
            return Reply("It does not fit the schema.", status=400, code="json_validate_failed")
        return echo(messages, schema)

    server.reply = reply
    answers, models = ask(cache, "fake:m", rows(2, schema=SCHEMA))
    assert (texts(answers), models.dropped) == (["row 0", "row 1"], {})
    assert [seen.schema for seen in server.requests] == [SCHEMA, None, SCHEMA]


@pytest.mark.parametrize("name", SERVED)
def test_extra_fields_come_from_the_environment(server, cache, monkeypatch, name):
    variable = f"{name.split(':')[0].upper()}_EXTRA_BODY"
    server.rules.requires, server.reply = {"enable_thinking": False}, by_schema
    with pytest.raises(Stopped, match=f"enable_thinking must be.*{variable}"):
        ask(cache, name, [choice()])
    monkeypatch.setenv(variable, '{"enable_thinking": false}')
    assert ask(cache, name, [choice()])[0][0].finish == "stop"


def test_extra_fields_merge_remove_and_change_the_cache_key(server, cache, monkeypatch):
    ask(cache, ANTHROPIC, [choice()])
    extra = '{"thinking": null, "output_config": {"effort": "low"}}'
    monkeypatch.setenv("ANTHROPIC_EXTRA_BODY", extra)
    ask(cache, ANTHROPIC, [choice()])
    _, seen = server.requests
    assert "thinking" not in seen.body and seen.body["output_config"].keys() == {"effort", "format"}


@pytest.mark.parametrize("extra", ["top_k=1", "[1]", '{"max_tokens": 9}', '{"messages": []}'])
def test_bad_extra_fields_are_refused(server, cache, monkeypatch, extra):
    monkeypatch.setenv("FAKE_EXTRA_BODY", extra)
    with pytest.raises(InputError, match="FAKE_EXTRA_BODY"):
        ask(cache, "fake:m", [request()])
