"""Writes JSON Lines."""

import math
from pathlib import Path
from typing import Any

from promptopt.data.cells import to_json
from promptopt.data.writers.base import SpooledRows


def save_jsonl(table: SpooledRows, path: Path) -> None:
    # For half an emoji, the backslash form is also JSON's own, so it reads back exactly.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(_line(values) + "\n" for values in table)


def _line(values: dict[str, Any]) -> str:
    line = to_json(values)
    return to_json(_finite(values)) if "NaN" in line or "Infinity" in line else line


def _finite(value: Any) -> Any:
    """JSON has neither NaN, which tables use for a missing value, nor infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else to_json(value)
    return value
