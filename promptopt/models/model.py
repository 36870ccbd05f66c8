"""The one interface through which stages ask any language model."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

from promptopt.errors import InputError, Stopped
from promptopt.models.billing import Account
from promptopt.models.cache_check import CacheCheck
from promptopt.models.cache_keys import request_key
from promptopt.models.estimate import Estimator
from promptopt.models.pending import AbortSignal, PendingRequest, Sender
from promptopt.models.prefix_cache import PrefixCacheMonitor
from promptopt.models.request import Answer, Request, no_probabilities
from promptopt.models.usage import Usage
from promptopt.util.answer_text import is_json_object

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 30
_UNANSWERED_BEFORE_STOP = 8


class Model:
    """Answers from the cache or through a sender, and asks again if an answer is cut off.

    Identical requests that are open at the same time share one call.
    """

    def __init__(
        self,
        sender: Sender,
        account: Account,
        effort: str | None = None,
        *,
        paid: bool = False,
        cache_check: CacheCheck | None = None,
    ) -> None:
        """Every model behind a server has a `cache_check`, and no engine in this process does."""
        self.name = account.model
        self.paid = paid
        self.priced = account.price is not None
        """Whether a cap on dollars can be kept."""
        self.concurrency = sender.concurrency
        """How many requests to keep open at once to keep the model busy."""
        self.in_process = cache_check is None
        self._sender = sender
        self._account = account
        self._effort = effort
        self._cache_check = cache_check
        self._prefix_cache = PrefixCacheMonitor(self.name, done=not paid)
        self._estimator = partial(Estimator, account, in_process=self.in_process)
        self._pending: dict[bytes, PendingRequest] = {}
        self._abort = AbortSignal()
        self._gives_probabilities = False
        self._counts: Counter[str] = Counter()
        """How many requests were `cached`, `answered` and `unanswered`."""

    async def ask(self, request: Request) -> Answer:
        return await self._ask(request, self._abort)

    async def ask_all(self, requests: Iterable[Request]) -> list[Answer]:
        """Answers in order. After a fault, calls in flight finish and no more are started."""
        listed = list(requests)
        if self._cache_check:
            await self._cache_check.run(listed, self.recall, self.ask)
        abort = self._abort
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
        tries = 0
        while answer := self._account.cache.get(self._key(request)):
            answer, tries = _whole(request, answer), tries + 1
            if not (larger := _larger(request, answer, tries)):
                return None if _lacks_probabilities(request, answer) else answer
            request = larger
        return None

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
        if self._counts.keys() == {"cached"}:
            log.info("All answers from %s came from the cache; it was not asked.", self.name)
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

    def _key(self, request: Request) -> bytes:
        if request.adapter and not self.in_process:
            raise InputError(f"{self.name} cannot take an adapter. Name a local: or vllm: model.")
        identity = (self._cache_check or self._sender).identity
        return request_key(identity, self._effort, request)

    async def _ask(self, request: Request, abort: AbortSignal) -> Answer:
        answer, tries = _whole(request, await self._answer(request, abort)), 1
        while larger := _larger(request, answer, tries):
            again = _whole(larger, await self._answer(larger, abort))
            if again.finish == "too_long":
                break
            request, answer, tries = larger, again, tries + 1
        if _lacks_probabilities(request, answer):
            return replace(answer, finish="invalid")
        return answer

    async def _answer(self, request: Request, abort: AbortSignal) -> Answer:
        key = self._key(request)
        cached = self._account.cache.get(key)
        if cached and self._is_usable(request, cached):
            self._counts["cached"] += 1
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
            if not self._is_usable(pending.request, answer):
                raise no_probabilities(self.name)
            self._observe(pending.request, answer)
        except Exception as fault:
            pending.abort.set(fault)
            if self._abort is pending.abort:
                self._abort = AbortSignal()
            raise
        return answer

    def _observe(self, request: Request, answer: Answer) -> None:
        counts = self._counts
        counts["unanswered" if answer.finish == "unanswered" else "answered"] += 1
        # A later attempt holds only the rows that failed before, so all of them may fail again.
        if (
            counts["unanswered"] == counts.total() >= _UNANSWERED_BEFORE_STOP
            and not request.attempt
        ):
            raise Stopped(
                f"{self.name} has failed on every row so far. Look in the server's log for the "
                "cause, then run the command again."
            )
        self._prefix_cache.observe(request, answer)
        if self._cache_check:
            self._cache_check.note_answer()

    def _on_done(self, pending: PendingRequest, task: asyncio.Task[Answer]) -> None:
        if self._pending.get(pending.key) is pending:
            del self._pending[pending.key]
        if not task.cancelled():
            task.exception()  # Otherwise asyncio reports the faults that nobody waited for.

    def _is_usable(self, request: Request, answer: Answer) -> bool:
        """Once a model has given probabilities, an answer without them fails only its request."""
        self._gives_probabilities |= answer.probabilities is not None
        return self._gives_probabilities or not _lacks_probabilities(request, answer)


class DryModel(Model):
    """A model for dry runs. It adds up what each request would use, and sends nothing."""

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


def _whole(request: Request, answer: Answer) -> Answer:
    """Some models finish their JSON and then write white space until the room is used up."""
    if answer.finish == "cut_off" and request.schema and is_json_object(answer.text):
        return replace(answer, text=answer.text.strip(), finish="stop")
    return answer


def _larger(request: Request, answer: Answer, tries: int) -> Request | None:
    """The request with more room, if its answer was cut off and it has a try left.

    There are two tries, or three for a model that spends tokens on reasoning.
    """
    reasoned = answer.tokens.output > 2 * request.max_tokens
    if answer.finish != "cut_off" or tries >= 2 + reasoned:
        return None
    return replace(request, max_tokens=max(4 * request.max_tokens, 2 * answer.tokens.output))


def _lacks_probabilities(request: Request, answer: Answer) -> bool:
    return request.needs_probabilities and answer.finish == "stop" and not answer.probabilities
