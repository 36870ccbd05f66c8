"""JSON Lines."""

from pathlib import Path

from promptopt.data.cells import to_json
from promptopt.data.writers.base import Table


def save_jsonl(table: Table, path: Path) -> None:
    # For half an emoji, the backslash form is also JSON's own, so it reads back exactly.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(to_json(values) + "\n" for values in table)
