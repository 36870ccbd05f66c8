"""What a run will cost, and how much of its caps to keep for the closing test passes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.gate.evidence import FIRST_LOOK
from promptopt.gate.race import planned_rows
from promptopt.models import Models, Usage
from promptopt.optimize.record import RunRecord
from promptopt.optimize.scored_version import ScoredVersion
from promptopt.session import limits_llm_rows
from promptopt.stages.base import PredictContext
from promptopt.task.pipeline import Pipeline
from promptopt.util.sync import result_of

DEFAULT_DOLLARS, DEFAULT_CALLS = 5.0, 5000
"""The cap on a paid run when the user sets none: in calls if a price is unknown."""

SAMPLE = 32
SPARE_CALLS, SPARE_COST = 0.03, 0.25
LOSERS_SHARE = 1 / 3
"""Of what a cap has left once the winner has had dev, the most that a race's losers may use."""


def default_caps(models: Models, names: Iterable[str]) -> dict[str, Any]:
    paid = [model for model in map(models.get, names) if model.paid]
    if not paid:
        return {}
    priced = all(model.priced for model in paid)
    return {"max_cost": DEFAULT_DOLLARS} if priced else {"max_calls": DEFAULT_CALLS}


def scaled(usage: Usage, factor: float) -> Usage:
    counts = {
        k: math.ceil(v * factor - 1e-9) for k, v in asdict(usage).items() if k != "cost" and v
    }
    return Usage(**counts, cost=None if usage.cost is None else usage.cost * factor)


class Costs:
    """Estimates for the prompts of one run."""

    def __init__(
        self, context: PredictContext, first: Pipeline, dev: Sequence[Row], test: Sequence[Row]
    ) -> None:
        self._context, self._models = context, context.models
        self._rows = {"dev": dev, "test": test}
        self._first_test = first.estimate(test, context)
        self._passes: dict[tuple[str, str], Usage] = {}

    def full_pass(self, pipeline: Pipeline, split: str) -> Usage:
        if (key := (pipeline.snapshot.hash, split)) not in self._passes:
            self._passes[key] = self.of_rows(pipeline, self._rows[split])
        return self._passes[key]

    def per_1000(self, pipeline: Pipeline) -> Usage:
        """To label that many rows like dev's."""
        if (key := (pipeline.snapshot.hash, "1000")) not in self._passes:
            dev = self._rows["dev"]
            self._passes[key] = self.of_rows(pipeline, dev, times=1000 / len(dev))
        return self._passes[key]

    def effort(self, pipeline: Pipeline) -> float:
        """A stand-in for the price, which not every model has: tokens at usual relative rates."""
        used = self.per_1000(pipeline)
        return max(1, used.input_tokens - 0.9 * used.cached_tokens + 5 * used.output_tokens)

    def of_rows(self, pipeline: Pipeline, rows: Sequence[Row], times: float = 1) -> Usage:
        """With no answer cached, as for a prompt that is not written yet.

        Only the first call pays to write the prefix to the provider's cache.
        """
        usage = Usage()
        for stage, seen in result_of(pipeline.dry_run(rows, self._context)):
            sample = stage.planned(seen[:: max(1, len(seen) // SAMPLE)], self._context)
            estimate = partial(stage.model(self._context).estimate, cached=False)
            first, some = estimate(sample[:1]), estimate(sample)
            rest = some + scaled(first, -1) if some.calls > 1 else first
            usage += first + scaled(rest, max(len(seen) * times - 1, 0) / max(rest.calls, 1))
        return usage

    def reserve(self, last: Pipeline, repeats: float = 0, call_cost: float = 0) -> Usage:
        """The test passes of the first and last versions, by the run's experience so far.

        `repeats` are extra calls for each one planned. Reasoning can make a real call dearer than
        any estimate, so none counts for less than `call_cost`.
        """
        passes = self._first_test + self.full_pass(last, "test")
        padded = scaled(passes, 1 + SPARE_CALLS + 2 * repeats)
        if padded.cost is None:
            return padded
        return replace(padded, cost=max(padded.cost, padded.calls * call_cost) * (1 + SPARE_COST))

    def call_cost(self) -> float:
        """The mean of the labelling calls that this process has made."""
        asked = (u for (_, stage), u in self._models.breakdown.items() if stage != "analyst")
        seen = sum(asked, Usage())
        return (seen.cost or 0) / max(seen.calls, 1)

    def require_room(self, needed: Usage) -> None:
        calls, dollars = self._models.left
        if calls is not None and needed.calls > calls:
            short = f"--max-calls to at least {needed.calls}"
        elif dollars is not None and (needed.cost or 0) > dollars:
            short = f"--max-cost to at least {math.ceil((needed.cost or 0) * 100) / 100:.2f}"
        else:
            return
        raise InputError(
            "The cap leaves no room to try one candidate and score test, so nothing was "
            f"spent. Raise {short}."
        )


class Reserves:
    """Holds back part of a run's caps, so that the steps still to come can be paid for."""

    def __init__(self, costs: Costs, run: RunRecord, models: Models, first: ScoredVersion) -> None:
        self._costs, self._run, self._models = costs, run, models
        self._first = self.current = first
        self._held = Usage()

    def require_race(self, *candidates: Pipeline) -> None:
        """Raises BudgetSpent unless these can be raced to the end of dev, with test afterwards.

        With none named, it asks this for one candidate that costs what the current version does.
        """
        if not self._models.budget.capped:
            return
        dev = len(self.current.dev.rows)
        rows = max(dev, FIRST_LOOK)
        passes = (rows + planned_rows(len(candidates) or 1, rows) / LOSERS_SHARE) / dev
        dearest = max(candidates or [self.current.pipeline], key=self._costs.effort)
        with self.for_test(*candidates):
            self._models.require(scaled(self._costs.full_pass(dearest, "dev"), passes))

    def for_dev(self) -> AbstractContextManager[None]:
        """Whatever is spent inside leaves enough for one more pass over dev."""
        if not self._models.budget.capped:
            return nullcontext()
        usage = self._costs.full_pass(self.current.pipeline, "dev")
        return self._models.holding_back(usage.calls, usage.cost or 0)

    def for_refit(self) -> AbstractContextManager[None]:
        return self.for_dev() if limits_llm_rows(self.current.pipeline) else nullcontext()

    @contextmanager
    def for_test(self, *candidates: Pipeline) -> Iterator[None]:
        """Whatever is spent inside leaves enough for the test passes, whichever prompt is last."""
        run, costs = self._run, self._costs
        if not self._models.budget.capped:
            yield
            return
        if call_cost := costs.call_cost():
            run.call_cost = call_cost
            run.save()
        repeats = (self._first.repeats + self.current.repeats) / 2
        contenders = self.current.pipeline, *candidates
        needs = [costs.reserve(last, repeats, run.call_cost) for last in contenders]
        outer = self._held  # What a block around this one holds back counts towards it.
        calls = max(outer.calls, *(need.calls for need in needs))
        cost = max(outer.cost or 0, *(need.cost or 0 for need in needs))
        self._held = Usage(calls, cost=cost)
        try:
            with self._models.holding_back(calls - outer.calls, cost - (outer.cost or 0)):
                yield
        finally:
            self._held = outer
