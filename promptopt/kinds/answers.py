"""Finds the JSON value in a model's text. Text around it is ignored; a fragment is an error."""

import json
import re
from typing import Any

from promptopt.kinds.base import Unusable
from promptopt.util.answer_text import is_json_object, without_reasoning

# Repair is slow on long input, and only a model that ignored its schema needs it.
REPAIR_LIMIT = 20_000

_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"""\{|\A\[|\[(?=\s*["'{])""")
_PARTS = re.compile(r'"(?:[^"\\]|\\.)*+"|["{}\[\]]', re.DOTALL)


def decode(text: str) -> Any:
    """The JSON value in an answer, or the bare text if it holds none."""
    try:
        value = json.loads(text, object_pairs_hook=_object)
    except Unusable:
        raise
    except ValueError:
        return _unwrap(text)
    except RecursionError:
        raise Unusable("the answer is nested too deeply") from None
    is_encoded_twice = isinstance(value, str) and is_json_object(value)
    return decode(value) if is_encoded_twice else value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs) and any(merged[key] != value for key, value in pairs):
        raise Unusable("the answer gives one key two values")
    return merged


def _unwrap(whole: str) -> Any:
    text = without_reasoning(whole).strip()
    if len(fenced := _FENCED.findall(text)) == 1:
        text = fenced[0].strip()
    if not text:
        raise Unusable("the answer is empty")
    if not (opening := _OPENING.search(text)):
        return text
    if len(text) > REPAIR_LIMIT:
        raise Unusable("the answer is broken JSON")
    value = text[opening.start() : _closing(text, opening.start())]
    if _OPENING.search(text.replace(value, " ")):  # The same value given twice is one answer.
        raise Unusable("the answer holds more than one JSON value")
    if value != whole:
        return decode(value)
    import json_repair

    try:
        return json_repair.loads(value)
    except ValueError, RecursionError:
        raise Unusable("the answer is broken JSON") from None


def _closing(text: str, start: int) -> int:
    """Where the value that opens at `start` ends."""
    expected = []
    for match in _PARTS.finditer(text, start):
        if (part := match[0]) in "{[":
            expected.append("}" if part == "{" else "]")
        elif len(part) == 1 and part != expected.pop():
            break
        if not expected:
            return match.end()
    raise Unusable("the answer is unfinished or broken JSON")
