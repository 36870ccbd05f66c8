"""JSON request bodies. A prefix that many requests share is encoded once and spliced in."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from promptopt.data.text import replace_surrogates

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=dict).encode


def encode(value: object) -> bytes:
    return replace_surrogates(_to_json(value)).encode()


def encode_items(items: Sequence[object]) -> bytes:
    """The items of a JSON list, without its brackets."""
    return encode(items)[1:-1]


def list_field(name: str, *parts: bytes) -> bytes:
    """`"name":[...]`, from the results of `encode_items`."""
    return b'"%s":[%s]' % (name.encode(), b",".join(filter(None, parts)))


def merge(fields: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` updated by `extra`, at every depth. A field that is None is left out."""
    merged = {**fields, **extra}
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(fields.get(name), dict):
            merged[name] = merge(fields[name], value)
    # Servers may reject a null where they accept an absent key.
    return {name: value for name, value in merged.items() if value is not None}
