import asyncio
import socket
from email.utils import formatdate

import pytest

from promptopt.errors import Stopped
from promptopt.models import Models
from promptopt.models.http import retry, throttle
from promptopt.models.http.errors import ApiError
from promptopt.models.pending import AbortSignal
from tests.fake_server import FAULTS, Reply, faulty
from tests.models.kit import (
    ANTHROPIC,
    OPENAI,
    SERVED,
    ask,
    asked,
    echo,
    in_turn,
    request,
    rows,
    texts,
    until,
)


@pytest.mark.parametrize("name", SERVED)
def test_every_row_gets_its_own_answer_through_faults(server, cache, name):
    server.reply = faulty(echo, 0.2, ("429", "500", "reset", "bad_body"))
    answers, models = ask(cache, name, rows(200))
    assert texts(answers) == asked(rows(200))
    assert models.usage.calls == 200 < len(server.requests)


@pytest.mark.parametrize("name", SERVED)
def test_a_call_that_hangs_is_tried_again(server, cache, name):
    server.reply = in_turn(FAULTS["timeout"], "fine")
    assert ask(cache, name, [request()], timeout=0.3)[0][0].text == "fine"


@pytest.mark.parametrize("name", SERVED)
def test_retries_are_bounded_and_only_ours(server, cache, name):
    server.reply = lambda *_: FAULTS["500"]
    with pytest.raises(Stopped, match="run the command again"):
        ask(cache, name, rows(50))
    assert len(server.requests) == retry.TRIES + 1  # The last one tries a harmless text.


@pytest.mark.parametrize("name", SERVED)
def test_a_server_that_is_not_running_is_reported_soon(server, cache, monkeypatch, name):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv(f"{name.split(':')[0].upper()}_BASE_URL", url)
        with pytest.raises(Stopped, match=f"3 times .cannot connect to {url}: ConnectionRefused"):
            ask(cache, name, rows(5))


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        (OPENAI, Reply("Quota", status=429, code="insufficient_quota")),
        (OPENAI, Reply("Limit", status=429, code="project_spend_limit_exceeded")),
        (OPENAI, Reply("None left", status=429, code="credit_balance_exhausted")),
        (ANTHROPIC, Reply("Limit", status=429, code="enforced_spend_limit_reached")),
        (ANTHROPIC, Reply("Your credit balance is too low to access the API", status=400)),
        ("fake:m", Reply("Pay", status=402)),
    ],
)
def test_a_billing_fault_stops_at_once(server, cache, name, reply):
    server.reply = lambda *_: reply
    with pytest.raises(Stopped, match="billing"):
        ask(cache, name, rows(50))
    assert len(server.requests) == 1


def test_after_a_fault_calls_in_flight_are_saved_and_no_more_start(server, cache, monkeypatch):
    heard, abort = [], AbortSignal.set

    def hear(signal, error):
        abort(signal, error)
        heard.append(error)

    async def reply(messages, schema):
        """The first call goes alone. The others are held until the client knows of the fault."""
        if messages[-1]["content"] == "row 3":
            return Reply("Quota", status=429, code="insufficient_quota")
        await until(lambda: heard or messages[-1]["content"] == "row 0")
        return "fine"

    monkeypatch.setattr(AbortSignal, "set", hear)
    server.reply = reply
    with pytest.raises(Stopped):
        ask(cache, "fake:m", rows(500))
    sent = len(server.requests)
    assert 4 <= sent <= 33
    assert ask(cache, "fake:m", rows(500), dry_run=True)[1].usage.calls == 500 - (sent - 1)


def test_a_model_can_be_asked_again_after_a_fault(server, cache):
    server.reply = in_turn(Reply("Pay", status=402), "fine")

    async def main():
        async with Models(cache) as models:
            with pytest.raises(Stopped):
                await models.get("fake:m").ask(request())
            return await models.get("fake:m").ask(request())

    assert asyncio.run(main()).text == "fine"


@pytest.mark.parametrize("name", SERVED)
def test_retry_after_is_honoured_shown_and_bounded(server, cache, monkeypatch, caplog, name):
    slept = []

    async def sleep(self, seconds):
        slept.append(seconds)

    monkeypatch.setattr(AbortSignal, "sleep", sleep)
    waits = (Reply("Slow down", status=429, headers={"Retry-After": s}) for s in ("7", "3600"))
    server.reply = in_turn(*waits)
    with pytest.raises(Stopped, match="wait of 3,600 s"):
        ask(cache, name, [request()])
    assert slept == [7] and "trying again in 7.0 s" in caplog.text


