"""Reads the value of one cell as text, as a list or as a class label."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from promptopt.errors import InputError

_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
# NumPy prints lists with no commas, and Python would read those as one long string.
_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING.pattern})\s*+,?\s*+)*+\]")
_LIST_START = re.compile(r"""\s*\[\s*(?:['"\[({\]]|[\d\s,]++\]\s*\Z)""")
_OBJECT_START = re.compile(r"""\s*\{\s*['"]""")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)(?:\.0+|,0)?(?:[eE]\+00?)?")


def is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and value != value)


def _scalar_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


to_json = json.JSONEncoder(ensure_ascii=False, default=_scalar_text).encode


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if is_empty(value):
        return ""
    return to_json(value) if isinstance(value, bool | list | tuple | dict) else _scalar_text(value)


def shown(value: object) -> str:
    """A value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (
        isinstance(value, str) and bool(_LIST_START.match(value))
    )


def as_list(value: object, where: str) -> list[Any]:
    """A list itself, its JSON or Python literal, or items with spaces between them."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str):
        if not is_list(value):
            return value.split()
        try:
            if isinstance(items := _literal(value.strip()), list):
                return items
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            pass
    raise InputError(f"{where}: {shown(value)} is not a list in JSON or Python notation.")


def decoded(value: object, where: str) -> Any:
    """The list or object that a cell spells in JSON or Python notation, or else the cell itself."""
    if isinstance(value, str) and _OBJECT_START.match(value):
        return as_list(f"[{value}]", where)[0]
    return as_list(value, where) if is_list(value) else value


def _literal(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        if _STRINGS.fullmatch(text):
            return [_python(item) if "\\" in item else item[1:-1] for item in _STRING.findall(text)]
        return _python(text)


def _python(text: str) -> object:
    with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as \d.
        return ast.literal_eval(text)


def canonical_label(value: object) -> str:
    """One spelling for a class, whichever program saved it: `1.0`, `1` and ` 1` are all "1"."""
    label = unicodedata.normalize("NFC", as_text(value).strip())
    if whole := _WHOLE_NUMBER.fullmatch(unicodedata.normalize("NFKC", label)):
        return whole[1]
    return label.lower() if label.lower() in ("true", "false") else label


def one_class(value: object, where: str) -> str:
    """The class in a cell: itself, a list of one, `{"choices": [...]}`, or spaCy's scores."""
    held = decoded(value, where)
    if isinstance(held, Mapping) and "choices" in held:
        held = held["choices"]
    elif isinstance(held, Mapping) and all(isinstance(v, int | float) for v in held.values()):
        chosen = [name for name, score in held.items() if score > 0.5]
        held = [f"not {name}" for name in held] if len(held) == 1 and not chosen else chosen
    classes = as_list(held, where) if is_list(held) else [held]
    if len(classes) != 1 or isinstance(classes[0], list | dict) or is_empty(classes[0]):
        raise InputError(
            f"{where}: the label {shown(value)} is not one class. This task takes one class for "
            "each row: give the row one, or make a task with `init --kind multilabel`."
        )
    return canonical_label(classes[0])
