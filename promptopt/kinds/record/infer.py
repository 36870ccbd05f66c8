"""Works out a record's fields from gold rows, or from a JSON Schema."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from promptopt.data.cells import canonical_label, decoded, is_empty
from promptopt.data.label_sets import SEPARATORS, are_flags, evident_separator, flag, labels_in
from promptopt.data.phrase_index import is_term
from promptopt.data.rows import Row
from promptopt.data.tags import parse_spans
from promptopt.data.text import fold
from promptopt.errors import InputError
from promptopt.kinds.record.fields import LISTS, as_number
from promptopt.kinds.record.spec import MAX_DEPTH
from promptopt.util.files import read_text

MOST_CLASSES, ROWS_A_CLASS = 50, 3
QUOTED = 0.8
"""A field is a text, however few its values, if this share of them stand in their rows' texts."""

_LIST_OF = {item: several for several, item in LISTS.items()}

type Stated = dict[str, Any]
"""A field, or fields by name, as the task file states them."""


class _Cell(NamedTuple):
    """One gold value, with the row that it comes from."""

    value: Any
    row: Row


def fields_in(rows: Sequence[Row]) -> Stated:
    return _fields([_Cell(json.loads(str(row.gold)), row) for row in rows], 1)


def _fields(records: Sequence[_Cell], depth: int) -> Stated:
    if depth > MAX_DEPTH:
        raise InputError(f"{records[0].row.where}: records may nest {MAX_DEPTH} deep at most.")
    names = dict.fromkeys(name for record, _ in records for name in record)
    return {
        name: _field(
            name, [_Cell(decoded(own.get(name), row.where), row) for own, row in records], depth
        )
        for name in names
    }


def _field(name: str, cells: Sequence[_Cell], depth: int) -> Stated:
    filled = [cell for cell in cells if not is_empty(cell.value)]
    if any(isinstance(value, list) for value, _ in filled):
        return _list(name, filled, depth)
    texts = {canonical_label(value) for value, _ in filled if isinstance(value, str)}
    if separator := evident_separator(texts, SEPARATORS):
        split = [_Cell(list(labels_in(v, separator, row.where)), row) for v, row in filled]
        if (found := _list(name, split, depth))["type"] == "classes":
            return found
    found = _single(name, filled, depth)
    # A column in which yes is marked and no is left blank.
    ticked = found["type"] == "boolean" and all(flag(value) for value, _ in filled)
    return found | ({"optional": True} if len(filled) < len(cells) and not ticked else {})


def _list(name: str, cells: Sequence[_Cell], depth: int) -> Stated:
    items = [
        _Cell(item, row)
        for value, row in cells
        for item in (value if isinstance(value, list) else [value])
        if not is_empty(item)
    ]
    if items and all(_is_span(item) for item, _ in items):
        types = Counter(span.type for value, row in cells for span in parse_spans(value, row))
        return {"type": "spans", "labels": [label for label, _ in types.most_common()]}
    found = _single(name, items, depth, typed=False)
    return found | {"type": _LIST_OF[found["type"]]}


def _is_span(item: object) -> bool:
    match item:
        case {"start": int(), "end": int()} | [int(), int(), str(), *_]:
            return True
    return False


def _single(name: str, cells: Sequence[_Cell], depth: int, *, typed: bool = True) -> Stated:
    """Without `typed`, numbers and booleans are read as classes or texts, as a list's items are."""
    values = [value for value, _ in cells]
    if any(isinstance(value, Mapping | list) for value in values):
        if odd := next((row for value, row in cells if not isinstance(value, Mapping)), None):
            raise InputError(
                f"{odd.where}: {name!r} mixes forms, or holds a list in a list. Write each of its "
                "items as an object with named fields."
            )
        return {"type": "record", "fields": _fields(cells, depth + 1)}
    if typed and are_flags(values):
        return {"type": "boolean"}
    numbers = [*map(as_number, values)]
    padded = any(isinstance(v, str) and v.startswith("0") and v[1:2].isdigit() for v in values)
    if typed and numbers and None not in numbers and not padded:
        return {"type": "integer" if all(isinstance(n, int) for n in numbers) else "number"}
    classes: dict[str, str] = {}
    for label, _ in Counter(map(canonical_label, values)).most_common():
        classes.setdefault(fold(label), label)
    quoted = sum(fold(canonical_label(value)) in fold(row.text) for value, row in cells)
    # A single letter stands in most texts by chance.
    extracted = quoted >= QUOTED * len(cells) and any(len(label) > 1 for label in classes)
    few = 0 < len(classes) <= min(MOST_CLASSES, len(cells) / ROWS_A_CLASS)
    if few and not extracted and all(map(is_term, classes)):
        return {"type": "class", "labels": list(classes.values())}
    return {"type": "text"}


