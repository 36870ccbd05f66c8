import asyncio
import json

import pytest

from promptopt.errors import BudgetSpent, InputError, Stopped
from promptopt.models import Budget, Models, record_consent
from promptopt.models.http.batch import apis, jobs, sender
from tests.fake_server import Reply, by_schema
from tests.models.kit import (
    ANTHROPIC,
    OPENAI,
    ask,
    asked,
    choice,
    echo,
    kill_when,
    request,
    rows,
    start,
    texts,
    until,
)

both = pytest.mark.parametrize("name", [OPENAI, ANTHROPIC])
API = {OPENAI: apis.OpenAIBatches, ANTHROPIC: apis.AnthropicBatches}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(sender, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(jobs, "FIRST_POLL_SECONDS", 0.01)


def sizes(server):
    return [len(job.rows) for job in server.batches.jobs.values()]


def kept(server):
    jobs = [job for job in server.batches.jobs.values() if job.anthropic and not job.deleted]
    return [*server.batches.files, *jobs]


@both
def test_a_batch_gives_the_same_answers_at_half_price_and_leaves_nothing(server, cache, name):
    requests = [*rows(20), *rows(5), request("a\u2028b")]
    answers, models = ask(cache, name, requests, batch=True)
    assert (sizes(server), kept(server)) == ([21], [])
    direct, full = ask(cache.with_name("other"), name, requests)
    assert answers == direct and models.usage.cost == pytest.approx(full.usage.cost / 2)
    assert ask(cache, name, requests)[1].usage.calls == 0


@both
def test_each_stage_of_a_task_is_one_batch(server, cache, name):
    async def two_stages(model, first):
        answer = await model.ask(first)
        return await model.ask(request(json.loads(answer.text) + " again"))

    async def main():
        async with Models(cache, batch=True) as models:
            return await asyncio.gather(*(two_stages(models.get(name), r) for r in rows(9)))

    assert texts(asyncio.run(main())) == [f"{text} again" for text in asked(rows(9))]
    assert sizes(server) == [9, 9]


@both
@pytest.mark.parametrize(("limit", "value"), [("most_rows", 4), ("most_bytes", 1500)])
def test_batches_are_split_at_the_limits(server, cache, monkeypatch, name, limit, value):
    monkeypatch.setattr(API[name], limit, value)
    assert texts(ask(cache, name, rows(10), batch=True)[0]) == asked(rows(10))
    assert sum(sizes(server)) == 10 and 1 < max(sizes(server)) <= 5


def test_a_batch_over_the_queue_limit_is_halved(server, cache):
    server.batches.most_queued = 5
    assert texts(ask(cache, OPENAI, rows(16), batch=True)[0]) == asked(rows(16))
    assert (len(server.requests), kept(server)) == (16, [])


@both
def test_expired_rows_are_sent_again_but_not_for_ever(server, cache, name):
    server.batches.expire = 4
    assert texts(ask(cache, name, rows(10), batch=True)[0]) == asked(rows(10))
    assert sizes(server) == [10, 4]
    server.batches.expire = 99
    with pytest.raises(Stopped, match="unanswered in 4 batches"):
        ask(cache, name, [request()], batch=True)


@both
def test_a_cancelled_batch_is_sent_again_only_by_a_new_command(server, cache, name):
    server.batches.expire, server.batches.cancel = 4, True
    with pytest.raises(Stopped, match="cancelled the batch"):
        ask(cache, name, rows(10), batch=True)
    assert (sizes(server), kept(server)) == ([10], [])
    assert texts(ask(cache, name, rows(10), batch=True)[0]) == asked(rows(10))
    assert sizes(server) == [10, 4]


@both
def test_a_server_with_no_batch_api_is_named_as_such(server, cache, monkeypatch, name):
    monkeypatch.setenv(f"{name.split(':')[0].upper()}_BASE_URL", f"{server.root}/other")
    with pytest.raises(Stopped, match="has no batch API"):
        ask(cache, name, rows(2), batch=True)


@both
def test_rows_meet_the_same_rules_as_direct_calls(server, cache, name):
    server.rules.always_reasons, server.rules.context = True, 3000
    answers, models = ask(cache, name, [request("long " * 5000), request()], batch=True)
    assert [answer.finish for answer in answers] == ["too_long", "stop"]
    assert len(models.dropped[name]) == 2


def test_a_large_job_is_tried_with_one_ordinary_call(server, cache, monkeypatch):
    monkeypatch.setattr(sender, "TRIAL_FROM", 10)
    server.rules.always_reasons = True
    ask(cache, OPENAI, rows(10), batch=True)
    assert sizes(server) == [9]


@pytest.mark.parametrize("responses_only", [False, True])
def test_batches_keep_probabilities(server, cache, responses_only):
    server.reply, server.rules.responses_only = by_schema, responses_only
    assert max(ask(cache, OPENAI, [choice()], batch=True)[0][0].probabilities.values()) == 0.9


@both
def test_a_lost_receipt_does_not_submit_twice(server, cache, name):
    server.batches.lose_receipts = 1
    assert texts(ask(cache, name, rows(5), batch=True)[0]) == asked(rows(5))
    assert (sizes(server), kept(server)) == ([5], [])


@pytest.mark.slow
@both
@pytest.mark.parametrize("resume_in_batches", [True, False])
def test_a_killed_run_picks_its_batch_up(server, cache, name, resume_in_batches):
    server.batches.paused = True
    process = start(cache, name, 5, "batch=True, budget=Budget(6, run='r')")
    kill_when(process, lambda: server.batches.jobs)
    server.batches.paused = False
    answers, models = ask(cache, name, rows(6), batch=resume_in_batches, budget=Budget(6, run="r"))
    assert texts(answers) == asked(rows(6))
    assert (len(server.requests), models.spent.calls, models.left[0]) == (6, 6, 0)
    assert kept(server) == []


@both
@pytest.mark.parametrize("arrived", [True, False])
def test_a_crash_around_the_submission_is_reconciled(server, cache, monkeypatch, name, arrived):
    create = API[name].create

    async def crash(*arguments):
        if arrived:
            await create(*arguments)
        raise RuntimeError("crash")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(API[name], "create", crash)
        ask(cache, name, rows(5), batch=True, budget=Budget(5, run="r"))
    answers, _ = ask(cache, name, rows(5), batch=True, budget=Budget(5, run="r"))
    assert (texts(answers), sizes(server), kept(server)) == (asked(rows(5)), [5], [])


def test_a_stranger_of_the_same_size_is_not_taken_for_our_batch(server, cache, monkeypatch):
    async def crash(*_):
        raise RuntimeError("crash")

    with monkeypatch.context() as patch:
        patch.setattr(API[ANTHROPIC], "delete", lambda *_: asyncio.sleep(0))
        ask(cache.with_name("other"), ANTHROPIC, rows(5, attempt=1), batch=True)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(API[ANTHROPIC], "create", crash)
        ask(cache, ANTHROPIC, rows(5), batch=True)
    assert texts(ask(cache, ANTHROPIC, rows(5), batch=True)[0]) == asked(rows(5))
    assert (sizes(server), len(kept(server))) == ([5, 5], 1)


@both
def test_the_cap_holds_for_batches(server, cache, name):
    for _ in range(2):
        with pytest.raises(BudgetSpent):
            ask(cache, name, rows(20), batch=True, budget=Budget(8, run="r"))
    assert sizes(server) == [8]


@both
def test_a_refused_batch_stops_the_run_and_owes_nothing(server, cache, name):
    server.rules.key = "another"
    with pytest.raises(Stopped, match="API_KEY"):
        ask(cache, name, rows(5), batch=True, budget=Budget(5, run="r"))
    assert ask(cache, name, [], budget=Budget(5, run="r"))[1].left[0] == 5


def test_a_billing_fault_in_one_row_keeps_the_others(server, cache):
    broke = Reply("Quota", status=429, code="insufficient_quota")
    server.reply = lambda m, s: broke if m[-1]["content"] == "row 2" else echo(m, s)
    with pytest.raises(Stopped, match="billing"):
        ask(cache, OPENAI, rows(5), batch=True)
    assert ask(cache, OPENAI, rows(5), dry_run=True)[1].usage.calls == 1


def test_neither_a_second_command_nor_a_second_ask_repeats_an_open_batch(server, cache):
    server.batches.paused = True

    async def main():
        async with Models(cache, batch=True) as first, Models(cache, batch=True) as second:
            job = asyncio.ensure_future(first.get(OPENAI).ask_all(rows(5)))
            await until(lambda: server.batches.jobs)
            with pytest.raises(Stopped, match="Another command"):
                await second.get(OPENAI).ask_all(rows(5))
            job.cancel()
            await asyncio.wait([job])
            server.batches.paused = False
            return await first.get(OPENAI).ask_all(rows(5))

    assert (texts(asyncio.run(main())), sizes(server)) == (asked(rows(5)), [5])


def test_a_hosted_model_with_no_batch_api_is_refused(cache, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "made-up")
    record_consent("groq:m")
    with pytest.raises(InputError, match="billed in full"):
        ask(cache, "groq:m", [], batch=True)
