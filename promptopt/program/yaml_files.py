"""YAML that people edit: comments survive a change, and a fault names its file and line."""

import re
from functools import lru_cache
from io import StringIO
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from promptopt.errors import InputError, suggestion


def load(text: str, name: str) -> Any:
    try:
        # Aliases are refused because a few nested ones expand to gigabytes.
        if "*" in text and any(isinstance(event, AliasEvent) for event in _yaml().parse(text)):
            raise InputError(f"{name}: YAML aliases are not supported; quote a text with a '*'")
        return _yaml().load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}:{mark.line + 1}" if mark else name
        raise InputError(f"{where}: {getattr(error, 'problem', None) or error}") from None
    except RecursionError:
        raise InputError(f"{name}: nested too deeply") from None
    except ValueError as error:  # Such as 2024-13-45, which has the shape of a date.
        raise InputError(f"{name}: {error}. Put quotes around that value.") from None


@lru_cache(maxsize=32)
def compose(text: str) -> Any:
    """The nodes of a text that loads, each with its place. They are shared, so only read them."""
    return YAML(typ="safe", pure=True).compose(text)


def place_of(value: str, text: str, name: str) -> str:
    """`name`, with the last line of the text that holds this key or value."""
    lines = [e.start_mark.line for e in _yaml().parse(text) if getattr(e, "value", None) == value]
    return f"{name}:{lines[-1] + 1}" if lines else name


def dump(document: Any) -> str:
    stream = StringIO()
    yaml = _yaml()
    if isinstance(document, dict):
        yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_readable(document), stream)
    return stream.getvalue()


def validate[T](shape: TypeAdapter[T], document: Any, name: str) -> T:
    try:
        return shape.validate_python(plain(document))
    except ValidationError as error:
        # A misspelt key is both unknown and missing; the unknown one has the line.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError(_describe(fault, shape, document, name)) from None


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096  # Refolding would rewrite lines that an edit did not touch.
    return yaml


def _readable(node: Any) -> Any:
    """Text of several lines is written as those lines, where YAML can hold it so."""
    if type(node) is dict:
        return {key: _readable(value) for key, value in node.items()}
    if type(node) is list:
        return [_readable(value) for value in node]
    if type(node) is not str or node.isprintable():
        return node
    tidy = node == node.strip() and all(line.isprintable() for line in node.split("\n"))
    tidy = tidy and " \n" not in node
    return LiteralScalarString(node) if tidy else DoubleQuotedScalarString(node)


def plain(node: Any) -> Any:
    if isinstance(node, dict):
        return {str(key): plain(value) for key, value in node.items()}
    if isinstance(node, list):
        return [plain(value) for value in node]
    return str(node) if isinstance(node, str) else node


def _describe(fault: ErrorDetails, shape: TypeAdapter[Any], node: Any, name: str) -> str:
    where, path = name, [*fault["loc"], *["type"] * fault["type"].startswith("union_tag")]
    for step in path:
        if hasattr(node, "lc") and step in (node.lc.data or {}):
            where, node = f"{name}:{node.lc.data[step][0] + 1}", node[step]
    key = next((step for step in reversed(path) if isinstance(step, str)), None)
    context = fault.get("ctx", {})
    if fault["type"] == "extra_forbidden":
        schema = shape.json_schema()
        parts = [schema, *schema.get("$defs", {}).values()]
        keys = (known for part in parts for known in part.get("properties", {}))
        return f"{where}: unknown key {key!r}{suggestion(key, keys)}"
    if fault["type"] == "union_tag_not_found":
        return f"{where}: a stage needs the key 'type'"
    if choices := re.findall("'(.+?)'", context.get("expected", context.get("expected_tags", ""))):
        given = context.get("tag", fault["input"])
        close = suggestion(given, choices)
        return f"{where}: no {key} {given!r}{close}. Choose from {', '.join(choices)}."
    message = fault["msg"].removeprefix("Value error, ")
    return f"{where}: {key}: {message}" if key else f"{where}: {message}"
