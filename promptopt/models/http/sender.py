"""Sends requests to a server one by one, within its limits and the run's caps."""

from contextlib import suppress
from dataclasses import replace

from promptopt.models.billing import Account
from promptopt.models.cache_keys import prefix_key
from promptopt.models.http.backend import HttpBackend
from promptopt.models.http.errors import RebuildRequest, TransientError, UnknownRejection
from promptopt.models.http.negotiation import HttpCall
from promptopt.models.http.retry import KeptFailing, RetryPolicy
from promptopt.models.http.throttle import AdaptiveConcurrency, PrefixWarmUp, RateLimiter
from promptopt.models.pending import PendingRequest
from promptopt.models.request import Answer, Message
from promptopt.models.settings import ModelSettings
from promptopt.models.token_estimates import likely_input

_HARMLESS = (Message("user", "Hello."),)


class HttpSender:
    def __init__(
        self,
        backend: HttpBackend,
        account: Account,
        settings: ModelSettings,
    ) -> None:
        self.identity = backend.identity
        self.concurrency = settings.concurrency or backend.concurrency
        self._backend = backend
        self._account = account
        self._retry = RetryPolicy(account.model)
        self._slots = AdaptiveConcurrency(
            self.concurrency, start_full=settings.concurrency is not None
        )
        self._warm_up = PrefixWarmUp()
        requests, tokens = settings.requests_per_minute, settings.tokens_per_minute
        self._requests = RateLimiter(requests) if requests else None
        self._tokens = RateLimiter(tokens) if tokens else None

    async def send(self, pending: PendingRequest) -> Answer:
        # A provider can reuse a prefix only after it has answered one request that has it.
        prefix = prefix_key(pending.request.prefix)
        return await self._warm_up(prefix, lambda _: self._send(pending))

    async def close(self) -> None:
        await self._backend.close()

    async def _send(self, pending: PendingRequest) -> Answer:
        # A call keeps its slot while it waits to retry, so a struggling server gets a rest.
        async with self._slots:
            try:
                return await self._persist(pending)
            except UnknownRejection as rejection:
                await self._check_others_pass(pending)
                return self._backend.turned_away(rejection.error)
            except KeptFailing:
                if answer := await self._singled_out(pending):
                    return answer
                raise

    async def _singled_out(self, pending: PendingRequest) -> Answer | None:
        """None if a harmless text fails too. Otherwise a last try, as an outage may have ended."""
        try:
            await self._try(_probe(pending))
        except TransientError, UnknownRejection:
            return None
        with suppress(TransientError, UnknownRejection):
            return await self._try(pending)
        return Answer("", "unanswered")

    async def _check_others_pass(self, pending: PendingRequest) -> None:
        """Sends the request with a harmless text, so that one row cannot block a job for good."""
        try:
            await self._persist(_probe(pending))
        except UnknownRejection as rejection:
            raise self._backend.fault(rejection.error) from None

    async def _persist(self, pending: PendingRequest) -> Answer:
        return await self._retry(lambda: self._try(pending), pending.abort.sleep)

    async def _try(self, pending: PendingRequest) -> Answer:
        await self._slots.yield_if_over()
        squeeze = 0
        while True:
            pending.check()
            call = self._backend.build_call(pending.request, squeeze)
            try:
                answer = await self._call(pending, call)
            except RebuildRequest as rebuild:
                squeeze = rebuild.squeeze
            except TransientError as fault:
                self._slots.observe(busy=fault.busy)
                raise
            else:
                self._slots.observe(busy=False)
                return answer

    async def _call(self, pending: PendingRequest, call: HttpCall) -> Answer:
        if self._requests:
            await self._requests.take(1)
        if self._tokens:
            await self._tokens.take(likely_input(call.request) + call.request.max_tokens)
        ledger = self._account.ledger
        bound = self._account.bound(call.request, call.most_output)
        await ledger.reserve(bound)
        try:
            pending.check()
            return await self._billed(pending, call, bound)
        finally:
            pending.billing = False
            ledger.release(bound)

    async def _billed(self, pending: PendingRequest, call: HttpCall, bound: float) -> Answer:
        account, ledger = self._account, self._account.ledger
        ledger.store_unanswered(1, bound)
        pending.billing = True
        try:
            answer = await self._backend.send(call)
        except Exception as fault:
            if isinstance(fault, TransientError) and fault.maybe_billed:
                ledger.charge(1, bound)
            else:
                ledger.store_unanswered(-1, -bound)
            raise
        with account.cache.transaction():
            ledger.store_unanswered(-1, -bound)
            account.record(pending.key, call.request.stage, answer, ledger.budget.run)
        return answer


def _probe(pending: PendingRequest) -> PendingRequest:
    probe = PendingRequest(b"probe", replace(pending.request, turns=_HARMLESS), pending.abort)
    probe.waiters = 1
    return probe
