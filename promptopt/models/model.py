"""A model as its callers see it: the cache, shared calls and one larger try, around any sender."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

from promptopt.errors import InputError, Stopped
from promptopt.models.billing import Account
from promptopt.models.cache_keys import request_key
from promptopt.models.estimate import Estimator
from promptopt.models.http.errors import no_probabilities
from promptopt.models.pending import AbortSignal, PendingRequest, Sender
from promptopt.models.request import Answer, Request
from promptopt.models.usage import Usage

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 30


class Model:
    def __init__(
        self, sender: Sender, account: Account, effort: str | None, *, paid: bool, in_process: bool
    ) -> None:
        self.name = account.model
        self.paid = paid
        self.priced = account.price is not None
        """Whether a cap on dollars can be kept."""
        self.concurrency = sender.concurrency
        """How many requests to keep open at once to keep the model busy."""
        self.in_process = in_process
        self._sender = sender
        self._account = account
        self._effort = effort
        self._estimator = partial(Estimator, account, in_process=in_process)
        self._pending: dict[bytes, PendingRequest] = {}
        self._abort = AbortSignal()
        self._gives_probabilities = False

    async def ask(self, request: Request) -> Answer:
        return await self._ask(request, self._abort)

    async def ask_all(self, requests: Iterable[Request]) -> list[Answer]:
        """Answers in order. After a fault, calls in flight finish and no more are started."""
        listed, abort = list(requests), self._abort
        queue = enumerate(listed)
        answers: dict[int, Answer] = {}
        faults: list[Exception] = []

        async def work() -> None:
            try:
                while not faults and (item := next(queue, None)):
                    answers[item[0]] = await self._ask(item[1], abort)
            except Exception as fault:
                faults.append(fault)

        await asyncio.gather(*(work() for _ in range(min(len(listed), self.concurrency))))
        if faults:
            raise faults[0]
        return [answers[index] for index in range(len(listed))]

    def recall(self, request: Request) -> Answer | None:
        """What `ask` would give, if that needs no call."""
        answer = self._account.cache.get(self._key(request))
        if answer and answer.finish == "cut_off":
            answer = self._account.cache.get(self._key(_larger(request, answer)))
        return None if answer and _lacks_probabilities(request, answer) else answer

    def estimate(self, requests: Iterable[Request], *, cached: bool = True) -> Usage:
        """Likely usage, counting duplicates once; less what is already answered, if `cached`."""
        estimator, total = self._estimator(), Usage()
        seen: set[bytes] = set()
        for request in requests:
            key = self._key(request)
            if key not in seen and not (cached and self._account.cache.get(key)):
                seen.add(key)
                total += estimator.usage(request)
        return total

    async def close(self) -> None:
        all_pending = list(self._pending.values())
        billing = [pending.task for pending in all_pending if pending.billing]
        for pending in all_pending:
            pending.abort.set(Stopped(f"{self.name} was closed before it answered."))
            if not pending.billing:
                pending.task.cancel()
        try:
            if billing:
                log.info("Saving the answers to %d calls in flight to %s", len(billing), self.name)
                await asyncio.wait(billing, timeout=_CLOSING_SECONDS)
        finally:
            for pending in all_pending:
                pending.task.cancel()
            await asyncio.gather(*(pending.task for pending in all_pending), return_exceptions=True)
            await self._sender.close()

    @cached_property
    def _identity(self) -> str:
        return self._sender.identity

    def _key(self, request: Request) -> bytes:
        if request.adapter and not self.in_process:
            raise InputError(f"{self.name} cannot take an adapter. Name a local: or vllm: model.")
        return request_key(self._identity, self._effort, request)

    async def _ask(self, request: Request, abort: AbortSignal) -> Answer:
        answer = await self._answer(request, abort)
        if answer.finish == "cut_off":
            larger = await self._answer(_larger(request, answer), abort)
            answer = answer if larger.finish == "too_long" else larger
        if _lacks_probabilities(request, answer):
            return replace(answer, finish="invalid")
        return answer

    async def _answer(self, request: Request, abort: AbortSignal) -> Answer:
        key = self._key(request)
        cached = self._account.cache.get(key)
        if cached and self._serves(request, cached):
            return cached
        pending = self._pending.get(key)
        if pending is None or pending.task.done() or pending.task.cancelling():
            pending = self._pending[key] = PendingRequest(key, request, abort)
            pending.task = asyncio.create_task(self._send(pending))
            pending.task.add_done_callback(partial(self._on_done, pending))
        return await pending.join()

    async def _send(self, pending: PendingRequest) -> Answer:
        try:
            pending.abort.check()
            answer = await self._sender.send(pending)
            if not self._serves(pending.request, answer):
                raise no_probabilities(self.name)
        except Exception as fault:
            pending.abort.set(fault)
            if self._abort is pending.abort:
                self._abort = AbortSignal()
            raise
        return answer

    def _on_done(self, pending: PendingRequest, task: asyncio.Task[Answer]) -> None:
        if self._pending.get(pending.key) is pending:
            del self._pending[pending.key]
        if not task.cancelled():
            task.exception()  # Otherwise asyncio reports the faults that nobody waited for.

    def _serves(self, request: Request, answer: Answer) -> bool:
        """Missing probabilities fail one request alone, once the model has shown it has them."""
        self._gives_probabilities |= answer.probabilities is not None
        return self._gives_probabilities or not _lacks_probabilities(request, answer)


class DryModel(Model):
    """Counts what a request would use in place of sending it."""

    @cached_property
    def _dry(self) -> Estimator:
        # A temporary table keeps memory flat over a million rows.
        self._account.cache.execute("CREATE TEMP TABLE IF NOT EXISTS seen (key BLOB PRIMARY KEY)")
        return self._estimator()

    async def close(self) -> None:
        self._account.cache.execute("DROP TABLE IF EXISTS temp.seen")  # The cache may stay open.
        await super().close()

    async def _answer(self, request: Request, abort: AbortSignal) -> Answer:
        key, cache, estimator = self._key(request), self._account.cache, self._dry
        if cached := cache.get(key):
            return cached
        new = cache.execute("INSERT OR IGNORE INTO seen VALUES (?) RETURNING 1", key)
        if new and request.attempt == 0:
            self._account.ledger.breakdown[self.name, request.stage] += estimator.usage(request)
        return Answer("", "invalid")


def _larger(request: Request, cut_off: Answer) -> Request:
    """Reasoning may have used far more than the room for the visible answer."""
    return replace(request, max_tokens=max(4 * request.max_tokens, 2 * cut_off.tokens.output))


def _lacks_probabilities(request: Request, answer: Answer) -> bool:
    return request.needs_probabilities and answer.finish == "stop" and not answer.probabilities
