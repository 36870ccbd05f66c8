"""Token counts without a tokeniser: a likely figure for estimates, and a bound for the caps."""

from functools import lru_cache

from promptopt.data.text import byte_size
from promptopt.models.cache_keys import to_json
from promptopt.models.request import Message, Request

_BYTES_A_TOKEN = 4
_MESSAGE_TOKENS = 4
_MOST_MESSAGE_TOKENS = 16
_MOST_HIDDEN_TOKENS = 600
"""For what a provider adds, such as its own instructions about the schema."""


def likely_tokens(text: str) -> int:
    return -(-byte_size(text) // _BYTES_A_TOKEN)


@lru_cache(maxsize=64)
def likely_prefix(prefix: tuple[Message, ...]) -> int:
    return _likely(prefix)


def likely_input(request: Request) -> int:
    return likely_prefix(request.prefix) + _likely(request.turns)


def likely_output(request: Request) -> int:
    """The size of the prompt's example answers, or else a quarter of the room."""
    examples = _answer_sizes(request.prefix) + _answer_sizes(request.turns)
    if examples:
        return min(request.max_tokens, max(1, sum(examples) // len(examples)) * request.rows)
    return min(request.max_tokens, 8) if request.choices else max(1, request.max_tokens // 4)


@lru_cache(maxsize=64)
def _answer_sizes(messages: tuple[Message, ...]) -> list[int]:
    return [likely_tokens(text) for role, text in messages if role == "assistant"]


def most_input(request: Request) -> int:
    """An upper bound on the input tokens, since no token is shorter than a byte."""
    schema = len(to_json(request.schema))
    return _most_prefix(request.prefix) + _most(request.turns) + schema + _MOST_HIDDEN_TOKENS


@lru_cache(maxsize=64)
def _most_prefix(prefix: tuple[Message, ...]) -> int:
    return _most(prefix)


def _likely(messages: tuple[Message, ...]) -> int:
    return sum(likely_tokens(text) + _MESSAGE_TOKENS for _, text in messages)


def _most(messages: tuple[Message, ...]) -> int:
    return sum(byte_size(text) + _MOST_MESSAGE_TOKENS for _, text in messages)
