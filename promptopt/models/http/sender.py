"""Sends requests to a server one by one, within its limits and the run's caps."""

from contextlib import suppress
from dataclasses import replace

from promptopt.models.billing import Account
from promptopt.models.cache_keys import prefix_key
from promptopt.models.http.backend import Server
from promptopt.models.http.errors import RebuildRequest, Transient, UnknownRejection
from promptopt.models.http.negotiation import Call
from promptopt.models.http.retry import KeptFailing, Retry
from promptopt.models.http.throttle import AdaptiveConcurrency, PerMinute, PrefixWarmUp
from promptopt.models.pending import PendingRequest
from promptopt.models.request import Answer, Message
from promptopt.models.settings import ModelSettings
from promptopt.models.token_estimates import likely_input

_HARMLESS = (Message("user", "Hello."),)


class HttpSender:
    def __init__(
        self,
        server: Server,
        account: Account,
        settings: ModelSettings,
        *,
        isolate_failing_rows: bool = False,
    ) -> None:
        self._going_on = isolate_failing_rows
        self.identity = server.identity
        self.width = settings.concurrency or server.width
        self._server = server
        self._account = account
        self._retry = Retry(account.model)
        self._slots = AdaptiveConcurrency(self.width, start_full=settings.concurrency is not None)
        self._warm_up = PrefixWarmUp()
        requests, tokens = settings.requests_per_minute, settings.tokens_per_minute
        self._requests = PerMinute(requests) if requests else None
        self._tokens = PerMinute(tokens) if tokens else None

    async def send(self, flight: PendingRequest) -> Answer:
        # A provider can reuse a prefix only after it has answered one request that has it.
        prefix = prefix_key(flight.request.prefix)
        return await self._warm_up(prefix, lambda _: self._send(flight))

    async def close(self) -> None:
        await self._server.close()

    async def _send(self, flight: PendingRequest) -> Answer:
        # A call keeps its slot while it waits to retry, so a struggling server gets a rest.
        async with self._slots:
            try:
                return await self._persist(flight)
            except UnknownRejection as rejection:
                await self._check_others_pass(flight)
                return self._server.turned_away(rejection.complaint)
            except KeptFailing:
                if self._going_on and (answer := await self._singled_out(flight)):
                    return answer
                raise

    async def _singled_out(self, flight: PendingRequest) -> Answer | None:
        """None if a harmless text fails too. Otherwise a last try, as an outage may have ended."""
        try:
            await self._try(_probe(flight))
        except Transient, UnknownRejection:
            return None
        with suppress(Transient, UnknownRejection):
            return await self._try(flight)
        return Answer("", "unanswered")

    async def _check_others_pass(self, flight: PendingRequest) -> None:
        """Sends the request with a harmless text, so that one row cannot block a job for good."""
        try:
            await self._persist(_probe(flight))
        except UnknownRejection as rejection:
            raise self._server.fault(rejection.complaint) from None

    async def _persist(self, flight: PendingRequest) -> Answer:
        return await self._retry(lambda: self._try(flight), flight.halt.sleep)

    async def _try(self, flight: PendingRequest) -> Answer:
        await self._slots.yield_if_over()
        squeeze = 0
        while True:
            flight.check()
            call = self._server.draft(flight.request, squeeze)
            try:
                answer = await self._call(flight, call)
            except RebuildRequest as redraft:
                squeeze = redraft.squeeze
            except Transient as fault:
                self._slots.observe(busy=fault.busy)
                raise
            else:
                self._slots.observe(busy=False)
                return answer

    async def _call(self, flight: PendingRequest, call: Call) -> Answer:
        if self._requests:
            await self._requests.take(1)
        if self._tokens:
            await self._tokens.take(likely_input(call.request) + call.request.max_tokens)
        ledger = self._account.ledger
        bound = self._account.bound(call.request, call.most_output)
        await ledger.reserve(bound)
        try:
            flight.check()
            return await self._billed(flight, call, bound)
        finally:
            flight.billing = False
            ledger.release(bound)

    async def _billed(self, flight: PendingRequest, call: Call, bound: float) -> Answer:
        account, ledger = self._account, self._account.ledger
        ledger.store_unanswered(1, bound)
        flight.billing = True
        try:
            answer = await self._server.send(call)
        except Exception as fault:
            if isinstance(fault, Transient) and fault.maybe_billed:
                ledger.charge(1, bound)
            else:
                ledger.store_unanswered(-1, -bound)
            raise
        with account.cache.transaction():
            ledger.store_unanswered(-1, -bound)
            account.record(flight.key, call.request.stage, answer, ledger.budget.run)
        return answer


def _probe(flight: PendingRequest) -> PendingRequest:
    probe = PendingRequest(b"probe", replace(flight.request, turns=_HARMLESS), flight.halt)
    probe.waiters = 1
    return probe
