"""Sends requests to an engine in this process: no bill, no rate limit and nothing to retry."""

import asyncio

from promptopt.models.billing import Account
from promptopt.models.pending import PendingRequest
from promptopt.models.request import Answer, Backend

_CONCURRENCY = 4096
"""An engine sorts and batches what it holds, so it gets far more than a server would."""


class InProcess:
    """Passes requests to a local engine, and records their usage."""

    def __init__(
        self, backend: Backend, account: Account, concurrency: int | None, *, lent: bool = False
    ) -> None:
        self._lent = lent
        self.concurrency = concurrency or _CONCURRENCY
        self._backend = backend
        self._account = account
        self._slots = asyncio.Semaphore(self.concurrency)

    @property
    def identity(self) -> str:
        return self._backend.identity

    async def send(self, pending: PendingRequest) -> Answer:
        ledger = self._account.ledger
        async with self._slots:
            await ledger.reserve(0.0)
            try:
                pending.check()
                answer = await self._backend.ask(pending.request)
                self._account.record(pending.key, pending.request.stage, answer, ledger.budget.run)
                return answer
            finally:
                ledger.release(0.0)

    async def close(self) -> None:
        if not self._lent:
            await self._backend.close()
