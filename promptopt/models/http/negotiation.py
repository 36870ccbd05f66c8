"""Finds out which optional request parameters a server accepts.

Nothing here looks at a model's name. Each parameter has a list of values, best first. The first is
sent until the server rejects it, then the next, and at last the parameter is left out.
"""

import logging
import re
import sys
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from promptopt.models.http.bodies import encode
from promptopt.models.http.errors import ApiError
from promptopt.models.request import Answer, Request

log = logging.getLogger(__name__)

type Fallbacks = Mapping[str, int]
"""For one request alone: how many of each parameter's values to skip."""

LEFT_OUT = sys.maxsize
"""The fallback that skips every value."""
REASONING_CUTS = "reasoning_cuts"
"""The fallback that counts how often the room for reasoning was cut to fit the context."""

_ROOM_TO_REASON = 25_000
_ROOM_TO_REASON_A_LITTLE = 2_048

_SCHEMA_WORDS = r"response.?format|schema|(text|output_config)\.format|grammar|structured output"
_ERROR_WORDS = {
    "endpoint": r"only (supported|available) (in|on|via).{0,8}responses|not a chat model",
    "output_cap": r"max_(completion_)?tokens",
    "effort": r"effort|reasoning|does not support thinking",
    "thinking": r"thinking",
    "temperature": r"temperature",
    "seed": r"\bseed\b",
    "logprobs": r"log.?prob",
    "schema": _SCHEMA_WORDS,
    "schema_bounds": rf"{_SCHEMA_WORDS}|(min|max).?(items|length)\b",
    "prompt_cache": r"prompt_cache(?!_key)|cache_control"
    r"|content.{0,40}(be|expected) a (valid )?string",
    "prompt_cache_key": r"prompt_cache_key",
    "store": r"\bstore\b",
    "system_role": r"(system|developer)\W{0,3}(role|message|prompt|instruction|turn)"
    r"|\brole\b.{0,40}\bsystem\b|roles must alternate|only (supports )?user and assistant",
}
"""How an error message refers to each parameter."""
_SHOWN_AS = {
    "endpoint": "{}",
    "output_cap": "{}",
    "effort": "effort={}",
    "thinking": "thinking={}",
    "logprobs": "top_logprobs={}",
}
_NOT_OPTIONAL = ("endpoint", "output_cap")
"""Giving one of these up sends something else in its place."""


class SentParameter(NamedTuple):
    """The value that one call has for an optional parameter."""

    scope: Hashable
    """The calls to which a rejection of it applies."""
    position: int
    """Of the value, in the parameter's list."""
    value: object


@dataclass
class ServerCapabilities:
    """What one server's replies have shown so far, in this command."""

    model: str
    rejected: dict[Hashable, int] = field(default_factory=dict)
    """How many of a parameter's values were rejected, by its scope."""
    dropped: list[str] = field(default_factory=list)
    """The same, in words for the user."""
    accepted: set[SentParameter] = field(default_factory=set)
    """These are never dropped: an error that names one is quoting a text or an answer."""
    reasons_unasked: bool = False
    bills_cache_writes: bool = False

    def drop_named(self, call: HttpCall, error: ApiError) -> bool:
        """Drops the parameter that the error names. False if it names none of the call's."""
        # A model may be called "seed" or "thinking" too.
        quoted = re.escape(self.model.partition(":")[2])
        message = re.sub(rf"(?<!\w){quoted}(?!\w)", "", error.message)
        suspects = self._never_accepted(call)
        if name := _first_named(error.param, suspects) or _first_named(message, suspects):
            self._drop(call, name)
        return bool(name)

    async def drop_by_trial(
        self, call: HttpCall, rejected_call: Callable[[Fallbacks], Awaitable[HttpCall | None]]
    ) -> None:
        """For an error that names nothing: leaves every parameter out, then puts each one back.

        `rejected_call` sends a short request, and returns its call if that was rejected too.
        """
        suspects = [name for name in self._never_accepted(call) if name not in _NOT_OPTIONAL]
        fallbacks = dict.fromkeys(suspects, LEFT_OUT)
        if not suspects or await rejected_call(fallbacks):
            return
        for name in suspects:
            del fallbacks[name]
            while (trial := await rejected_call(fallbacks)) and name in trial.sent:
                self._drop(trial, name)

    def _never_accepted(self, call: HttpCall) -> list[str]:
        return [name for name, sent in call.sent.items() if sent not in self.accepted]

    def _drop(self, call: HttpCall, name: str) -> None:
        scope, position, value = call.sent[name]
        self.rejected[scope] = max(self.rejected.get(scope, 0), position + 1)
        shown = _SHOWN_AS.get(name, name).format(value)
        if shown not in self.dropped:
            self.dropped.append(shown)
            log.warning("%s rejects %s; going on without it", self.model, shown)


def _first_named(text: str, names: Sequence[str]) -> str | None:
    """On a tie the later one wins, so a schema loses its bounds before it is dropped whole."""
    found = {name: re.search(_ERROR_WORDS[name], text[:500], re.IGNORECASE) for name in names}
    places = {name: match.start() for name, match in found.items() if match}
    return min(reversed(places), key=places.__getitem__, default=None)


class HttpCall:
    """A request as it is sent to one server. A dialect sets `path`, `fields` and `messages`."""

    __slots__ = (
        "capabilities",
        "fallbacks",
        "fields",
        "messages",
        "most_output",
        "path",
        "request",
        "sent",
    )

    path: str
    fields: dict[str, Any]
    messages: Callable[[], bytes]
    """Encoded only when sent: a batch holds 100,000 calls, each with the whole prefix."""
    most_output: int

    def __init__(
        self, request: Request, capabilities: ServerCapabilities, fallbacks: Fallbacks
    ) -> None:
        self.request = request
        self.capabilities = capabilities
        self.fallbacks = fallbacks
        self.sent: dict[str, SentParameter] = {}

    def body(self) -> bytes:
        return b"%s,%s}" % (encode(self.fields)[:-1], self.messages())

    def negotiate[T](self, name: str, *values: T | None) -> T | None:
        """The first value that the server has not rejected, or None if it rejected them all."""
        # A model may take a parameter only when not reasoning, and one schema but not another.
        scope = (name, hash(values[0]) if name.startswith("schema") else self.request.reasoning)
        position = max(self.capabilities.rejected.get(scope, 0), self.fallbacks.get(name, 0))
        value = values[position] if position < len(values) else None
        if value is not None:
            self.sent[name] = SentParameter(scope, position, value)
        return value

    def cap_output(self, *, reasons: bool) -> int:
        """Reasoning counts against the output cap, so a model that reasons gets room for it."""
        room = _ROOM_TO_REASON_A_LITTLE if reasons or self.capabilities.reasons_unasked else 0
        if self.request.reasoning:
            room = _ROOM_TO_REASON
        room = (room, room // 4, 0)[self.fallbacks.get(REASONING_CUTS, 0)]
        self.most_output = self.request.max_tokens + room
        return self.most_output


def efforts_from(effort: str | None) -> tuple[str | None, ...]:
    """A reasoning effort, and the nearest ones to try on a model that does not have it."""
    match effort:
        case "max":
            return "max", "xhigh", "high"
        case "xhigh":
            return "xhigh", "high"
        case "none" | "minimal":
            return effort, "low"
    return (effort,)


class Dialect(Protocol):
    """Translates to and from one API's JSON."""

    def write(self, call: HttpCall) -> None: ...

    def read(self, reply: Any, choices: Sequence[str]) -> Answer: ...
