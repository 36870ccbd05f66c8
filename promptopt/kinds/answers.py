"""From a model's text to a JSON value, forgiving wrapping but never completing a fragment."""

import json
import re
from typing import Any

from promptopt.kinds.base import Unusable

# Repair is slow on long input, and only a model that ignored its schema needs it.
REPAIR_LIMIT = 20_000

_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)
_STRINGS = re.compile(r'"(?:[^"\\]|\\.)*+"', re.DOTALL)


def decode(text: str) -> Any:
    """The JSON value in an answer, or the bare text if it holds none."""
    try:
        return json.loads(text)
    except ValueError:
        return _unwrap(text)
    except RecursionError:
        raise Unusable("the answer is nested too deeply") from None


def _unwrap(text: str) -> Any:
    text = text.rpartition("</think>")[2].strip()
    if len(fenced := _FENCED.findall(text)) == 1:
        text = fenced[0].strip()
    if not text:
        raise Unusable("the answer is empty")
    start = 0 if text.startswith("[") else text.find("{")
    if start < 0:
        return text
    if len(text) > REPAIR_LIMIT or not _balanced(text[start:]):
        raise Unusable("the answer is unfinished or broken JSON")
    import json_repair

    end = max(text.rfind("}"), text.rfind("]")) + 1
    try:
        return json_repair.loads(text[start:end])
    except (ValueError, RecursionError):
        raise Unusable("the answer is broken JSON") from None


def _balanced(text: str) -> bool:
    bare = _STRINGS.sub("", text)
    return '"' not in bare and all(bare.count(a) == bare.count(b) for a, b in ("{}", "[]"))
