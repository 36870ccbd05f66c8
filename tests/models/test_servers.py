import pytest

from promptopt.errors import Stopped
from promptopt.models import Message, Tokens
from promptopt.models.http.openai_chat import ChatCompletions
from tests.fake_server import Reply, Rules, by_schema
from tests.models.kit import (
    ANTHROPIC,
    LONG,
    OPENAI,
    SCHEMA,
    SERVED,
    SHORT,
    ask,
    choice,
    in_turn,
    request,
    rows,
)


@pytest.mark.parametrize("prefix", [(), SHORT, LONG])
@pytest.mark.parametrize("name", SERVED)
def test_the_server_gets_exactly_the_messages(server, cache, name, prefix):
    sent = request('{{ "x" }} \\ 痛み \u2028 \x00', prefix)
    ask(cache, name, [sent])
    assert server.requests[0].messages == [message._asdict() for message in sent.messages]


@pytest.mark.parametrize("responses_only", [False, True])
def test_openai_stores_nothing_and_gives_probabilities(server, cache, responses_only):
    server.rules.responses_only = responses_only
    server.reply = lambda *_: Reply('{"label": "no"}', probabilities={"yes": 0.2, "no": 0.6})
    answers, _ = ask(cache, OPENAI, [choice(text, LONG, max_tokens=8) for text in "ab"])
    assert answers[1].probabilities == pytest.approx({"yes": 0.25, "no": 0.75})
    assert answers[1].tokens.cached > 2000
    seen = server.requests[-1]
    assert seen.path == ("/v1/responses" if responses_only else "/v1/chat/completions")
    assert (seen.body["store"], seen.body["temperature"], seen.schema) == (False, 0, SCHEMA)
    assert (seen.body.get("reasoning_effort") or seen.body["reasoning"]["effort"]) == "none"


def test_the_attempt_is_the_sampling_seed(server, cache):
    ask(cache, "fake:m", [request(temperature=0.7, attempt=2)])
    assert server.requests[0].body["seed"] == 2


@pytest.mark.parametrize(
    ("name", "dropped"),
    [
        ("fake:m", ["max_tokens", "effort=none", "temperature"]),
        (OPENAI, ["effort=none", "temperature"]),
        (ANTHROPIC, ["thinking=disabled", "thinking=between_tools"]),
    ],
)
def test_a_rejected_parameter_is_dropped_once_and_recorded(server, cache, name, dropped):
    server.rules.always_reasons = True
    server.reply = lambda *_: Reply("fine", reasoning=500)
    answers, models = ask(cache, name, rows(20))
    assert {answer.text for answer in answers} == {"fine"}
    assert models.dropped == {name: dropped}
    assert len(server.requests) == 20 + len(dropped)


def test_what_the_analyst_may_not_send_the_labeller_still_does(server, cache):
    ask(cache, OPENAI, [request(reasoning=True), request()], effort="high")
    _, analyst, labeller = (seen.body for seen in server.requests)
    assert analyst["reasoning_effort"] == "high" and "temperature" not in analyst
    assert labeller["temperature"] == 0


def test_one_rejected_schema_leaves_the_others_in_force(server, cache):
    ask(cache, OPENAI, [request(schema=SCHEMA | {"required": []}), request(schema=SCHEMA)])
    assert [seen.schema for seen in server.requests[1:]] == [None, SCHEMA]


def test_anthropic_gets_a_schema_without_the_bounds_it_rejects(server, cache):
    bounded = {"type": "array", "items": {"type": "string", "maxLength": 9}, "maxItems": 3}
    schema = SCHEMA | {"properties": {"label": bounded}}
    assert ask(cache, ANTHROPIC, [request(schema=schema)])[1].dropped == {}
    assert server.requests[0].schema["properties"]["label"]["type"] == "array"


def test_an_error_that_names_no_parameter_stops_the_run(server, cache):
    server.reply = lambda *_: Reply("The model `seed-reasoning` does not exist", status=404)
    with pytest.raises(Stopped, match="does not exist"):
        ask(cache, "fake:seed-reasoning", rows(9))
    assert len(server.requests) == 1


def test_a_model_that_reasons_unasked_is_given_room(server, cache):
    server.reply = lambda *_: Reply("fine", reasoning=900)
    assert ask(cache, "fake:m", [request(max_tokens=16)])[0][0].text == "fine"


@pytest.mark.parametrize("tokens", [300, 4000])
def test_reasoning_in_the_text_is_given_room_and_replayed(server, cache, tokens):
    server.reply = lambda *_: "Hmm " * tokens + '</think>\n{"label": "no"}'
    requests = [choice(text, max_tokens=19) for text in "ab"]
    for calls in (5 if tokens > 2048 else 3, 0):
        answers, models = ask(cache, "fake:m", requests)
        assert {answer.text for answer in answers} == {'{"label": "no"}'}
        assert models.usage.calls == calls


@pytest.mark.parametrize(
    ("reply", "finish"),
    [
        (Reply(reasoning_text='{"label": "no"}'), "stop"),
        (Reply(reasoning_text='```json\n{"label": "no"}\n```'), "stop"),
        (Reply(reasoning_text='{"label": "yes"}? Hm.</think>{"label": "no"}'), "stop"),
        (Reply(reasoning_text='Perhaps {"label": "no"}'), "invalid"),
        (Reply(reasoning_text='{"label": "no"}', finish="cut_off"), "cut_off"),
        (Reply('{"label": "no"}', reasoning_text='{"label": "yes"}'), "stop"),
        (Reply('{"label": "no"}' + " \n" * 9000), "stop"),
        (Reply('{"label": "no"' + " \n" * 9000), "cut_off"),
    ],
)
def test_a_whole_answer_is_used_wherever_it_stands(server, cache, reply, finish):
    server.reply = lambda *_: reply
    [answer], models = ask(cache, "fake:m", [choice()])
    assert answer.finish == finish
    if finish == "stop":
        assert (answer.text, models.usage.calls) == ('{"label": "no"}', 1)


