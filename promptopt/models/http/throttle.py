"""Limits on how fast a server is asked: adaptive concurrency, and rate limits."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable

from aiolimiter import AsyncLimiter

_FIRST_LIMIT = 32
_SHORTEST_WINDOW = 16
_TOLERATED_SHARE = 0.15
"""Up to this share of a window's calls may be rejected as busy before the limit falls."""
_PREFIXES_KEPT = 1024
_COLD_AFTER_SECONDS = 300
"""The shortest time for which a provider keeps an unused prefix."""


class AdaptiveConcurrency:
    """Limits the calls in flight. The limit is adjusted after each window of replies."""

    def __init__(self, most: int, *, start_full: bool) -> None:
        self.most = most
        self.limit = most if start_full else min(most, _FIRST_LIMIT)
        self._used = self._replies = self._busy = 0
        self._growth = 2.0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    async def __aenter__(self) -> None:
        async with self._queue:
            while self._used >= self.limit:
                self._freed.clear()
                await self._freed.wait()
            self._used += 1

    async def __aexit__(self, *_: object) -> None:
        self._used -= 1
        self._freed.set()

    async def wait_if_over_limit(self) -> None:
        """Before a retry: a call that got its slot under a higher limit waits for the lower one."""
        if self._used > self.limit:
            self._used -= 1
            try:
                while self._used >= self.limit:
                    self._freed.clear()
                    await self._freed.wait()
            finally:
                self._used += 1

    def observe(self, *, busy: bool) -> None:
        self._replies += 1
        self._busy += busy
        window = max(self.limit, _SHORTEST_WINDOW)
        if self._busy > window / 2 or self._replies >= window:
            self._adapt(self._busy / self._replies)
            self._replies = self._busy = 0

    def _adapt(self, busy_share: float) -> None:
        if busy_share > _TOLERATED_SHARE:
            self.limit = max(1, int(self.limit * max(0.5, 1 - busy_share)))
            self._growth = 1.1
        elif busy_share < _TOLERATED_SHARE / 2:
            self.limit = min(self.most, math.ceil(self.limit * self._growth))
            self._freed.set()


class RateLimiter:
    """Spreads an allowance over the minute, since providers also measure it over seconds."""

    def __init__(self, allowance: int) -> None:
        self._burst = allowance / 60
        self._limiter = AsyncLimiter(self._burst, 1)
        self._queue = asyncio.Lock()

    async def take(self, amount: float) -> None:
        async with self._queue:
            while amount > 0:
                await self._limiter.acquire(min(amount, self._burst))
                amount -= self._burst


class PrefixWarmUp:
    """Lets the first call with each prefix finish before the others with that prefix start."""

    def __init__(self) -> None:
        self._prefixes: dict[Hashable, tuple[asyncio.Event, float]] = {}

    async def __call__[T](self, prefix: Hashable, call: Callable[[bool], Awaitable[T]]) -> T:
        """`call` is told whether it is the first."""
        now = time.monotonic()
        done, last_used = self._prefixes.pop(prefix, (None, now))
        if done and not (done.is_set() and now - last_used > _COLD_AFTER_SECONDS):
            self._prefixes[prefix] = (done, now)
            await done.wait()
            return await call(False)
        if len(self._prefixes) >= _PREFIXES_KEPT:
            del self._prefixes[next(iter(self._prefixes))]
        done = asyncio.Event()
        self._prefixes[prefix] = (done, now)
        try:
            return await call(True)
        finally:
            done.set()
