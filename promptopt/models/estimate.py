"""Estimates the tokens and cost of requests without sending them."""

from promptopt.models.billing import Account
from promptopt.models.cache_keys import prefix_key
from promptopt.models.prefix_cache import shortest_cached_prefix
from promptopt.models.request import Request, Tokens
from promptopt.models.token_estimates import likely_input, likely_output, likely_prefix
from promptopt.models.usage import Usage

_LIKELY_REASONING = 1500


class Estimator:
    """Prices requests in order. The first with a prefix caches it, and the rest read it."""

    def __init__(self, account: Account, *, in_process: bool) -> None:
        self._account = account
        self._reasoning = 0 if in_process else _LIKELY_REASONING
        self._written: set[bytes] = set()
        self._shortest = 1 if in_process else shortest_cached_prefix(account.model)

    def usage(self, request: Request) -> Usage:
        shared = likely_prefix(request.prefix)
        read = written = 0
        if shared >= self._shortest:
            key = prefix_key(request.prefix)
            read, written = (shared, 0) if key in self._written else (0, shared)
            self._written.add(key)
        reasoning = self._reasoning if request.reasoning else 0
        output = likely_output(request) + reasoning
        return self._account.usage(Tokens(likely_input(request), read, written, output, reasoning))
