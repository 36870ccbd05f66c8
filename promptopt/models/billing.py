"""Connects a model's price to the run's ledger and the cache."""

from dataclasses import dataclass, replace

from promptopt.models.budget import Ledger
from promptopt.models.cache import Cache
from promptopt.models.prices import BATCH_SHARE, Price
from promptopt.models.request import Answer, Request, Tokens
from promptopt.models.token_estimates import most_input
from promptopt.models.usage import Usage


@dataclass(frozen=True)
class Account:
    """Prices one model's calls, and records each answer with its cost."""

    model: str
    price: Price | None
    ledger: Ledger
    cache: Cache
    share: float = 1.0
    """Of the list price."""

    def for_batches(self) -> Account:
        return replace(self, share=BATCH_SHARE)

    def usage(self, tokens: Tokens) -> Usage:
        cost = None if self.price is None else self.price.cost(tokens) * self.share
        return Usage.of_call(tokens, cost)

    def bound(self, request: Request, most_output: int) -> float:
        """The most that a call can cost, where a cap needs to know."""
        if self.price is None or not self.ledger.budget.capped:
            return 0.0
        return self.price.bound(most_input(request), most_output) * self.share

    def record(self, key: bytes, stage: str, answer: Answer, run: str | None) -> None:
        """Stores an answer together with its cost.

        A request that was rejected unread is not stored: it cost nothing, and the server may
        have a longer context tomorrow.
        """
        if answer.finish != "stop" and answer.tokens == Tokens() and not answer.text:
            return
        with self.cache.transaction():
            self.cache.put(key, answer)
            self.ledger.record(self.model, stage, self.usage(answer.tokens), run)
