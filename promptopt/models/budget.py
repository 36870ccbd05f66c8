"""Hard caps on calls and dollars. A call reserves the most it could cost before it is sent."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from promptopt.errors import BudgetSpent, InputError
from promptopt.models.cache import Cache
from promptopt.models.usage import Usage


@dataclass(frozen=True)
class Budget:
    """The caps that a user set for a run."""

    max_calls: int | None = None
    max_cost: float | None = None
    """Dollars."""
    run: str | None = None
    """Spending is stored under this name, so the caps cover every resume of the run."""

    def __post_init__(self) -> None:
        for what, cap in (("calls", self.max_calls), ("dollars", self.max_cost)):
            if cap is not None and not 0 <= cap < math.inf:
                raise InputError(f"The cap on {what} must be a number, zero or more, not {cap}.")

    @property
    def capped(self) -> bool:
        return self.max_calls is not None or self.max_cost is not None


class Charge(NamedTuple):
    """An amount that counts against the caps."""

    calls: int = 0
    cost: float = 0.0

    def plus(self, calls: int, cost: float) -> Charge:
        return Charge(self.calls + calls, self.cost + cost)


class Ledger:
    """What one run has spent and reserved, over all its models."""

    def __init__(self, budget: Budget, cache: Cache) -> None:
        self.budget = budget
        self.breakdown: defaultdict[tuple[str, str], Usage] = defaultdict(Usage)
        self._cache = cache
        self._reserved = self._held_back = Charge()
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()
        self.earlier = Usage()
        self._charged = Charge()
        """What answers cost, plus the most that calls with no answer may have cost."""
        for _, _, _, *row in cache.execute("SELECT * FROM spent WHERE run = ?", budget.run):
            self.earlier += (usage := Usage(*row))
            self.charge(usage.calls, usage.cost or 0.0)
        for calls, cost in cache.execute(_UNANSWERED, budget.run, budget.run):
            self.charge(calls, cost)

    @property
    def left(self) -> tuple[int | None, float | None]:
        calls, cost = self.budget.max_calls, self.budget.max_cost
        return (
            None if calls is None else max(0, calls - self._charged.calls),
            None if cost is None else max(0.0, cost - self._charged.cost),
        )

    @contextmanager
    def holding_back(self, calls: int, cost: float) -> Iterator[None]:
        before = self._held_back
        self._held_back = before.plus(calls, cost)
        try:
            yield
        finally:
            self._held_back = before
            self._freed.set()

    def require(self, calls: int, cost: float) -> None:
        if calls and (cap := self._passed_cap(Charge(calls, cost))):
            raise BudgetSpent(self._explain(cap))

    async def reserve(self, bound: float) -> None:
        """Reserves one call's cost. Waits if only other calls' reservations are in the way."""
        async with self._queue:
            while self._passed_cap(self._reserved.plus(1, bound)):
                if cap := self._passed_cap(Charge(1, bound)):
                    raise BudgetSpent(self._explain(cap))
                self._freed.clear()
                await self._freed.wait()
            self._reserved = self._reserved.plus(1, bound)

    def release(self, bound: float) -> None:
        left = self._reserved.plus(-1, -bound)
        self._reserved = left if left.calls else Charge()  # Rounding errors must not pile up.
        self._freed.set()

    def charge(self, calls: int, cost: float) -> None:
        self._charged = self._charged.plus(calls, cost)

    def record(self, model: str, stage: str, usage: Usage, run: str | None) -> None:
        """Counts an answer. `run` is another run's name only for a batch that it left open."""
        self.breakdown[model, stage] += usage
        if run == self.budget.run:
            self.charge(usage.calls, usage.cost or 0.0)
        if run is not None:
            counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens)
            row = (run, model, stage, usage.calls, *counts, usage.reasoning_tokens, usage.cost)
            self._cache.execute(_ADD_SPENT, *row)

    def store_unanswered(self, calls: int, cost: float) -> None:
        """A call is stored before it is sent, so that a crash cannot hide it from the caps."""
        if self.budget.capped and self.budget.run is not None:
            self._cache.execute(_ADD_UNANSWERED, self.budget.run, calls, cost)

    def _passed_cap(self, more: Charge) -> str | None:
        calls, cost = self._charged.plus(*self._held_back).plus(*more)
        if self.budget.max_calls is not None and calls > self.budget.max_calls:
            return "calls"
        if self.budget.max_cost is not None and more.cost and cost > self.budget.max_cost:
            return "cost"
        return None

    def _explain(self, cap: str) -> str:
        if cap == "calls":
            limit, used = f"{self.budget.max_calls:,} calls", f"{self._charged.calls:,} used"
            kept = f", {self._held_back.calls:,} kept back" if self._held_back.calls else ""
        else:
            limit, used = f"${self.budget.max_cost:g}", f"${self._charged.cost:.4g} used"
            kept = f", ${self._held_back.cost:.4g} kept back" if self._held_back.cost else ""
        return (
            f"The next call could pass the cap of {limit} ({used}{kept}). "
            f"Run again with a higher --max-{cap} to go on."
        )


_ADD_SPENT = """
INSERT INTO spent VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    calls = calls + excluded.calls, input = input + excluded.input,
    cached = cached + excluded.cached, output = output + excluded.output,
    reasoning = reasoning + excluded.reasoning, cost = cost + excluded.cost
"""
_ADD_UNANSWERED = """
INSERT INTO unanswered VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET
    calls = calls + excluded.calls, cost = cost + excluded.cost
"""
_UNANSWERED = """
SELECT calls, cost FROM unanswered WHERE run = ? AND calls > 0 UNION ALL
SELECT count(*), total(bound) FROM batch_rows JOIN batches USING (token) WHERE run = ?
"""
