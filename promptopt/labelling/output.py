"""The output file: whether its format can hold the rows, and the writing of them."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from promptopt.data.columns import Columns
from promptopt.data.records import format_of_name
from promptopt.data.rows import Value
from promptopt.data.writers import open_writer, output_format
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction
from promptopt.labelling.input import InputRow, SpooledInput, text_name
from promptopt.labelling.journal import Journal
from promptopt.labelling.options import LabelOptions

NOTHING = "nothing"


def predicted(kind: Kind, prediction: Prediction, fill: Value | None = None) -> dict[str, Any]:
    """The columns that follow the input's."""
    failed = prediction.value is None
    columns = kind.output(fill if failed else prediction.value)
    columns["prediction_status"] = "failed" if failed else "ok"
    columns["prediction_error"] = prediction.error or None
    if prediction.confidence is not None:
        columns["prediction_confidence"] = prediction.confidence
    columns["prediction_stage"] = prediction.stage
    return columns


class Output:
    """Checks that rows fit the output format, and writes them with their predictions."""

    def __init__(self, path: Path, kind: Kind, columns: Columns, options: LabelOptions) -> None:
        self.path = path
        self._kind = kind
        self._id_column, self._text_column = columns.id, text_name(columns)
        self._options = options
        self._format = output_format(path, options.format)
        self._fill = None if options.on_failure is None else self._filling(options.on_failure)

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the file's bytes, given the predictions."""
        return {
            "format": self._options.format or format_of_name(self.path),
            "escape": self._options.escape,
            "id_column": self._id_column,
            "on_failure": self._options.on_failure,
        }

    @cached_property
    def _any_prediction(self) -> dict[str, Any]:
        """Of a task that the format cannot hold, only the column's name is needed to say so."""
        kind = self._kind
        if self._format.prediction_column not in (columns := kind.output(None)):
            return columns
        return kind.output(kind.labels[0] if kind.nothing is None else kind.nothing)

    @property
    def takes_failures(self) -> bool:
        return self._format.has_status or self._fill is not None

    @property
    def fillings(self) -> str:
        """What --on-failure can be."""
        return " or ".join(self._fillings())

    def check(self, entry: InputRow) -> None:
        """Refuses a row that cannot be written, before any row is paid for."""
        row, values = entry.row, entry.row.columns
        if not self._format.has_status:
            values = self._format.fixed_values(row, self._any_prediction, self._id_column)
        if self._format.check:
            self._format.check(values, entry.number + 1, row.where)
        if not self.takes_failures and not row.text.strip():
            raise InputError(
                f"{row.where}: the text is empty, so the row will fail, and this format has no "
                f"status column. Say how to fill it: --on-failure {self.fillings}."
            )

    def write(self, source: SpooledInput, journal: Journal, ready: Callable[[Path], None]) -> None:
        format, escape = self._options.format, self._options.escape
        with open_writer(
            self.path,
            format,
            source=source.name,
            escape=escape,
            id_column=self._id_column,
            ready=ready,
        ) as writer:
            for page in source.pages():
                for _, key, row in page:
                    writer.write_row(
                        row, predicted(self._kind, journal.prediction(key), self._fill)
                    )
            if not source.rows:
                writer.write_header([self._text_column, *predicted(self._kind, Prediction(None))])

    def _fillings(self) -> dict[str, Value]:
        nothing = self._kind.nothing
        fillings = {} if nothing is None else {NOTHING: nothing}
        if nothing is None or nothing in self._kind.labels:  # Each label is then a whole value.
            fillings |= {label: label for label in self._kind.labels}
        return fillings

    def _filling(self, name: str) -> Value:
        if self._format.has_status:
            raise InputError(
                f"{self.path} has a status column, where a failed row is marked as failed and "
                "given no label. Leave out --on-failure."
            )
        if name not in self._fillings():
            raise InputError(f"--on-failure must be {self.fillings}, not {name!r}.")
        return self._fillings()[name]
