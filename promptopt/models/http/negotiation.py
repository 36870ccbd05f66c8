"""Building a request's body from the parameters that its server has not rejected.

Nothing here looks at a model's name: each optional parameter is tried, and given up when the
server's error names it.
"""

import json
import logging
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from promptopt.models.http.errors import ApiError
from promptopt.models.request import Answer, Request

log = logging.getLogger(__name__)

type SentParameter = tuple[Hashable, int, object]
"""Where a lesson about a parameter applies, which of its values was sent, and that value."""

_ROOM_TO_REASON = 25_000
_ROOM_TO_REASON_A_LITTLE = 2_048

_NAMED_BY = {
    "endpoint": r"only (supported|available) (in|on|via).{0,8}responses|not a chat model",
    "output_cap": r"max_(completion_)?tokens",
    "effort": r"effort|reasoning|does not support thinking",
    "thinking": r"thinking",
    "temperature": r"temperature",
    "seed": r"\bseed\b",
    "logprobs": r"log.?prob",
    "schema": r"response.?format|schema|(text|output_config)\.format|grammar|structured output",
    "prompt_cache": r"prompt_cache|cache_control|content.{0,40}(be|expected) a (valid )?string",
    "store": r"\bstore\b",
}
_SHOWN_AS = {
    "endpoint": "{}",
    "output_cap": "{}",
    "effort": "effort={}",
    "thinking": "thinking={}",
    "logprobs": "top_logprobs={}",
}

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=dict).encode


def encode(value: object) -> bytes:
    """A lone surrogate, which no server accepts, becomes a question mark."""
    return _encode(value).encode(errors="replace")


def splice(fields: Mapping[str, Any], key: str, shared: bytes, own: Sequence[object]) -> bytes:
    """`fields`, and under `key` a list: the items already encoded in `shared`, then `own`."""
    items = b",".join(filter(None, (shared, encode(own)[1:-1])))
    return b'%s,"%s":[%s]}' % (encode(fields)[:-1], key.encode(), items)


@dataclass
class ServerCapabilities:
    """What one server's replies have shown."""

    model: str
    steps: dict[Hashable, int] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    accepted: set[SentParameter] = field(default_factory=set)
    """These are never given up: an error that names one is quoting a text, or an answer."""
    reasons_unasked: bool = False

    def learn(self, call: HttpCall, error: ApiError) -> bool:
        """Gives up the parameter that the error names, if the call had it."""
        # A model may be called "seed" or "thinking" too.
        quoted = re.escape(self.model.partition(":")[2])
        message = re.sub(rf"(?<!\w){quoted}(?!\w)", "", error.message)
        untried = [name for name, pick in call.sent.items() if pick not in self.accepted]
        name = _named(error.param, untried) or _named(message, untried)
        if name is None:
            return False
        scope, step, value = call.sent[name]
        self.steps[scope] = max(self.steps.get(scope, 0), step + 1)
        shown = _SHOWN_AS.get(name, name).format(value)
        if shown not in self.dropped:
            self.dropped.append(shown)
            log.warning("%s rejects %s; going on without it", self.model, shown)
        return True


def _named(text: str, names: Sequence[str]) -> str | None:
    found = {name: re.search(_NAMED_BY[name], text[:500], re.IGNORECASE) for name in names}
    places = {name: match.start() for name, match in found.items() if match}
    return min(places, key=places.__getitem__, default=None)


class HttpCall:
    """One form of a request. A dialect fills it in."""

    __slots__ = ("_capabilities", "body", "most_output", "path", "request", "sent", "squeeze")

    path: str
    body: Callable[[], bytes]
    """Built when sent: a batch holds 100,000 calls, each with the whole prefix."""
    most_output: int

    def __init__(self, request: Request, capabilities: ServerCapabilities, squeeze: int) -> None:
        self.request = request
        self.squeeze = squeeze
        """How many times the server has said that the room for reasoning does not fit."""
        self.sent: dict[str, SentParameter] = {}
        self._capabilities = capabilities

    def pick[T](self, name: str, *values: T | None) -> T | None:
        """The first value that the server has not rejected, or None if it rejected them all."""
        # A model may take a parameter only when not reasoning, and one schema but not another.
        scope = (name, hash(values[0]) if name == "schema" else self.request.reasoning)
        step = self._capabilities.steps.get(scope, 0)
        value = values[step] if step < len(values) else None
        if value is not None:
            self.sent[name] = (scope, step, value)
        return value

    def cap_output(self, *, reasons: bool) -> int:
        """Reasoning counts against the output cap, so a model that reasons gets room for it."""
        room = _ROOM_TO_REASON_A_LITTLE if reasons or self._capabilities.reasons_unasked else 0
        if self.request.reasoning:
            room = _ROOM_TO_REASON
        self.most_output = self.request.max_tokens + (room, room // 4, 0)[self.squeeze]
        return self.most_output


class Dialect(Protocol):
    """Translates to and from one API's JSON."""

    def write(self, call: HttpCall) -> None: ...

    def read(self, reply: Any, choices: Sequence[str]) -> Answer: ...
