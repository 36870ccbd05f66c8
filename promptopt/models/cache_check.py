"""Notices when a server has other weights under a name whose answers are cached.

A name is all that identifies a served model, so the only test is to ask it a few cached requests
again. Engines in this process need none: the hash of their weights is in every cache key.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice, zip_longest

from promptopt.errors import Stopped
from promptopt.models.cache import Cache
from promptopt.models.request import Answer, Request

log = logging.getLogger(__name__)

type Ask = Callable[[Request], Awaitable[Answer]]
type Cached = tuple[Request, Answer]

TRUSTED_SECONDS = 300

_FIRST_SAMPLE, _FULL_SAMPLE = 8, 32
_MOST_LOOKED_UP = 2000
_FEWEST_CHANGES = 3
_PROBABILITY_NOISE = 0.1


class CacheCheck:
    """Checks one served model's cached answers, at most once in a command.

    When the model has changed, its `identity` gets a new generation number, so that no command
    finds the old answers again.
    """

    def __init__(
        self, cache: Cache, name: str, identity: str, *, required: bool, periodic: bool
    ) -> None:
        """A `required` check always runs. A `periodic` one runs if the last is no longer recent."""
        self._cache, self._name, self._base, self._required = cache, name, identity, required
        rows = cache.execute("SELECT generation, checked FROM served WHERE identity = ?", identity)
        self._known = bool(rows)
        generation, checked = rows[0] if rows else (0, time.time())
        self._generation = int(generation)
        self._due = required or (periodic and time.time() - checked > TRUSTED_SECONDS)
        self._lock = asyncio.Lock()

    @property
    def identity(self) -> str:
        return f"{self._base} #{self._generation}" if self._generation else self._base

    def note_answer(self) -> None:
        """The time for which the cache is trusted starts at the model's first answer."""
        if not self._known:
            self._store()

    async def run(
        self, requests: Sequence[Request], recall: Callable[[Request], Answer | None], ask: Ask
    ) -> None:
        """Does nothing unless a check is due and enough of these requests are cached."""
        async with self._lock:
            if not self._due:
                return
            repeatable = (r for r in requests if not (r.temperature or r.reasoning))
            found = ((request, recall(request)) for request in islice(repeatable, _MOST_LOOKED_UP))
            sample = _varied((r, a) for r, a in found if a and a.finish == "stop")
            if len(sample) < (1 if self._required else _FEWEST_CHANGES):
                return
            try:
                changed = await _has_changed(sample, ask)
            except Stopped as stop:
                if self._required:
                    raise
                log.warning("Using cached answers that could not be checked. %s", stop)
            else:
                self._generation += changed
                self._store()
                if changed:
                    log.warning(
                        "%s no longer gives its cached answers, so it is asked anew", self._name
                    )
            self._due = False

    def _store(self) -> None:
        sql = (
            "INSERT INTO served VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET "
            "generation = max(generation, excluded.generation), checked = excluded.checked"
        )
        self._cache.execute(sql, self._base, self._generation, time.time())
        self._known = True


def _varied(cached: Iterable[Cached]) -> list[Cached]:
    """Takes each distinct answer in turn, since most rows may get "no" from any model."""
    by_text: dict[str, dict[object, Cached]] = {}
    for request, answer in cached:
        by_text.setdefault(answer.text, {})[request.turns] = request, answer
    turns = zip_longest(*(group.values() for group in by_text.values()))
    return list(islice((each for turn in turns for each in turn if each), _FULL_SAMPLE))


async def _has_changed(sample: Sequence[Cached], ask: Ask) -> bool:
    """An answer that differs is asked for once more, as a server may just be noisy.

    New weights repeat their new answer. Noise as often goes back, or gives a third one.
    """

    async def compare(request: Request, cached: Answer) -> str:
        # No other request has this attempt number, so the cache cannot answer it.
        unique = -time.time_ns()
        first = await ask(replace(request, attempt=unique))
        if _agree(first, cached):
            return "same"
        second = await ask(replace(request, attempt=unique - 1))
        return "changed" if _agree(first, second) and not _agree(second, cached) else "noisy"

    results = await asyncio.gather(*(compare(*each) for each in sample[:_FIRST_SAMPLE]))
    if "changed" in results and not _is_convincing(results):
        results += await asyncio.gather(*(compare(*each) for each in sample[_FIRST_SAMPLE:]))
    return _is_convincing(results)


def _is_convincing(results: Sequence[str]) -> bool:
    changed = results.count("changed")
    return changed >= min(_FEWEST_CHANGES, len(results)) and changed > 3 * results.count("noisy")


def _agree(one: Answer, other: Answer) -> bool:
    ours, theirs = one.probabilities or {}, other.probabilities or {}
    return "".join(one.text.split()) == "".join(other.text.split()) and all(
        abs(ours[label] - theirs[label]) <= _PROBABILITY_NOISE for label in ours.keys() & theirs
    )
