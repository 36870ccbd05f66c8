"""The one request type and the one answer type that every back end translates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from promptopt.errors import Stopped
from promptopt.models.adapter import Adapter

CHOICE_KEY = "label"

Finish = Literal["stop", "cut_off", "refused", "too_long", "invalid", "unanswered"]
"""How an answer ended. Anything but `stop` fails that request and no other.

`too_long`: the prompt does not fit the model. `unanswered`: the server kept failing on this text.
"""


class Message(NamedTuple):
    """One turn of a chat."""

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """What a model is asked, in no provider's terms."""

    prefix: tuple[Message, ...]
    """The messages that many requests share: a system message, then any fixed examples."""
    turns: tuple[Message, ...]
    """The messages of this request alone. The last is the user's."""
    schema: Mapping[str, Any] | None = None
    """A JSON schema: an object whose properties are all required and closed to others."""
    choices: tuple[str, ...] = ()
    """Set when the schema is just `{CHOICE_KEY: one of these}`; asks for their probabilities."""
    max_tokens: int = 256
    """Room for the visible answer. A back end adds room for reasoning."""
    temperature: float = 0.0
    reasoning: bool = False
    """False asks for as little reasoning as the model allows."""
    needs_probabilities: bool = False
    adapter: Adapter | None = None
    """Only the engines in this process take one."""
    attempt: int = 0
    """Part of the cache key and the sampling seed: a replay repeats it, a retry raises it."""
    rows: int = 1
    """How many rows it asks about, for estimates. Not sent, and not part of the cache key."""
    stage: str = ""
    """Who asks, for the usage table. Not sent, and not part of the cache key."""

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.prefix + self.turns


@dataclass(frozen=True, slots=True)
class Tokens:
    """The tokens that one call used."""

    input: int = 0
    """All input tokens, those read from and written to the provider's cache included."""
    cached: int = 0
    cache_writes: int = 0
    output: int = 0
    """All output tokens, reasoning included."""
    reasoning: int = 0


@dataclass(frozen=True, slots=True)
class Answer:
    """What a model replied to one request."""

    text: str
    finish: Finish = "stop"
    probabilities: Mapping[str, float] | None = None
    """For each of the request's choices, summing to one, where the back end gives them.

    Empty where it does give them, but not for this answer.
    """
    tokens: Tokens = Tokens()


class Backend(Protocol):
    """Translates requests for one model. Cache, retries, limits and budget wrap it."""

    @property
    def identity(self) -> str:
        """Endpoint, model, weights and settings: all else that decides an answer. Never a key."""

    async def ask(self, request: Request) -> Answer: ...

    async def close(self) -> None: ...


def no_probabilities(model: str) -> Stopped:
    return Stopped(
        f"A stage needs label probabilities, and {model} gives none. Name a model that does, "
        "such as a local: or vllm: one, or take the threshold out of that stage."
    )
