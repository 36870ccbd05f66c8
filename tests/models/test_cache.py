import asyncio
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from promptopt.errors import InputError, Stopped
from promptopt.models import Message, Models
from tests.fake_server import FakeServer, Reply, by_schema
from tests.models.kit import (
    LONG,
    SCHEMA,
    ask,
    asked,
    choice,
    echo,
    in_turn,
    kill_when,
    request,
    rows,
    start,
    texts,
    until,
)


def test_a_second_run_replays_the_same_answers_for_nothing(server, cache):
    server.reply = by_schema
    requests = [choice(text) for text in ("a", "痛み", "\ud800 half a character")]
    first, _ = ask(cache, "fake:m", requests)
    again, models = ask(cache, "fake:m", [replace(each, stage="other") for each in requests])
    assert again == first and first[0].probabilities
    assert (len(server.requests), models.usage.calls) == (3, 0)


def test_everything_that_can_change_an_answer_is_in_the_key(server, cache, monkeypatch):
    split = (Message("user", "a"), Message("user", " post"))
    variants = [
        request(),
        request("another"),
        request(prefix=LONG),
        replace(request(), turns=split),
        request(schema=SCHEMA),
        choice(),
        request(max_tokens=99),
        request(temperature=0.5),
        request(reasoning=True),
        request(attempt=1),
    ]
    assert ask(cache, "fake:m", variants)[1].usage.calls == len(variants)
    assert ask(cache, "fake:m", variants, effort="high")[1].usage.calls == 1
    assert ask(cache, "fake:other", [request()])[1].usage.calls == 1
    with FakeServer(echo) as elsewhere:
        monkeypatch.setenv("FAKE_BASE_URL", elsewhere.url)
        assert ask(cache, "fake:m", [request()])[1].usage.calls == 1


def test_duplicates_in_flight_are_asked_once(server, cache):
    server.latency = 0.01
    requests = rows(5) * 20
    answers, _ = ask(cache, "fake:m", requests)
    assert texts(answers) == asked(requests)
    assert len(server.requests) == 5


def test_a_cut_off_answer_gets_one_larger_try_and_both_are_replayed(server, cache):
    server.reply = lambda messages, schema: "x" * int(messages[-1]["content"])
    requests = [request("100", max_tokens=10), request("1000", max_tokens=10)]
    for _ in range(2):
        (fits, never), _ = ask(cache, "fake:m", requests)
        assert (fits.finish, fits.text, never.finish) == ("stop", "x" * 100, "cut_off")
        assert sorted(seen.cap for seen in server.requests) == [10, 10, 40, 40]


def test_a_fault_is_not_cached(server, cache):
    server.reply = in_turn(Reply("No", status=401), "fine")
    with pytest.raises(Stopped, match="FAKE_API_KEY"):
        ask(cache, "fake:m", [request()])
    assert ask(cache, "fake:m", [request()])[0][0].text == "fine"


@pytest.mark.slow
def test_a_kill_repeats_only_the_calls_in_flight(server, cache):
    server.latency = 0.005
    kill_when(start(cache, "fake:m", 400, "concurrency=4"), lambda: len(server.requests) > 60)
    server.latency = 0
    answers, _ = ask(cache, "fake:m", rows(400))
    assert texts(answers) == asked(rows(400))
    assert len(server.requests) <= 404


@pytest.mark.slow
def test_cancelling_saves_calls_in_flight_and_starts_no_others(server, cache):
    server.latency = 0.1

    async def main():
        async with Models(cache) as models:
            job = asyncio.ensure_future(models.get("fake:m").ask_all(rows(200)))
            await until(lambda: len(server.requests) >= 33)
            job.cancel()
        return models.usage.calls

    assert asyncio.run(main()) == len(server.requests) < 200
    server.latency = 0
    ask(cache, "fake:m", rows(200))
    assert len(server.requests) == 200


@pytest.mark.slow
def test_processes_can_share_a_new_cache(server, cache):
    others = [start(cache, f"fake:{name}", 200) for name in "ab"]
    assert [process.wait() for process in others] == [0, 0]
    assert [ask(cache, f"fake:{name}", rows(200))[1].usage.calls for name in "ab"] == [0, 0]


def test_only_the_owner_can_read_the_cache(server, cache):
    async def main():
        async with Models(cache) as models:
            await models.get("fake:m").ask(request())
            return {stat.S_IMODE(file.stat().st_mode) for file in cache.parent.iterdir()}

    assert asyncio.run(main()) == {0o600}


def test_a_newer_or_damaged_cache_is_refused(server, cache):
    ask(cache, "fake:m", [request()])
    with closing(sqlite3.connect(cache)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade promptopt"):
        Models(cache)
    cache.write_text("not a database, " * 100)
    with pytest.raises(InputError, match="damaged"):
        Models(cache)


def test_a_full_disk_stops_the_run_and_keeps_what_was_saved(server, cache):
    async def main():
        async with Models(cache) as models:
            models._cache.execute("PRAGMA max_page_count = 12")
            with pytest.raises(Stopped, match="disk has room"):
                await models.get("fake:m").ask_all(rows(2000))
            return models.usage.calls

    saved = asyncio.run(main())
    assert saved and ask(cache, "fake:m", rows(2000), dry_run=True)[1].usage.calls == 2000 - saved


def test_importing_the_layer_loads_no_heavy_library():
    heavy = "{'openai', 'anthropic', 'aiohttp', 'genai_prices', 'torch'}"
    code = f"import sys, promptopt.models; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
