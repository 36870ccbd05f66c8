"""Requests that are waiting for an answer, and the interface of whatever sends them."""

import asyncio
from contextlib import suppress
from typing import Protocol

from promptopt.models.request import Answer, Request


class AbortSignal:
    """Shared by the requests under way. Once one of them fails, none of the rest is sent."""

    def __init__(self) -> None:
        self.error: Exception | None = None
        self._event = asyncio.Event()

    def set(self, error: Exception) -> None:
        self.error = self.error or error
        self._event.set()

    def check(self) -> None:
        if self.error:
            # One error is raised in thousands of tasks, and would gather all their tracebacks.
            raise self.error.with_traceback(None)

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._event.wait(), seconds)
        self.check()


class PendingRequest:
    """A request that has no answer yet, with the task that is getting one."""

    __slots__ = ("abort", "billing", "key", "request", "submitted", "task", "waiters")

    task: asyncio.Task[Answer]

    def __init__(self, key: bytes, request: Request, abort: AbortSignal) -> None:
        self.key = key
        self.request = request
        self.abort = abort
        self.waiters = 0
        self.billing = False
        """True while a server works on it. Its answer is then saved even if its callers cancel."""
        self.submitted = False
        """True while it is in a batch, which a later run can collect."""

    async def join(self) -> Answer:
        self.waiters += 1
        try:
            return await asyncio.shield(self.task)
        finally:
            self.waiters -= 1
            if not (self.waiters or self.billing or self.submitted):
                self.task.cancel()

    def check(self) -> None:
        """Raises if the request should no longer be sent."""
        self.abort.check()
        if not self.waiters:
            raise asyncio.CancelledError


class Sender(Protocol):
    """Gets the answer to a request that is not cached, within the caps, and records it."""

    @property
    def identity(self) -> str: ...

    @property
    def concurrency(self) -> int:
        """How many requests it can usefully hold at once."""

    async def send(self, pending: PendingRequest) -> Answer: ...

    async def close(self) -> None: ...
