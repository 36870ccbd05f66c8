"""One reader for each file format. To add a format, write its reader and list it in `registry`."""

from typing import Any, NamedTuple


class Record(NamedTuple):
    """One row as its file holds it, before any column is given a meaning."""

    values: dict[str, Any]
    """The file's own columns, named and valued as given."""
    where: str
    """File and line, or file and row number in a format that has no lines."""
