"""What requests would use, with nothing sent."""

from promptopt.models.billing import Account
from promptopt.models.cache_keys import prefix_key
from promptopt.models.request import Request, Tokens
from promptopt.models.token_estimates import likely_input, likely_output, likely_prefix
from promptopt.models.usage import Usage

_LIKELY_REASONING = 1500

_SHORTEST_CACHED = 1024
_SHORTEST_CACHED_BY_MODEL = {
    "claude-haiku-4-5": 4096,
    "claude-opus-4-5": 4096,
    "claude-opus-4-6": 4096,
    "claude-opus-4-7": 2048,
    "claude-haiku-5": 512,
    "claude-sonnet-5-5": 512,
    "claude-sonnet-5-6": 512,
    "claude-opus-5": 512,
    "claude-fable-5": 512,
}


class Estimator:
    """Follows a sequence of requests: the first with a prefix writes it, and the rest read it."""

    def __init__(self, account: Account, *, in_process: bool) -> None:
        self._account = account
        self._reasoning = 0 if in_process else _LIKELY_REASONING
        self._written: set[bytes] = set()
        listed = (n for name, n in _SHORTEST_CACHED_BY_MODEL.items() if name in account.model)
        self._shortest = 1 if in_process else next(listed, _SHORTEST_CACHED)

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
