"""Records a batch, submits it at most once, collects its results and deletes it."""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import IO, Any

from filelock import FileLock, Timeout

from promptopt.errors import Stopped
from promptopt.models.billing import Account
from promptopt.models.cache_keys import to_json
from promptopt.models.http.backend import HttpBackend
from promptopt.models.http.batch.apis import EXPIRED, BatchApi, BatchStillUnknown, RemoteBatch
from promptopt.models.http.errors import ApiError, TransientError
from promptopt.models.http.negotiation import HttpCall
from promptopt.models.http.retry import RetryPolicy
from promptopt.models.http.transport import ErrorReply
from promptopt.models.pending import PendingRequest
from promptopt.models.request import Answer

log = logging.getLogger(__name__)

type BatchOutcome = Answer | ApiError | Exception

FIRST_POLL_SECONDS = 1.0
_LONGEST_POLL_SECONDS = 60


class BatchNotFound(Stopped):
    """The provider has no such batch or file."""


@dataclass(slots=True)
class BatchItem:
    """One request in a batch, and what came of it."""

    pending: PendingRequest
    call: HttpCall
    bound: float
    """Reserved in the ledger until the row has an outcome."""
    done: asyncio.Future[None]
    outcome: BatchOutcome | None = None


class BatchJobs:
    """Runs one model's batches, and records each step so that a later command can resume."""

    def __init__(self, api: BatchApi, backend: HttpBackend, account: Account) -> None:
        self.api = api
        self.backend = backend
        self.account = account
        self._cache = account.cache
        self._retry = RetryPolicy(account.model)
        self._followed: set[str] = set()
        name = hashlib.sha256(backend.identity.encode()).hexdigest()[:12]
        self._lock = FileLock(f"{self._cache.path}.{name}.lock", mode=0o600, thread_local=False)

    def lock(self) -> None:
        """Keeps other processes out. They would resend a batch whose id is not yet stored."""
        try:
            if not self._lock.is_locked:
                self._lock.acquire(blocking=False)
        except Timeout:
            raise Stopped(
                f"Another command is running batches of {self.account.model} with the cache "
                f"{self._cache.path}. Run this one again when that has finished."
            ) from None

    def unlock(self) -> None:
        self._lock.release()

    def left_open(self) -> list[RemoteBatch]:
        sql = "SELECT token, run, created, size, remote FROM batches WHERE identity = ?"
        jobs = [RemoteBatch(*row) for row in self._cache.execute(sql, self.backend.identity)]
        return [job for job in jobs if job.token not in self._followed]

    def holds(self, key: bytes) -> bool:
        return bool(self._cache.execute("SELECT 1 FROM batch_rows WHERE key = ?", key))

    async def run(self, token: str, rows: Mapping[bytes, BatchItem], lines: IO[bytes]) -> None:
        """Gives each row its outcome. A job that this leaves open is picked up by `resume`."""
        job = RemoteBatch(token, self.account.ledger.budget.run, time.time(), len(rows))
        self._followed.add(token)
        try:
            self._record_intent(job, rows)
            await self._submit(job, rows, lines)
            await self._finish(job, rows)
        finally:
            self._followed.remove(token)

    async def resume(self, job: RemoteBatch) -> None:
        if job.remote is None:
            await self._find(job)
        await self._finish(job, {})

    def _record_intent(self, job: RemoteBatch, rows: Mapping[bytes, BatchItem]) -> None:
        token, *rest = astuple(job)
        with self._cache.transaction():
            sql = "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?)"
            self._cache.execute(sql, token, self.backend.identity, *rest)
            for key, row in rows.items():
                request = row.call.request
                values = (token, key, request.stage, to_json(request.choices), row.bound)
                self._cache.execute("INSERT INTO batch_rows VALUES (?, ?, ?, ?, ?)", *values)

    async def _submit(
        self, job: RemoteBatch, rows: Mapping[bytes, BatchItem], lines: IO[bytes]
    ) -> None:
        path, tries = next(iter(rows.values())).call.path, 0

        async def create() -> None:
            nonlocal tries
            tries += 1
            if tries > 1:  # The last try may have arrived, though its reply was lost.
                await self._find(job)
            if job.remote is None:
                lines.seek(0)
                self._note_remote(job, await self.api.create(job, path, lines))

        try:
            await self._call(create)
        except Stopped as refusal:
            if tries > 1 or job.remote:
                raise
            if isinstance(refusal, BatchNotFound):
                refusal = Stopped(
                    f"{self.backend.endpoint.url} has no batch API. Leave --batch out."
                )
            self._settle_rest(job, rows, refusal)  # Turned down outright, so nothing is owed.
        lines.close()

    async def _find(self, job: RemoteBatch) -> None:
        for wait in _poll_waits():
            others = {remote for (remote,) in self._cache.execute("SELECT remote FROM batches")}
            try:
                self._note_remote(job, await self._call(self.api.find, job, others))
                return
            except BatchStillUnknown:
                if wait == FIRST_POLL_SECONDS:
                    log.info("Waiting for a batch to end, to see if it is the one sent earlier")
                await asyncio.sleep(wait)

    def _note_remote(self, job: RemoteBatch, remote: str | None) -> None:
        job.remote = remote
        self._cache.execute("UPDATE batches SET remote = ? WHERE token = ?", remote, job.token)

    async def _finish(self, job: RemoteBatch, rows: Mapping[bytes, BatchItem]) -> None:
        if job.remote:
            log.info(
                "Waiting for batch %s of %d requests to %s. It may take 24 hours; you can stop "
                "and run the command again to pick it up.",
                *(job.remote, job.size, self.account.model),
            )
            try:
                await self._wait(job)
                await self._call(self._collect, job, rows)
            except BatchNotFound:
                log.warning("Batch %s is gone, so what it still held is asked again", job.remote)
        self._settle_rest(job, rows, EXPIRED)
        try:
            await self._call(self.api.delete, job)
        except BatchNotFound:
            pass
        except Stopped as fault:
            name = job.remote or job.token
            log.warning("If the provider still holds batch %s, delete it yourself: %s", name, fault)
        self._cache.execute("DELETE FROM batches WHERE token = ?", job.token)

    async def _wait(self, job: RemoteBatch) -> None:
        for wait in _poll_waits():
            if await self._call(self.api.has_ended, job):
                return
            await asyncio.sleep(wait)

    async def _collect(self, job: RemoteBatch, rows: Mapping[bytes, BatchItem]) -> None:
        async for row_id, reply in self.api.results(job):
            if row_id is None:
                self._settle_rest(job, rows, reply)
            else:
                self._settle(job, rows, bytes.fromhex(row_id.removeprefix(job.token)), reply)

    def _settle_rest(
        self, job: RemoteBatch, rows: Mapping[bytes, BatchItem], fault: ApiError | Stopped
    ) -> None:
        for (key,) in self._cache.execute("SELECT key FROM batch_rows WHERE token = ?", job.token):
            self._settle(job, rows, key, fault)

    def _settle(
        self, job: RemoteBatch, rows: Mapping[bytes, BatchItem], key: bytes, reply: Any
    ) -> None:
        """A row leaves its job as its answer is stored, so a second download counts nothing."""
        ledger = self.account.ledger
        sql = "DELETE FROM batch_rows WHERE token = ? AND key = ? RETURNING stage, choices, bound"
        with self._cache.transaction():
            for stage, choices, bound in self._cache.execute(sql, job.token, key):
                outcome = self._outcome(reply, json.loads(choices), rows.get(key))
                if isinstance(outcome, Answer):
                    self.account.record(key, stage, outcome, job.run)
                if key in rows:
                    rows[key].outcome = outcome
                elif job.run is not None and job.run == ledger.budget.run:
                    ledger.charge(-1, -bound)

    def _outcome(self, reply: Any, choices: list[str], row: BatchItem | None) -> BatchOutcome:
        if isinstance(reply, ApiError | Stopped):
            return reply
        try:
            answer = self.backend.read(reply, choices)
        except TransientError as fault:
            return ApiError(502, str(fault))
        return self.backend.observe(row.call.request, answer) if row else answer

    async def _call[T](self, action: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        async def attempt() -> T:
            try:
                with self.api.transport.translating_errors():
                    return await action(*arguments)
            except json.JSONDecodeError:
                raise TransientError("the reply is not JSON") from None
            except ErrorReply as rejected:
                fault = self.backend.as_exception(rejected.error)
                raise BatchNotFound(str(fault)) if rejected.error.status == 404 else fault from None

        return await self._retry(attempt)


def _poll_waits() -> Iterator[float]:
    wait = FIRST_POLL_SECONDS
    while True:
        yield wait
        wait = min(1.5 * wait, _LONGEST_POLL_SECONDS)
