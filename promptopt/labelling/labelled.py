"""What `label` wrote, read back as rows with their predictions."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from promptopt.data.column_names import cell, find_column, listed
from promptopt.data.columns import Columns
from promptopt.data.read import read_rows
from promptopt.data.records import InMemory, read_records
from promptopt.data.rows import Row, Value
from promptopt.errors import InputError
from promptopt.kinds.base import Kind
from promptopt.kinds.link.events import kind_of_output
from promptopt.labelling.counting import has_failed
from promptopt.labelling.output_files import OutputFiles
from promptopt.task.spec import TaskSpec


class Labelled(NamedTuple):
    """One row of a labelled file, with its number and its prediction."""

    number: int
    row: Row
    value: Value | None
    """None if the row failed, or if the file holds no predictions."""


class LabelledFile:
    """Streams, so a file of any size can be read. Rows with no text are counted and left out."""

    def __init__(self, source: str | Path, spec: TaskSpec) -> None:
        self.source = source
        self.head = [record.values for record in islice(read_records(source), 100)]
        if not self.head:
            raise InputError(f"{source}: the file has no rows.")
        self.names = list(dict.fromkeys(chain.from_iterable(self.head)))
        self.kind, self.columns = kind_and_columns(spec, self.names)
        [self._predicted] = self.kind.output(None)
        self.has_predictions = find_column(self.names, self._predicted) is not None
        self.rows = self.empty = 0
        self.fingerprint = ""
        """Of the predictions, once they have all been read."""

    def require_predictions(self) -> None:
        if not self.has_predictions:
            raise InputError(
                f"{self.source}: no column {self._predicted!r}, which `promptopt label` writes for "
                f"this task. The columns are {listed(self.names)}."
            )

    def __iter__(self) -> Iterator[Labelled]:
        self.rows, self.empty, said = 0, 0, hashlib.sha256()
        for number, row in enumerate(read_rows(self.source, self.columns, gold="ignored"), 1):
            if not row.text.strip():
                self.empty += 1
                continue
            self.rows += 1
            value = None
            if self.has_predictions and not has_failed(row.columns):
                value = self.kind.read_output(cell(row.columns, self._predicted), row)
            said.update(repr(value).encode())
            yield Labelled(number, row, value)
        self.fingerprint = said.hexdigest()[:16]

    def earlier_values(self, row: Row) -> Iterator[Value]:
        """`label` keeps the predictions that its input had, in columns named previous_..."""
        name = self._predicted
        while (name := f"previous_{name}") in row.columns:
            with suppress(InputError):  # That row failed, or another task labelled it.
                yield self.kind.read_output(row.columns[name], row)

    @property
    def provenance(self) -> dict[str, Any]:
        """What the side file says of how the file was made, if there is one."""
        if isinstance(self.source, InMemory):
            return {}
        return OutputFiles(Path(self.source)).record() or {}


def kind_and_columns(spec: TaskSpec, names: list[str]) -> tuple[Kind, Columns]:
    """For a file with these columns. A chain's rows are whole posts, unlike its link task's."""
    own = spec.build()
    kind = kind_of_output(own, names)
    return kind, spec.data.columns if kind is own else Columns(text=spec.data.columns.text)
