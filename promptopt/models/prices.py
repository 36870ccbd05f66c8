"""Dollars for tokens, from the offline table of genai-prices or from the user's environment."""

import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from promptopt.errors import InputError
from promptopt.models.endpoints import Endpoint
from promptopt.models.request import Tokens

BATCH_SHARE = 0.5

_CACHE_WRITE_PREMIUM = 1.25
"""What writing a prefix to the provider's cache costs, as a multiple of the input price."""
_TABLE_NAMES = {
    "openai": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "xai": "x-ai",
    "groq": "groq",
}


class Rates(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    cached: float
    cache_writes: float
    output: float


@dataclass(frozen=True)
class Price:
    """What a model charges for tokens."""

    tiers: tuple[tuple[int, Rates], ...]
    """The rates for a request with more than so many input tokens, longest first."""

    def cost(self, tokens: Tokens) -> float:
        rates = self._rates(tokens.input)
        plain = max(0, tokens.input - tokens.cached - tokens.cache_writes)
        return (
            plain * rates.input
            + tokens.cached * rates.cached
            + tokens.cache_writes * rates.cache_writes
            + tokens.output * rates.output
        ) / 1e6

    def bound(self, most_input: int, most_output: int) -> float:
        rates = self._rates(most_input)
        highest = max(rates.input, rates.cached, rates.cache_writes)
        return (most_input * highest + most_output * rates.output) / 1e6

    def _rates(self, input_tokens: int) -> Rates:
        return next(rates for start, rates in self.tiers if input_tokens > start)


FREE = Price(((-1, Rates(0, 0, 0, 0)),))


def price_of(endpoint: Endpoint) -> Price | None:
    """None where the price is unknown."""
    return _from_environment(endpoint) or _from_table(endpoint)


def _from_environment(endpoint: Endpoint) -> Price | None:
    variable = endpoint.variable("PRICES")
    if not (stated := os.environ.get(variable)):
        return None
    try:
        plain, cached, output = rates = [float(part) for part in stated.split(",")]
        if all(0 <= rate < math.inf for rate in rates):
            writes = plain * (_CACHE_WRITE_PREMIUM if _bills_writes(endpoint) else 1)
            return Price(((-1, Rates(plain, cached, writes, output)),))
    except ValueError:
        pass
    raise InputError(
        f"{variable} must be three numbers, such as 0.1,0.01,0.5: dollars for a million input, "
        "cached input and output tokens."
    )


def _bills_writes(endpoint: Endpoint) -> bool:
    return endpoint.provider in ("openai", "anthropic") or endpoint.is_azure


def _from_table(endpoint: Endpoint) -> Price | None:
    provider = _TABLE_NAMES.get(endpoint.provider)
    if provider is None and endpoint.loopback:
        return None
    from genai_prices import Usage, calc_price

    try:
        if provider:
            found = calc_price(Usage(), endpoint.model, provider_id=provider)
        else:
            found = calc_price(Usage(), endpoint.model, provider_api_url=endpoint.url)
    except LookupError:
        return None
    # The rates are read once: calc_price is too slow to run for every answer.
    listed = vars(found.model_price)
    plain, output = listed.get("input_mtok"), listed.get("output_mtok")
    if plain is None or output is None:
        return None
    cached, writes = listed.get("cache_read_mtok"), listed.get("cache_write_mtok")
    prices = (plain, plain if cached is None else cached, writes or plain, output)
    starts = {-1} | {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    return Price(
        tuple(
            (start, Rates(*(_rate_above(price, start) for price in prices)))
            for start in sorted(starts, reverse=True)
        )
    )


def _rate_above(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price))