def test_a_wait_of_zero_still_backs_off(server, cache, monkeypatch, caplog):
    monkeypatch.setattr(retry, "BACKOFF", lambda _: 1.0)
    server.reply = in_turn(Reply("Slow down", status=429, headers={"Retry-After": "0"}), "fine")
    ask(cache, "fake:m", [request()])
    assert "trying again in 0.1 s" in caplog.text


def test_error_bodies_of_any_shape_are_read():
    assert ApiError.of(429, b'[{"error": {"message": "slow"}}]').message == "slow"
    assert ApiError.of(400, b'{"error": "no model"}').message == "no model"
    assert ApiError.of(502, b"<html>\xff</html>").transient
    assert ApiError.of(429, b"", {"retry-after": formatdate(0)}).wait == 0
    assert ApiError.of(429, b"", {"retry-after": "soon"}).wait is None


@pytest.mark.slow
def test_concurrency_falls_to_what_the_server_accepts(server, cache):
    open_calls = 0

    async def reply(messages, schema):
        nonlocal open_calls
        if open_calls >= 6:
            return Reply("Busy", status=429, headers={"retry-after-ms": "20"})
        open_calls += 1
        await asyncio.sleep(0.01)
        open_calls -= 1
        return echo(messages, schema)

    server.reply = reply
    assert texts(ask(cache, "fake:m", rows(400), concurrency=128)[0]) == asked(rows(400))
    assert sum(seen.reply.status == 429 for seen in server.requests[-200:]) < 50


def test_a_full_shared_context_lowers_concurrency_and_fails_no_row(server, cache):
    open_calls = 0

    async def reply(messages, schema):
        nonlocal open_calls
        if open_calls >= 4:
            wait = {"retry-after-ms": "50"}
            return Reply("Context size has been exceeded.", status=500, headers=wait)
        open_calls += 1
        await asyncio.sleep(0.005)
        open_calls -= 1
        return echo(messages, schema)

    server.reply = reply
    assert texts(ask(cache, "fake:m", rows(200))[0]) == asked(rows(200))
    assert sum(seen.reply.status == 500 for seen in server.requests[-100:]) < 30


def test_a_500_that_blames_the_prompt_fails_its_row_at_once(server, cache):
    server.reply = lambda *_: Reply("The prompt is too long: 5000 tokens", status=500)
    assert ask(cache, "fake:m", [request()])[0][0].finish == "too_long"
    assert len(server.requests) == 1


def failing_on(word):
    return lambda messages, _: FAULTS["500"] if word in messages[-1]["content"] else "fine"


def test_a_text_that_breaks_the_server_fails_and_is_not_waited_out_twice(server, cache):
    server.reply = failing_on("row 1")
    answers, _ = ask(cache, "fake:m", rows(3) + rows(3, attempt=1), concurrency=1)
    assert [answer.finish for answer in answers] == ["stop", "unanswered", "stop"] * 2
    assert sum(seen.reply.status == 500 for seen in server.requests) == retry.TRIES + 2


def test_a_server_that_fails_every_row_but_not_the_probe_stops_the_run(server, cache):
    server.reply = failing_on("row")
    with pytest.raises(Stopped, match="every row"):
        ask(cache, "fake:m", rows(10))


def test_concurrency_rises_to_its_ceiling_and_bears_stray_429s():
    slots = throttle.AdaptiveConcurrency(256, start_full=False)
    for number in range(2000):
        slots.observe(busy=number % 25 == 0)
    assert slots.limit == 256


def test_the_concurrency_setting_is_a_ceiling(server, cache):
    server.latency = 0.02
    ask(cache, "fake:m", rows(20), concurrency=3)
    assert server.most_at_once == 3


@pytest.mark.parametrize(
    ("setting", "total"), [("requests_per_minute", 5), ("tokens_per_minute", 5 * (14 + 256))]
)
def test_limits_for_a_minute_are_drawn_a_second_at_a_time(
    server, cache, monkeypatch, setting, total
):
    taken = []

    async def acquire(limiter, amount):
        assert amount <= limiter.max_rate / limiter.time_period == 0.5
        taken.append(amount)

    monkeypatch.setattr(throttle.AsyncLimiter, "acquire", acquire)
    ask(cache, "fake:m", rows(5), **{setting: 30})
    assert sum(taken) == total
