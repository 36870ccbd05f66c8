"""The worker thread and the memory budget, with a scripted engine."""

import asyncio
import threading

from promptopt.errors import InputError
from promptopt.models.engines.worker import Worker
from promptopt.models.hf.gpu_memory import MemoryBudget, Resident
from promptopt.models.request import Answer, Message, Request


class Echo:
    """Answers with the user's text, except `never`, which stays open, and `crash`."""

    def __init__(self, events, name):
        self.events, self.name, self.texts = events, name, {}
        events.append(f"load {name}")

    def add(self, ticket, request):
        self.texts[ticket] = request.turns[-1].content

    def drop(self, ticket):
        self.events.append(f"drop {self.texts.pop(ticket)}")

    def step(self):
        threading.Event().wait(0.001)
        if "crash" in self.texts.values():
            raise RuntimeError("crashed")
        done = [ticket for ticket, text in self.texts.items() if text != "never"]
        return [(ticket, Answer(self.texts.pop(ticket))) for ticket in reversed(done)]

    def close(self):
        self.events.append(f"unload {self.name}")


def echo(events, name="a", share=0.0, budget=None):
    budget = budget or MemoryBudget()
    return Worker(Resident(lambda: Echo(events, name), Echo.close, lambda: share, budget))


def ask(worker, text):
    return asyncio.ensure_future(worker.ask(Request((), (Message("user", text),))))


def run(scenario):
    asyncio.run(asyncio.wait_for(scenario(), 20))


def test_answers_do_not_wait_for_a_slow_row_and_a_cancelled_row_leaves():
    async def scenario():
        worker = echo(events := [])
        slow = ask(worker, "never")
        answers = await asyncio.gather(*(ask(worker, str(n)) for n in range(200)))
        assert [answer.text for answer in answers] == [str(n) for n in range(200)]
        slow.cancel()
        await ask(worker, "next")
        await ask(worker, "last")
        await worker.close()
        assert events == ["load a", "drop never", "unload a"]

    run(scenario)


def test_closing_cancels_open_rows_and_the_worker_can_be_used_again():
    async def scenario():
        worker = echo(events := [])
        slow = ask(worker, "never")
        await ask(worker, "first")
        await worker.close()
        await asyncio.wait([slow])
        assert slow.cancelled()
        assert (await ask(worker, "again")).text == "again"
        await worker.close()
        assert events == ["load a", "unload a"] * 2

    run(scenario)


def test_a_crash_reaches_every_open_row_and_the_next_gets_a_fresh_engine():
    async def scenario():
        worker = echo(events := [])
        asked = [ask(worker, "never"), ask(worker, "crash")]
        assert (
            list(map(str, await asyncio.gather(*asked, return_exceptions=True))) == ["crashed"] * 2
        )
        assert (await ask(worker, "fine")).text == "fine"
        await worker.close()
        assert events == ["load a", "unload a"] * 2

    run(scenario)


def test_a_failed_load_is_not_repeated_for_each_queued_row():
    queued, loads = threading.Event(), []

    def load():
        loads.append(queued.wait())
        raise InputError("no such model")

    async def scenario():
        worker = Worker(Resident(load, Echo.close, lambda: 1.0, MemoryBudget()))
        asked = [ask(worker, "text") for _ in range(50)]
        await asyncio.sleep(0)
        queued.set()
        faults = await asyncio.gather(*asked, return_exceptions=True)
        assert all(isinstance(fault, InputError) for fault in faults)
        await worker.close()
        assert len(loads) == 1

    run(scenario)


def test_models_that_fit_stay_loaded_and_the_longest_idle_makes_room():
    events, budget = [], MemoryBudget()
    shares = {"cpu": 0.0, "a": 0.4, "b": 0.4, "c": 0.4}
    models = {
        name: Resident(lambda n=name: Echo(events, n), Echo.close, lambda s=share: s, budget)
        for name, share in shares.items()
    }
    for name in ["cpu", "a", "b", "a", "c"]:
        with models[name].use():
            pass
    assert events == ["load cpu", "load a", "load b", "unload b", "load c"]


def test_a_model_that_does_not_fit_waits_for_a_busy_one():
    async def scenario():
        events, budget = [], MemoryBudget()
        first, second = echo(events, "a", 0.85, budget), echo(events, "b", 5.0, budget)
        slow = ask(first, "never")
        await ask(first, "loaded")
        waiting = ask(second, "text")
        await asyncio.wait([waiting], timeout=0.05)
        assert events == ["load a"]
        slow.cancel()
        await waiting
        await ask(first, "back")
        assert events[1:] == ["drop never", "unload a", "load b", "unload b", "load a"]
        await asyncio.gather(first.close(), second.close())

    run(scenario)
