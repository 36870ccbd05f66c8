"""Reads doccano's exports that call the text `data`. Its others need no rewriting."""

from collections.abc import Iterator

from promptopt.data.layouts import Reading
from promptopt.data.readers import Record


def doccano(reading: Reading, records: Iterator[Record]) -> Iterator[Record] | None:
    # Only among doccano's own columns: in several languages, `data` is the date.
    if not {"id", "data", "label"} <= set(reading.names) <= {"id", "data", "label", "Comments"}:
        return None
    return (Record({"text": values.get("data")} | values, where) for values, where in records)
