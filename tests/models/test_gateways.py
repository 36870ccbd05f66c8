"""Servers that keep to the APIs only loosely, as gateways and test doubles do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from promptopt.errors import BudgetSpent, InputError, Stopped
from promptopt.models import Budget
from promptopt.models.http import retry
from tests.fake_server import Reply
from tests.models.kit import ANTHROPIC, OPENAI, SERVED, ask, choice, in_turn, request, rows

PAGE = '<html itemtype="http://schema.org"><title>Not here</title><p>Visit our store</p></html>'
SAID = {"message": {"content": "Yes."}}


@pytest.fixture
def gateway(server, monkeypatch):
    """Set `reply` to a function from a request's body to a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            web.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, body = web.reply(web.bodies[-1])
            self.send_response(status)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.bodies = []
        for provider in ("FAKE", "OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", f"http://127.0.0.1:{web.server_port}")
        threading.Thread(target=web.serve_forever, args=[0.005], daemon=True).start()
        yield web
        web.shutdown()


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("fake:m", {"choices": [SAID]}),
        *(("fake:m", {"choices": [SAID | {"finish_reason": f}]}) for f in ("", "STOP", "end_turn")),
        ("fake:m", {"choices": [SAID | {"logprobs": [{"token": "Yes."}]}]}),
        ("fake:m", {"choices": [SAID | {"logprobs": {"content": [{"logprob": None}]}}]}),
        (OPENAI, {"choices": [SAID], "output": None}),
        (ANTHROPIC, {"content": [{"type": "text", "text": "Yes."}]}),
    ],
)
def test_a_good_answer_in_a_loose_reply_is_used_and_paid_for_once(gateway, cache, name, body):
    gateway.reply = lambda _: (200, body)
    [answer], models = ask(cache, name, [choice()])
    assert (answer.text, answer.finish, answer.probabilities) == ("Yes.", "stop", None)
    assert len(gateway.bodies) == 1 and models.usage.input_tokens > 0


def test_a_server_that_takes_only_strings_loses_the_cache_breakpoint(gateway, cache):
    def reply(body):
        if all(isinstance(message["content"], str) for message in body["messages"]):
            return 200, {"choices": [SAID]}
        return 400, {"error": {"message": "messages[0].content must be a string"}}

    gateway.reply = reply
    assert ask(cache, OPENAI, [request()])[1].dropped == {OPENAI: ["prompt_cache"]}


@pytest.mark.parametrize("name", ["fake:m", OPENAI])
@pytest.mark.parametrize(
    ("status", "body", "calls"),
    [
        (404, PAGE, 1),
        (405, PAGE, 1),
        (200, PAGE, retry.TRIES + 1),
        (200, {"ok": True}, retry.TRIES + 1),
    ],
)
def test_an_address_without_its_path_is_named(gateway, cache, name, status, body, calls):
    gateway.reply = lambda _: (status, body)
    with pytest.raises(Stopped, match="_BASE_URL, which usually ends in /v1") as caught:
        ask(cache, name, [choice()])
    assert len(gateway.bodies) == calls and "<" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("fake:m", "/v1/"),
        ("fake:m", "/v1/chat/completions"),
        (OPENAI, "/v1/chat/completions/"),
        (ANTHROPIC, "/v1"),
        (ANTHROPIC, "/v1/messages"),
    ],
)
def test_an_address_may_end_in_the_apis_own_path(server, cache, monkeypatch, name, path):
    monkeypatch.setenv(f"{name.split(':')[0].upper()}_BASE_URL", server.root + path)
    assert ask(cache, name, [request()])[0][0].finish == "stop"


@pytest.mark.parametrize("path", ["/v 1", "/v1\x1b", "/v1?"])
def test_an_address_with_a_stray_character_is_refused(server, cache, monkeypatch, path):
    monkeypatch.setenv("OPENAI_BASE_URL", server.root + path)
    with pytest.raises(InputError, match="OPENAI_BASE_URL must be"):
        ask(cache, OPENAI, [request()])


def test_a_doubtful_first_answer_is_not_taken_for_a_model_without_probabilities(server, cache):
    server.reply = lambda *_: Reply('{"label": "yes"}', probabilities={"yes": 0.4})
    for _ in range(2):
        assert ask(cache, "fake:m", [choice(needs_probabilities=True)])[0][0].finish == "invalid"
    assert len(server.requests) == 1


def rejecting(text, status=400):
    """The error quotes words that name parameters, as a post may."""
    rejection = Reply("Risky: my temperature rose at the store, thinking of it", status=status)
    return lambda messages, _: rejection if messages[-1]["content"] == text else "fine"


@pytest.mark.parametrize("status", [400, 403])
@pytest.mark.parametrize("name", SERVED)
def test_a_text_that_is_turned_away_fails_alone(server, cache, caplog, name, status):
    server.reply = rejecting("row 1", status)
    answers, models = ask(cache, name, rows(3))
    assert [answer.finish for answer in answers] == ["stop", "refused", "stop"]
    assert (models.dropped, models.usage.calls) == ({}, 3) and "Risky" in caplog.text
    server.reply = lambda *_: "fine"
    assert ask(cache, name, rows(3))[0][1].finish == "stop"


def test_the_harmless_call_keeps_to_the_cap(server, cache):
    server.reply = rejecting("row 1")
    with pytest.raises(BudgetSpent):
        ask(cache, "fake:m", rows(3), budget=Budget(max_calls=2), concurrency=1)
    assert server.counts["answered"] == 2


@pytest.mark.parametrize("name", SERVED)
def test_a_server_that_turns_every_text_away_stops_the_run(server, cache, name):
    server.reply = in_turn("fine", Reply("This account is suspended", status=400))
    with pytest.raises(Stopped, match="suspended"):
        ask(cache, name, rows(9))


def test_a_text_that_a_batch_turns_away_stops_it_with_a_remedy(server, cache):
    server.reply = lambda *_: Reply("Risky", status=400)
    with pytest.raises(Stopped, match=r"Risky.*Without --batch"):
        ask(cache, OPENAI, rows(1), batch=True)


@pytest.mark.parametrize(
    ("message", "reasoning", "grows"),
    [
        ("Could not finish because max_tokens or model output limit was reached.", False, True),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", True, False),
    ],
)
def test_a_complaint_about_the_size_of_the_cap_keeps_the_cap(
    server, cache, message, reasoning, grows
):
    server.reply = in_turn(Reply(message, status=400), "fine")
    [answer], models = ask(cache, "fake:m", [request(reasoning=reasoning)])
    first, second = (seen.body["max_tokens"] for seen in server.requests)
    assert (answer.text, models.dropped, second > first) == ("fine", {}, grows)
