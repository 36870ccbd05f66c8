"""One reader for each file format. `promptopt.data.records` registers them."""

from typing import Any, NamedTuple


class Record(NamedTuple):
    values: dict[str, Any]
    """The file's own columns, named and valued as given."""
    where: str
    """File and line, or file and row number in a format that has no lines."""
