"""Cache keys: the model's identity and all of a request that can change its answer."""

import hashlib
import json
from functools import lru_cache

from promptopt.models.request import Message, Request

to_json = json.JSONEncoder(separators=(",", ":"), default=dict).encode
"""Keeps the order of a schema's properties, which is the order in which a model answers."""


def request_key(identity: str, effort: str | None, request: Request) -> bytes:
    own = (
        identity,
        request.turns,
        request.schema,
        request.choices,
        request.max_tokens,
        float(request.temperature),
        request.reasoning and (effort or True),
        request.attempt,
        *([request.adapter.identity] if request.adapter else []),
    )
    return hashlib.sha256(prefix_key(request.prefix) + to_json(own).encode()).digest()[:16]


@lru_cache(maxsize=64)
def prefix_key(prefix: tuple[Message, ...]) -> bytes:
    return hashlib.sha256(to_json(prefix).encode()).digest()
