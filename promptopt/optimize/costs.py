"""What a run will cost, and how much of its caps to keep for the closing test passes."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.models import Models, Usage
from promptopt.task.pipeline import Pipeline

DEFAULT_DOLLARS, DEFAULT_CALLS = 5.0, 5000
"""The cap on a paid run when the user sets none: in calls if a price is unknown."""

SAMPLE = 32
SPARE_CALLS, SPARE_COST = 0.03, 0.25


def scaled(usage: Usage, factor: float) -> Usage:
    counts = {
        k: math.ceil(v * factor - 1e-9) for k, v in usage.as_dict().items() if k != "cost" and v
    }
    return Usage(**counts, cost=None if usage.cost is None else usage.cost * factor)


class Costs:
    def __init__(self, models: Models, model: str, first: Pipeline, test: Sequence[Row]) -> None:
        self._models, self._model, self._test = models, model, test
        self._first_test = first.estimate(test, models, model)

    def full_pass(self, pipeline: Pipeline, rows: Sequence[Row]) -> Usage:
        """With none of it cached, as for a prompt that is not written yet."""
        sample = rows[:: max(1, len(rows) // SAMPLE)]
        usage = pipeline.estimate(sample, self._models, self._model, cached=False)
        return scaled(usage, pipeline.calls(rows) / max(usage.calls, 1))

    def reserve(self, last: Pipeline, failing: float = 0) -> Usage:
        """The test passes of the first and last versions. `failing` rows are asked twice."""
        passes = self._first_test + self.full_pass(last, self._test)
        padded = scaled(passes, 1 + SPARE_CALLS + 2 * failing)
        if padded.cost is None:
            return padded
        # Reasoning can make real calls dearer than any estimate.
        asked = (u for (_, stage), u in self._models.breakdown.items() if stage != "analyst")
        seen = sum(asked, Usage())
        cost = max(padded.cost, padded.calls * (seen.cost or 0) / max(seen.calls, 1))
        return replace(padded, cost=cost * (1 + SPARE_COST))

    def keeping_enough(self, *contenders: Pipeline, failing: float) -> AbstractContextManager[None]:
        """Holds back the reserve for whichever of these ends up last."""
        if not self._models.budget.capped:
            return nullcontext()
        reserves = [self.reserve(pipeline, failing) for pipeline in contenders]
        calls, cost = max(r.calls for r in reserves), max(r.cost or 0 for r in reserves)
        return self._models.holding_back(calls, cost)

    def require_room(self, needed: Usage) -> None:
        calls, dollars = self._models.left
        if calls is not None and needed.calls > calls:
            short = f"--max-calls to at least {needed.calls}"
        elif dollars is not None and (needed.cost or 0) > dollars:
            short = f"--max-cost to at least {math.ceil((needed.cost or 0) * 100) / 100:.2f}"
        else:
            return
        raise InputError(
            "The cap leaves no room for one round and the closing test passes, so nothing was "
            f"spent. Raise {short}."
        )
