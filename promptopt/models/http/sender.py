"""Sends requests to a server one by one, within its limits and the run's caps."""

import asyncio
from dataclasses import replace

from promptopt.models.billing import Account
from promptopt.models.cache_keys import prefix_key
from promptopt.models.http.backend import HttpBackend
from promptopt.models.http.errors import RebuildRequest, TransientError, UnknownRejection
from promptopt.models.http.negotiation import Fallbacks, HttpCall
from promptopt.models.http.retry import KeptFailing, RetryPolicy
from promptopt.models.http.throttle import AdaptiveConcurrency, PrefixWarmUp, RateLimiter
from promptopt.models.pending import PendingRequest
from promptopt.models.request import Answer, Message, Request
from promptopt.models.settings import ModelSettings
from promptopt.models.token_estimates import likely_input

_HARMLESS_TEXT = (Message("user", "Hello."),)
_SHORT_PREFIX = (Message("system", "Answer in a word."),)


class HttpSender:
    """Gets each request answered, and tells a fault of one text from a fault of the server.

    It tells them apart with a probe: the same request with a harmless text in place of the row.
    """

    def __init__(self, backend: HttpBackend, account: Account, settings: ModelSettings) -> None:
        self.identity = backend.identity
        self.concurrency = settings.concurrency or backend.concurrency
        self._backend = backend
        self._account = account
        self._retry = RetryPolicy(account.model)
        self._slots = AdaptiveConcurrency(self.concurrency, start_full=bool(settings.concurrency))
        self._warm_up = PrefixWarmUp()
        self._probing = asyncio.Lock()
        self._failing_texts: set[int] = set()
        """Hashes of the texts on which the server has used up every retry."""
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
        text = hash(pending.request.turns[-1])
        # A call keeps its slot while it waits to retry, so a struggling server gets a rest.
        async with self._slots:
            # `optimize` asks about a row once for each prompt, and need not wait it out each time.
            if text in self._failing_texts and (answer := await self._try_after_probe(pending)):
                return answer
            try:
                return await self._send_until_accepted(pending)
            except KeptFailing:
                if answer := await self._try_after_probe(pending):
                    self._failing_texts.add(text)
                    return answer
                raise

    async def _try_after_probe(self, pending: PendingRequest) -> Answer | None:
        """None if the probe fails too. Otherwise one more try, as an outage may have just ended."""
        try:
            await self._try_once(_probe(pending, pending.request), {})
        except TransientError, UnknownRejection:
            return None
        try:
            return await self._try_once(pending, {})
        except TransientError, UnknownRejection:
            return Answer("", "unanswered")

    async def _send_until_accepted(self, pending: PendingRequest) -> Answer:
        """Sends again after an unexplained rejection, if some parameter turns out to be why."""
        capabilities = self._backend.capabilities
        while True:
            known = dict(capabilities.rejected)
            try:
                return await self._send_with_retries(pending, {})
            except UnknownRejection as rejection:
                async with self._probing:
                    # Another request may have found the cause meanwhile.
                    if capabilities.rejected == known and await self._is_text_at_fault(pending):
                        return self._backend.rejected_text(rejection.error)
                if capabilities.rejected == known:
                    raise self._backend.as_exception(rejection.error) from None

    async def _is_text_at_fault(self, pending: PendingRequest) -> bool:
        """If not, this looks for parameters that are at fault, and drops them."""

        async def rejected_call(request: Request, fallbacks: Fallbacks) -> HttpCall | None:
            try:
                await self._send_with_retries(_probe(pending, request), fallbacks)
            except UnknownRejection as rejection:
                return rejection.call
            return None

        if not (call := await rejected_call(pending.request, {})):
            return True
        short = replace(pending.request, prefix=_SHORT_PREFIX, needs_probabilities=False)
        await self._backend.capabilities.drop_by_trial(call, lambda f: rejected_call(short, f))
        return False

    async def _send_with_retries(self, pending: PendingRequest, fallbacks: Fallbacks) -> Answer:
        return await self._retry(lambda: self._try_once(pending, fallbacks), pending.abort.sleep)

    async def _try_once(self, pending: PendingRequest, fallbacks: Fallbacks) -> Answer:
        """One try. A call that was rejected for its form, at no cost, is rebuilt within it."""
        await self._slots.wait_if_over_limit()
        while True:
            pending.check()
            call = self._backend.build_call(pending.request, fallbacks)
            try:
                answer = await self._post_within_limits(pending, call)
            except RebuildRequest as rebuild:
                fallbacks = rebuild.fallbacks
            except TransientError as fault:
                self._slots.observe(busy=fault.busy)
                raise
            else:
                self._slots.observe(busy=False)
                return answer

    async def _post_within_limits(self, pending: PendingRequest, call: HttpCall) -> Answer:
        if self._requests:
            await self._requests.take(1)
        if self._tokens:
            await self._tokens.take(likely_input(call.request) + call.request.max_tokens)
        ledger = self._account.ledger
        bound = self._account.bound(call.request, call.most_output)
        await ledger.reserve(bound)
        try:
            pending.check()
            return await self._post_and_record(pending, call, bound)
        finally:
            pending.billing = False
            ledger.release(bound)

    async def _post_and_record(
        self, pending: PendingRequest, call: HttpCall, bound: float
    ) -> Answer:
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


def _probe(pending: PendingRequest, request: Request) -> PendingRequest:
    probe = PendingRequest(b"probe", replace(request, turns=_HARMLESS_TEXT), pending.abort)
    probe.waiters = 1
    return probe