class Schema:
    """A JSON Schema of an object, such as pydantic writes. `name` says where it came from."""

    def __init__(self, document: Any, name: str) -> None:
        self._document, self._name = document, name
        self._root, _ = self._plain(document, "the schema")
        if not isinstance(self._root.get("properties"), Mapping):
            raise InputError(f"{name}: the schema must be of an object with `properties`.")
        self.fields = self._fields(self._root, "", 1)

    def descriptions(self) -> dict[str, str]:
        """By field, with those of the fields inside it."""
        found = {x: " ".join(self._said(part, "")) for x, part in self._root["properties"].items()}
        return {name: text for name, text in found.items() if text}

    def _said(self, part: Any, prefix: str) -> Iterator[str]:
        part, _ = self._plain(part, "")
        if isinstance(description := part.get("description"), str):
            yield prefix + description.strip()
        inner = self._plain(part["items"], "")[0] if "items" in part else part
        for name, own in inner.get("properties", {}).items():
            yield from self._said(own, f"{name}: ")

    def _fields(self, part: Mapping[str, Any], path: str, depth: int) -> Stated:
        if depth > MAX_DEPTH:
            raise InputError(f"{self._name}: records may nest {MAX_DEPTH} deep at most.")
        found = {}
        for name, own in part["properties"].items():
            own, nullable = self._plain(own, path + name)
            found[name] = self._field(own, path + name, depth)
            absent = name not in part.get("required", [name]) and own.get("default") is None
            if (nullable or absent) and own.get("type") != "array":
                found[name]["optional"] = True
        return found

    def _field(self, part: Mapping[str, Any], path: str, depth: int) -> Stated:
        match part:
            case {"type": "boolean" | "integer" | "number" as type} if "enum" not in part:
                return {"type": type}
            case {"enum": [*labels]}:
                labels = [canonical_label(label) for label in labels if label is not None]
                return {"type": "class", "labels": labels}
            case {"type": "string"}:
                return {"type": "text"}
            case {"properties": {"start": _, "end": _, "type": types}}:
                types = self._plain(types, path)[0].get("enum")
                return {"type": "spans", "labels": types or ()}
            case {"properties": {**properties}} if properties:
                return {"type": "record", "fields": self._fields(part, f"{path}.", depth + 1)}
            case {"type": "array", "items": items}:
                item = self._plain(items, path)[0]
                if item.get("type") != "array":
                    found = self._field(item, path, depth)
                    several = "spans" if found["type"] == "spans" else _LIST_OF.get(found["type"])
                    return found | {"type": several or "texts"}
        raise self._unsupported(path)

    def _plain(self, part: Any, path: str) -> tuple[Mapping[str, Any], bool]:
        """Without references or a choice of null, and whether it had that choice."""
        nullable = False
        for _ in range(2 * MAX_DEPTH):
            match part:
                case {"$ref": str(reference), **rest} if reference.startswith("#/"):
                    part = self._document
                    for step in reference.split("/")[1:]:
                        part = part.get(step) if isinstance(part, Mapping) else None
                    part = {**part, **rest} if isinstance(part, Mapping) else None
                case {"anyOf": [*forms], **rest} | {"oneOf": [*forms], **rest}:
                    others = [form for form in forms if form != {"type": "null"}]
                    nullable |= len(others) < len(forms)
                    lone = len(others) == 1 and isinstance(others[0], Mapping)
                    part = {**others[0], **rest} if lone else None
                case {"type": [*types], **rest} if len(real := {*map(str, types)} - {"null"}) == 1:
                    nullable |= "null" in types
                    part = {"type": real.pop(), **rest}
                case dict():
                    return part, nullable or None in part.get("enum", ())
        raise self._unsupported(path)

    def _unsupported(self, path: str) -> InputError:
        return InputError(
            f"{self._name}: {path} has no type that a field can take. Use an enum, a boolean, a "
            "number, a string, an object with properties, or an array of one of these."
        )


def stated_schema(given: str | Path | Mapping[str, Any] | type[BaseModel] | None) -> Schema | None:
    """From a JSON Schema, its file, or a pydantic model."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        return Schema(given, "schema")
    if not isinstance(given, str | Path):
        return Schema(given.model_json_schema(), given.__name__)
    try:
        document = json.loads(read_text(Path(given).expanduser()))
    except (ValueError, RecursionError) as fault:
        raise InputError(f"{given}: the schema is not JSON: {fault}") from None
    return Schema(document, str(given))
