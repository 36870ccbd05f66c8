"""Servers that keep to the APIs only loosely, as gateways and test doubles do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from promptopt.errors import InputError, Stopped
from promptopt.models import retry
from tests.fake_server import Reply
from tests.models.kit import ANTHROPIC, OPENAI, ask, choice, request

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
        (200, PAGE, retry.TRIES),
        (200, {"ok": True}, retry.TRIES),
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
