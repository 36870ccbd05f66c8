"""Forms of a JSON schema that fit servers' limits. Each function takes the schema as JSON text."""

import json
from functools import lru_cache
from typing import Any

_BOUNDS = frozenset(("minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum"))
_MOST_ENUM_VALUES = 1000
"""OpenAI's limit for a whole schema. An enum under `$defs` counts once, however often used."""


@lru_cache(maxsize=64)
def without_bounds(schema: str) -> str:
    """With no limits on sizes and numbers, which Gemini rejects when they are nested."""

    def strip(part: dict[str, Any]) -> dict[str, Any]:
        # A property may be called "minimum" too, but its value is then an object.
        return {k: v for k, v in part.items() if k not in _BOUNDS or isinstance(v, dict)}

    return json.dumps(json.loads(schema, object_hook=strip), separators=(",", ":"))


@lru_cache(maxsize=64)
def within_enum_limit(schema: str) -> Any:
    """The schema, decoded. If it repeats its enums too often, each is defined once instead."""
    names: dict[str, str] = {}
    values = 0

    def refer(part: dict[str, Any]) -> dict[str, Any]:
        nonlocal values
        if not isinstance(part.get("enum"), list):
            return part
        values += len(part["enum"])
        return {"$ref": "#/$defs/" + names.setdefault(json.dumps(part), f"enum{len(names)}")}

    shorter = json.loads(schema, object_hook=refer)
    if values <= _MOST_ENUM_VALUES:
        return json.loads(schema)
    shorter.setdefault("$defs", {}).update({name: json.loads(part) for part, name in names.items()})
    return shorter
