"""When a failed call is tried again, and how long to wait. The SDKs' own retries are off."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, cast

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from promptopt.errors import Stopped
from promptopt.models.http.errors import TransientError

log = logging.getLogger(__name__)


TRIES = 12
TRIES_IF_NEVER_REACHED = 3
LONGEST_WAIT_SECONDS = 120
LONGEST_TOTAL_SECONDS = 900
BACKOFF = wait_random_exponential(multiplier=0.5, max=30)

_SECONDS_BETWEEN_NOTICES = 5


class KeptFailing(Stopped):
    """The server took the request each time, and then broke down or did not reply."""


class RetryPolicy:
    """Repeats a call after each TransientError, with random exponential back-off."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._reached = False
        self._noticed = -math.inf

    async def __call__[T](
        self,
        attempt: Callable[[], Awaitable[T]],
        sleep: Callable[[float], Awaitable[Any]] = asyncio.sleep,
    ) -> T:
        try:
            result = await attempt()
        except TransientError as fault:
            # Most calls work at once, and setting tenacity up costs as much as sending one.
            result = await self._retry_after(fault, attempt, sleep)
        self._reached = True
        return result

    async def _retry_after[T](
        self,
        first: TransientError,
        attempt: Callable[[], Awaitable[T]],
        sleep: Callable[[float], Awaitable[Any]],
    ) -> T:
        unhandled = [first]

        async def again() -> T:
            if unhandled:
                raise unhandled.pop()
            return await attempt()

        policy = AsyncRetrying(
            retry=retry_if_exception_type(TransientError),
            wait=_wait,
            stop=self._should_stop,
            sleep=sleep,
            before_sleep=self._notice,
            retry_error_callback=self._give_up,
        )
        return await policy(again)

    def _should_stop(self, state: RetryCallState) -> bool:
        never_reached = _fault(state).unreachable and not self._reached
        return (
            state.attempt_number >= (TRIES_IF_NEVER_REACHED if never_reached else TRIES)
            or state.upcoming_sleep > LONGEST_WAIT_SECONDS
            or (state.seconds_since_start or 0) > LONGEST_TOTAL_SECONDS
        )

    def _notice(self, state: RetryCallState) -> None:
        wait, now = state.upcoming_sleep, time.monotonic()
        if now - self._noticed >= _SECONDS_BETWEEN_NOTICES:
            self._noticed = now
            log.warning("%s: %s; trying again in %.1f s", self._model, _fault(state), wait)

    def _give_up(self, state: RetryCallState) -> None:
        if state.upcoming_sleep > LONGEST_WAIT_SECONDS:
            why = f"asks for a wait of {state.upcoming_sleep:,.0f} s"
        else:
            why = f"failed {state.attempt_number} times"
        fault = _fault(state)
        raise (Stopped if fault.unread else KeptFailing)(
            f"{self._model} {why} ({fault}). Answers so far are saved: run the command "
            "again when the server is ready."
        ) from None


def _fault(state: RetryCallState) -> TransientError:
    assert state.outcome
    return cast(TransientError, state.outcome.exception())


def _wait(state: RetryCallState) -> float:
    asked = _fault(state).wait
    if asked == 0:  # Often a short wait rounded down. Taken as given, all tries would go at once.
        return BACKOFF(state) / 10
    return asked or BACKOFF(state)
