"""Gathers the requests that callers are waiting on, and sends them as batches."""

import asyncio
import secrets
import tempfile
from collections import deque
from collections.abc import Coroutine
from typing import IO, Any

from promptopt.errors import Stopped
from promptopt.models.cache_keys import prefix_key
from promptopt.models.http.batch.jobs import BatchItem, BatchJobs, BatchOutcome
from promptopt.models.http.errors import ApiError, RebuildRequest, TransientError, UnknownRejection
from promptopt.models.http.negotiation import Fallbacks
from promptopt.models.http.sender import HttpSender
from promptopt.models.http.throttle import PrefixWarmUp
from promptopt.models.pending import PendingRequest
from promptopt.models.request import Answer

QUIET_SECONDS = 0.2
"""A batch is sent once no request has arrived for this long."""
TRIAL_FROM = 500
"""Before so many requests, one goes as an ordinary call, to find faults now and not tomorrow."""

_CONCURRENCY = 100_000
_ROUNDS = 4
_OVER_QUEUE_LIMIT = "token_limit_exceeded"


class BatchSender:
    """Sends requests through a provider's batch API, and sends again those that it leaves undone.

    When not `on`, it asks directly, except for requests that an open batch already holds.
    """

    def __init__(self, direct: HttpSender, jobs: BatchJobs, *, on: bool) -> None:
        self.identity = direct.identity
        self.concurrency = _CONCURRENCY if on else direct.concurrency
        self._direct = direct
        self._jobs = jobs
        self._on = on
        self._left_open = bool(jobs.left_open())
        self._resuming = asyncio.Lock()
        self._trial = PrefixWarmUp()
        self._arrivals = 0
        self._queue: deque[BatchItem] = deque()
        self._flushing = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._most_rows = jobs.api.most_rows

    async def send(self, pending: PendingRequest) -> Answer:
        if self._left_open and (self._on or self._jobs.holds(pending.key)):
            await self._resume(pending)
            if answer := self._jobs.account.cache.get(pending.key):
                return answer
        if not self._on:
            return await self._direct.send(pending)
        self._jobs.lock()
        self._arrivals += 1
        return await self._trial_answer(pending) or await self._batched(pending)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._jobs.unlock()
        await self._direct.close()

    async def _resume(self, pending: PendingRequest) -> None:
        async with self._resuming:
            pending.check()
            if self._left_open:
                self._jobs.lock()
                for job in self._jobs.left_open():
                    await self._jobs.resume(job)
                self._left_open = False

    async def _trial_answer(self, pending: PendingRequest) -> Answer | None:
        async def trial(first: bool) -> Answer | None:
            before = self._arrivals - 1
            if first and await self._wait_for_quiet() - before >= TRIAL_FROM:
                return await self._direct.send(pending)
            return None

        return await self._trial(prefix_key(pending.request.prefix), trial)

    async def _wait_for_quiet(self) -> int:
        while True:
            before = (self._arrivals, len(self._queue))
            await asyncio.sleep(QUIET_SECONDS)
            if before == (self._arrivals, len(self._queue)):
                return self._arrivals

    async def _batched(self, pending: PendingRequest) -> Answer:
        backend, failures = self._jobs.backend, 0
        fallbacks: Fallbacks = {}
        while True:
            row = await self._enqueue(pending, fallbacks)
            await row.done
            if isinstance(row.outcome, Answer):
                return row.outcome
            if isinstance(row.outcome, Exception):
                raise row.outcome.with_traceback(None)
            try:
                if row.outcome:
                    return backend.classify_error(row.call, row.outcome)
            except RebuildRequest as rebuild:
                fallbacks = rebuild.fallbacks
            except UnknownRejection as rejection:
                raise Stopped(
                    f"{backend.as_exception(rejection.error)} Without --batch, a text that is "
                    "rejected fails only its own row."
                ) from None
            except TransientError as fault:
                if (failures := failures + 1) == _ROUNDS:
                    raise Stopped(
                        f"{backend.endpoint.name} left a request unanswered in {_ROUNDS} batches "
                        f"({fault}). Run the command again, or leave --batch out."
                    ) from None

    async def _enqueue(self, pending: PendingRequest, fallbacks: Fallbacks) -> BatchItem:
        pending.check()
        account = self._jobs.account
        call = self._jobs.backend.build_call(pending.request, fallbacks)
        bound = account.bound(call.request, call.most_output)
        await account.ledger.reserve(bound)
        row = BatchItem(pending, call, bound, asyncio.get_running_loop().create_future())
        self._queue.append(row)
        if not self._flushing:
            self._flushing = True
            self._start(self._flush())
        return row

    async def _flush(self) -> None:
        try:
            await self._wait_for_quiet()
            while self._queue:
                job = self._start(self._run(*self._write_batch_file()))
                # After the provider's queue has overflowed, one batch runs at a time.
                await (job if self._most_rows < self._jobs.api.most_rows else asyncio.sleep(0))
        except OSError as error:
            fault = Stopped(f"Cannot write a batch to a temporary file: {error}. Free some room.")
            while self._queue:
                self._release(self._queue.popleft(), fault)
        finally:
            self._flushing = False

    def _write_batch_file(self) -> tuple[str, dict[bytes, BatchItem], IO[bytes]]:
        """Moves as many rows as one batch can hold from the queue to a file."""
        api, token = self._jobs.api, secrets.token_hex(8)
        rows: dict[bytes, BatchItem] = {}
        folder = self._jobs.account.cache.path.parent
        lines = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (`_run` closes it)
        path = self._queue[0].call.path
        try:
            while self._queue and len(rows) < self._most_rows:
                row = self._queue[0]
                line = api.line(token + row.pending.key.hex(), row.call)
                if rows and (lines.tell() + len(line) > api.most_bytes or row.call.path != path):
                    break
                if row.pending.abort.error or row.done.cancelled():
                    self._release(row, None)
                else:
                    lines.write(line)
                    rows[row.pending.key] = row
                    row.pending.submitted = True
                self._queue.popleft()
            lines.flush()
        except OSError:
            self._queue.extend(rows.values())
            raise
        return token, rows, lines

    async def _run(self, token: str, rows: dict[bytes, BatchItem], lines: IO[bytes]) -> None:
        fault = None
        try:
            with lines:
                if rows:
                    await self._jobs.run(token, rows, lines)
        except Exception as error:
            fault, self._left_open = error, True
        for row in rows.values():
            if row.outcome is None:  # Its batch may yet be billed.
                self._jobs.account.ledger.charge(1, row.bound)
            self._release(row, self._unless_queue_full(row.outcome or fault, len(rows)))

    def _unless_queue_full(self, outcome: BatchOutcome | None, size: int) -> BatchOutcome | None:
        """A batch over the account's limit on queued tokens is sent again in halves."""
        if isinstance(outcome, ApiError) and _OVER_QUEUE_LIMIT in outcome.codes and size > 1:
            self._most_rows = min(self._most_rows, size // 2)
            return None
        return outcome

    def _release(self, row: BatchItem, outcome: BatchOutcome | None) -> None:
        """With no outcome, the row is queued again if it is still wanted."""
        self._jobs.account.ledger.release(row.bound)
        row.outcome, row.pending.submitted = outcome, False
        if not row.done.cancelled():
            row.done.set_result(None)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
