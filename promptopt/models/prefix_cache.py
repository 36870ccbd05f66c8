"""Providers' caches of prompt prefixes: their minimum size, and a warning if one is never read."""

import logging
from dataclasses import dataclass

from promptopt.models.request import Answer, Request
from promptopt.models.token_estimates import likely_prefix

log = logging.getLogger(__name__)

_CALLS_BEFORE_WARNING = 50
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


def shortest_cached_prefix(model: str) -> int:
    """In tokens. A provider silently leaves a shorter prefix uncached."""
    listed = (tokens for name, tokens in _SHORTEST_CACHED_BY_MODEL.items() if name in model)
    return next(listed, _SHORTEST_CACHED)


@dataclass
class PrefixCacheMonitor:
    """Warns once if many calls with a long prefix report no cached tokens, and none reports any."""

    model: str
    misses: int = 0
    done: bool = False

    def observe(self, request: Request, answer: Answer) -> None:
        self.done |= bool(answer.tokens.cached)
        if self.done or not answer.tokens.input:
            return
        # Half as much again, because the token count is only an estimate.
        self.misses += likely_prefix(request.prefix) > 1.5 * shortest_cached_prefix(self.model)
        if self.misses == _CALLS_BEFORE_WARNING:
            self.done = True
            log.warning(
                "%s has reported no cached tokens in %d calls, though the fixed part of the prompt "
                "is long enough to cache. If it bills by the token, the run will cost more than "
                "--dry-run estimates.",
                *(self.model, self.misses),
            )
