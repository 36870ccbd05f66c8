"""Layouts: ways of arranging annotations inside a file format, such as one tool's export.

Each is recognised from a file's first records, and rewritten as one record a text with its gold in
one column. To add a layout, write its function and list it in `registry`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from promptopt.data.data_file import DataFile
from promptopt.data.readers import Record


class Reading(NamedTuple):
    """What a layout is told about the file, and about what is wanted from it."""

    source: DataFile
    first: Sequence[Record]
    """The first records, from which to recognise the layout."""
    labelled: bool
    """Whether gold is wanted. If not, every text is kept, annotated or not."""
    gold_column: str | None
    tokens_column: str | None
    """These two as the user or the task named them."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.first for name in record.values))


type Layout = Callable[[Reading, Iterator[Record]], Iterator[Record] | None]
"""Rewrites all of a file's records. For a file in another layout, reads none and returns None."""
