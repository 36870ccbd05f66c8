"""Nothing here is sent anywhere but to the fake: hosted models get an empty list of requests."""

import logging

import pytest
from pydantic import ValidationError

from promptopt.errors import InputError, Stopped
from promptopt.models import ModelSettings, check_name, record_consent
from tests.fake_server import FakeServer, Reply
from tests.models.kit import OPENAI, SERVED, ask, echo, request

KEY = "sk-made-up-for-this-test"


@pytest.fixture
def keyed(server, monkeypatch):
    for name in SERVED:
        monkeypatch.setenv(f"{check_name(name)[0].upper()}_API_KEY", KEY)
        record_consent(name)


@pytest.mark.parametrize(
    "name", ["gpt-6-luna", "openai:", ":m", "OpenAI:m", "a b:m", "a: m", "a:m\n", "http://host"]
)
def test_bad_names_are_refused(name):
    with pytest.raises(InputError, match="PROVIDER:MODEL"):
        check_name(name)


def test_a_model_may_have_colons_in_its_name():
    assert check_name("ollama:qwen3:8b") == ("ollama", "qwen3:8b")


def test_a_key_is_not_consent_and_a_choice_is_for_one_model_at_one_address(cache, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(InputError, match=f"--model {OPENAI}"):
        ask(cache, OPENAI, [])
    record_consent(OPENAI)
    assert ask(cache, OPENAI, [])[1].get(OPENAI).paid
    with pytest.raises(InputError, match="not chosen"):
        ask(cache, "openai:gpt-6.3-astra", [])
    monkeypatch.setenv("OPENAI_BASE_URL", "https://models.invalid/v1")
    with pytest.raises(InputError, match="not chosen"):
        ask(cache, OPENAI, [])


def test_a_name_in_a_file_cannot_send_another_programs_key(server, cache, monkeypatch):
    monkeypatch.setenv("PAYMENTS_BASE_URL", server.url)
    monkeypatch.setenv("PAYMENTS_API_KEY", KEY)
    with pytest.raises(InputError, match="PAYMENTS_API_KEY"):
        ask(cache, "payments:m", [request()])
    assert not server.requests


def test_a_compatible_server_gets_nothing_meant_for_openai(server, cache, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    ask(cache, "fake:m", [request()])
    assert KEY not in str(server.requests[0].headers)


@pytest.mark.parametrize("name", [OPENAI, "ollama:big:120b-cloud"])
def test_local_only_refuses_hosted_models_even_when_chosen(cache, name):
    record_consent(name)
    with pytest.raises(InputError, match="local_only"):
        ask(cache, name, [], local_only=True)


def test_local_only_allows_a_server_on_this_machine(server, cache):
    _, models = ask(cache, "fake:m", [request()], local_only=True)
    assert models.usage.calls == 1 and not models.get("fake:m").paid


def test_a_missing_key_or_address_names_its_variable(cache):
    record_consent("groq:m")
    with pytest.raises(InputError, match="Set GROQ_API_KEY"):
        ask(cache, "groq:m", [])
    with pytest.raises(InputError, match="Set MY_LAB_BASE_URL"):
        ask(cache, "my-lab:m", [])


@pytest.mark.parametrize(
    "url", [f"https://me:{KEY}@a.invalid", f"https://a.invalid?key={KEY}", KEY, "http://a:port"]
)
def test_an_address_that_may_hold_a_secret_is_refused_unshown(cache, monkeypatch, url):
    monkeypatch.setenv("LAB_BASE_URL", url)
    with pytest.raises(InputError, match="LAB_BASE_URL must be") as caught:
        record_consent("lab:m")
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("block", [{"base_url": "x"}, {"api_key": "x"}, {"engine": {"openai": {}}}])
def test_a_task_file_cannot_hold_an_address_or_a_key(block):
    with pytest.raises(ValidationError):
        ModelSettings(**block)


@pytest.mark.parametrize("name", SERVED)
def test_the_key_reaches_the_server_and_nothing_else(server, cache, keyed, caplog, tmp_path, name):
    caplog.set_level(logging.INFO)
    server.rules.key = KEY
    ask(cache, name, [request()])
    for status in (400, 401, 403, 500):
        server.reply = lambda *_, status=status: Reply(f"Bad key {KEY}", status=status)
        with pytest.raises(Stopped) as caught:
            ask(cache, name, [request("another")])
        assert KEY not in str(caught.value) and caught.value.__cause__ is None
    assert KEY not in caplog.text
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]


@pytest.mark.parametrize("name", SERVED)
def test_neither_a_redirect_nor_a_proxy_moves_local_text(server, cache, keyed, monkeypatch, name):
    with FakeServer(echo) as elsewhere:
        for variable in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(variable, elsewhere.root)
        monkeypatch.setenv("no_proxy", "")
        moved = {"Location": f"{elsewhere.url}/chat/completions"}
        server.reply = lambda *_: Reply("Moved", status=307, headers=moved)
        with pytest.raises(Stopped, match="BASE_URL"):
            ask(cache, name, [request()])
    assert (len(server.requests), elsewhere.requests) == (1, [])
