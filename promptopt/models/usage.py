"""Totals of calls, tokens and dollars, as results report them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import cast

from promptopt.models.request import Tokens
from promptopt.results import StageUsage, UsageTotals


@dataclass(frozen=True, slots=True)
class Usage:
    """What some calls used, in total."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that was read from the provider's cache."""
    output_tokens: int = 0
    reasoning_tokens: int = 0
    """The part of the output that was reasoning."""
    cost: float | None = 0.0
    """Dollars. None once any call's price is unknown."""

    @classmethod
    def of_call(cls, tokens: Tokens, cost: float | None) -> Usage:
        return cls(1, tokens.input, tokens.cached, tokens.output, tokens.reasoning, cost)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )

    def as_dict(self) -> UsageTotals:
        cost = None if self.cost is None else round(self.cost, 9)
        return cast(UsageTotals, asdict(self) | {"cost": cost})


def itemised(breakdown: Mapping[tuple[str, str], Usage]) -> list[StageUsage]:
    """Usage by model and stage, as results give it."""
    return [
        {"model": model, "stage": stage, **usage.as_dict()}
        for (model, stage), usage in breakdown.items()
    ]
