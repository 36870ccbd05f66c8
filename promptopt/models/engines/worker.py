"""Runs a blocking engine on a thread of its own. Requests join and leave between its steps."""

import asyncio
import atexit
import threading
from collections.abc import Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import count
from queue import SimpleQueue
from typing import Protocol

from promptopt.models.hf.gpu_memory import Resident
from promptopt.models.request import Answer, Request

type _Asked = tuple[Request, Future[Answer]]


class Engine(Protocol):
    """A loaded model that answers many requests at once, a step at a time."""

    def add(self, ticket: int, request: Request) -> None: ...

    def drop(self, ticket: int) -> None:
        """Forget an unanswered request."""

    def step(self) -> Iterable[tuple[int, Answer]]:
        """Do a short piece of work, and give the answers that it finished."""

    def close(self) -> None: ...


class Worker:
    """Lets coroutines await the answers of an engine that runs on its own thread."""

    def __init__(self, engine: Resident[Engine]) -> None:
        self._engine = engine
        self._inbox: SimpleQueue[_Asked | None] = SimpleQueue()  # None stops the thread.
        self._open: dict[int, Future[Answer]] = {}
        self._tickets = count()
        self._thread: threading.Thread | None = None

    async def ask(self, request: Request) -> Answer:
        future: Future[Answer] = Future()
        self._inbox.put((request, future))
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
            self._thread.start()
            # Native code aborts the process if Python exits in the middle of a step.
            atexit.register(self._stop)
        return await asyncio.wrap_future(future)

    async def close(self) -> None:
        """Cancel what is unanswered and unload the model. A later request loads it again."""
        await asyncio.to_thread(self._stop)

    def _stop(self) -> None:
        if thread := self._thread:
            self._inbox.put(None)
            thread.join()
            self._thread = None
            atexit.unregister(self._stop)

    def _run(self) -> None:
        while (first := self._inbox.get()) and self._serve(first):
            pass
        for future in self._open.values():
            future.cancel()
        self._open.clear()
        self._engine.close()

    def _serve(self, first: _Asked) -> bool:
        """Work until all is answered. False when told to stop."""
        try:
            with self._engine.use() as engine:
                self._add(engine, first)
                while self._open:
                    while not self._inbox.empty():
                        if (asked := self._inbox.get()) is None:
                            return False
                        self._add(engine, asked)
                    self._step(engine)
        except Exception as error:
            self._engine.close()  # Its state is unknown.
            return self._fail(first[1], error)
        return True

    def _add(self, engine: Engine, asked: _Asked) -> None:
        ticket = next(self._tickets)
        request, self._open[ticket] = asked
        engine.add(ticket, request)

    def _step(self, engine: Engine) -> None:
        for ticket in [ticket for ticket, future in self._open.items() if future.cancelled()]:
            del self._open[ticket]
            engine.drop(ticket)
        for ticket, answer in engine.step() if self._open else ():
            with suppress(InvalidStateError):  # Cancelled during the step.
                self._open.pop(ticket).set_result(answer)

    def _fail(self, first: Future[Answer], error: Exception) -> bool:
        """Those still queued fail too, or each would try to load the model again."""
        queued = [self._inbox.get() for _ in range(self._inbox.qsize())]
        for future in [first, *self._open.values(), *(asked[1] for asked in queued if asked)]:
            with suppress(InvalidStateError):
                future.set_exception(error)
        self._open.clear()
        return None not in queued
