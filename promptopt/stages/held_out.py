"""The slice of train that a trained stage does not learn from, so that it can be judged there."""

from promptopt.data.columns import column_value
from promptopt.data.rows import Row
from promptopt.data.text import digest, duplicate_key


def is_held_out(row: Row, share: float, group: str | None) -> bool:
    """By hash, so that duplicates and groups stay together, and new rows move no old one."""
    key = (column_value(row, group) if group else "") or duplicate_key(row.text)
    return int(digest(f"held out {key}"), 16) % 10_000 < share * 10_000