def test_an_answer_may_quote_a_reasoning_tag(server, cache):
    server.reply = lambda *_: '{"quote": "</think> now"}'
    assert ask(cache, "fake:m", [request()])[0][0].text == '{"quote": "</think> now"}'


@pytest.mark.parametrize("name", SERVED)
def test_room_for_reasoning_shrinks_to_fit_the_context(server, cache, name):
    server.rules.context = 4096
    assert ask(cache, name, [request(reasoning=True)])[0][0].finish == "stop"


@pytest.mark.parametrize("name", SERVED)
def test_an_over_long_request_fails_alone_and_is_asked_again_later(server, cache, caplog, name):
    server.rules.context, server.reply = 1000, by_schema
    requests = [request("long " * 2000), request(), request(" ")]
    answers, models = ask(cache, name, requests)
    assert [answer.finish for answer in answers] == ["too_long", "stop", "stop"]
    assert models.usage.calls == 2 and "1000" in caplog.text
    server.rules.context = 100_000
    assert ask(cache, name, requests)[0][0].finish == "stop"


@pytest.mark.parametrize(
    ("name", "reply", "finish"),
    [
        *((name, Reply("No", finish="refused"), "refused") for name in SERVED),
        *((name, Reply(" "), "invalid") for name in SERVED),
        ("fake:m", Reply("Filtered", status=400, code="content_filter"), "refused"),
        (OPENAI, Reply("x", finish="content_filter"), "refused"),
        (OPENAI, Reply("x", finish="tool_calls"), "invalid"),
        (ANTHROPIC, Reply("x", finish="stop_sequence"), "stop"),
        (ANTHROPIC, Reply("x", finish="max_tokens"), "cut_off"),
        (ANTHROPIC, Reply("x", finish="tool_use"), "invalid"),
        (ANTHROPIC, Reply("x", finish="pause_turn"), "invalid"),
        (ANTHROPIC, Reply("x", finish="schema_enforcement_failed"), "invalid"),
        (ANTHROPIC, Reply("x", finish="model_context_window_exceeded"), "too_long"),
        (ANTHROPIC, Reply("x", finish="a_future_reason"), "invalid"),
    ],
)
def test_each_way_to_finish(server, cache, name, reply, finish):
    server.reply = lambda *_: reply
    assert ask(cache, name, [request()])[0][0].finish == finish


def test_responses_reports_refusals_and_cut_off_answers(server, cache):
    server.rules.responses_only = True
    server.reply = in_turn(Reply("No", finish="refused"), "long " * 2000)
    assert [answer.finish for answer in ask(cache, OPENAI, rows(2))[0]] == ["refused", "cut_off"]


def test_inline_reasoning_is_removed_and_unlisted_reasoning_is_counted():
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 42}
    message = {"content": "<think>\nHmm.</think>\n\nyes"}
    answer = ChatCompletions("m", None).read(
        {"choices": [{"message": message}], "usage": usage}, ()
    )
    assert (answer.text, answer.tokens) == ("yes", Tokens(10, output=32, reasoning=30))


@pytest.mark.parametrize(
    ("name", "rules", "billed"),
    [
        ("fake:m", Rules(logprobs=False), 1),
        (OPENAI, Rules(always_reasons=True), 0),
        (ANTHROPIC, Rules(), 0),
    ],
)
def test_needing_probabilities_stops_when_there_are_none(server, cache, name, rules, billed):
    server.rules, server.reply = rules, by_schema
    with pytest.raises(Stopped, match="probabilities"):
        ask(cache, name, [choice(text, needs_probabilities=True) for text in "abcdef"])
    assert server.counts["answered"] == billed
    assert ask(cache, name, [choice()])[0][0].finish == "stop"


def test_one_answer_without_probabilities_fails_alone(server, cache):
    server.reply = in_turn('{"label": "yes"}', "Maybe?")
    answers, _ = ask(cache, "fake:m", [choice(text, needs_probabilities=True) for text in "ab"])
    assert [answer.finish for answer in answers] == ["stop", "invalid"]


def examples(count):
    pair = (Message("user", "word " * 40), Message("assistant", "no"))
    return SHORT + pair * count


@pytest.mark.parametrize(
    ("sent", "finish"),
    [
        (request("word " * 700), "stop"),
        (request("word " * 850), "too_long"),
        (request("word " * 5000), "too_long"),
        (request("word " * 100, examples(10)), "stop"),
        (request("word " * 400, examples(10)), "too_long"),
    ],
)
def test_an_answer_to_a_prompt_that_ollama_cut_is_refused(server, cache, caplog, sent, finish):
    server.rules, server.reply = Rules(truncates=True, context=1024), by_schema
    assert ask(cache, "ollama:m", [sent])[0][0].finish == finish
    assert ("OLLAMA_CONTEXT_LENGTH" in caplog.text) == (finish == "too_long")


def test_a_prefix_too_long_for_ollama_stops_the_run(server, cache):
    server.rules = Rules(truncates=True, context=1024)
    with pytest.raises(Stopped, match="OLLAMA_CONTEXT_LENGTH"):
        ask(cache, "ollama:m", rows(9, examples(30)))
    assert len(server.requests) == 1
