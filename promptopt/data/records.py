"""Reads a file of any supported format as a stream of records."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from promptopt.data.data_file import DataFile
from promptopt.data.readers import Record
from promptopt.data.readers.detect import input_format
from promptopt.data.readers.registry import READERS, format_of_name
from promptopt.errors import InputError

__all__ = ["InMemory", "Record", "format_of_name", "read_records"]


class InMemory(DataFile):
    """Records that a Python caller gave. The string is what messages call them."""

    records: Sequence[Record] = ()


def read_records(
    source: str | Path, *, labelled: bool = False, gold_column: str | None = None
) -> Iterator[Record]:
    """`labelled` says that gold is wanted, so the names of a folder's subfolders are classes."""
    if isinstance(source, InMemory):
        yield from source.records
        return
    file = DataFile.of(source).at(source)
    file.gold_column = gold_column
    try:
        yield from READERS[input_format(file, labelled=labelled)](file)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{error.filename or source}: cannot be read: {cause}.") from None
