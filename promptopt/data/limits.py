"""Limits on the size of a row, so that a file is refused before it fills the memory."""

from typing import Any

from promptopt.errors import InputError

MAX_ROW_CHARACTERS = 5_000_000
MAX_NESTING = 64
MAX_MENTION_CHARACTERS = 1000
MAX_REPEATED_CHARACTERS = 200_000_000
"""A document's text stands in the row of each of its mentions."""
MAX_DICTIONARY_BYTES = 500_000_000


def too_long(where: str, hint: str = "Split the document into parts.") -> InputError:
    return InputError(f"{where}: the row has over {MAX_ROW_CHARACTERS:,} characters. {hint}")


def too_deep(where: str) -> InputError:
    return InputError(f"{where}: the row nests over {MAX_NESTING} levels deep. Flatten it.")


def check_row(values: dict[str, Any], where: str) -> None:
    level: list[Any] = [values]
    size = 0
    for _ in range(MAX_NESTING + 1):
        inner: list[Any] = []
        for value in level:
            if isinstance(value, str | bytes):
                size += len(value)
            elif isinstance(value, dict):
                inner += value.values()
            elif isinstance(value, list | tuple):
                inner += value
        if size + len(inner) > MAX_ROW_CHARACTERS:
            raise too_long(where)
        if not inner:
            return
        level = inner
    raise too_deep(where)
