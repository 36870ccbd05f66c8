"""One writer for each file format. To add a format, write its writer and list it in `registry`.

Rows are written in constant memory, and the file appears whole or not at all.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from promptopt.data.data_file import DataFile
from promptopt.data.records import format_of_name
from promptopt.data.rows import Row
from promptopt.data.writers.base import PREDICTION_COLUMNS, OutputFormat, SpooledRows
from promptopt.data.writers.columns import has_predictions, with_prediction
from promptopt.data.writers.registry import output_format
from promptopt.errors import InputError
from promptopt.util.files import replacing

__all__ = ["PREDICTION_COLUMNS", "OutputFormat", "Writer", "open_writer", "output_format"]


class Writer:
    """Takes rows with their predictions, and gives them the columns of one format."""

    def __init__(self, format: OutputFormat, table: SpooledRows, id_column: str | None) -> None:
        self._format = format
        self._table = table
        self._id_column = id_column

    def write_row(self, row: Row, prediction: Mapping[str, Any]) -> None:
        """`prediction` holds PREDICTION_COLUMNS: spans as `Span`s, and None for a failed value."""
        if not self._format.has_status:
            self._add(self._format.fixed_values(row, prediction, self._id_column), row.where)
            return
        if has_predictions(row.columns):
            self._table.warn_once(
                "the input's own predictions are kept in columns named previous_..."
            )
        self._add(with_prediction(row, prediction), row.where)

    def write_header(self, names: Sequence[str]) -> None:
        """For a file with no rows. A format with fixed columns keeps to its own."""
        self._table.expect(names if self._format.has_status else self._format.header)

    def _add(self, values: dict[str, Any], where: str) -> None:
        if self._format.check:
            self._format.check(values, self._table.size + 1, where)
        self._table.add(values)


@contextmanager
def open_writer(
    path: Path,
    format: str | None = None,
    *,
    source: str | Path | None = None,
    escape: bool = True,
    id_column: str | None = None,
    ready: Callable[[Path], None] = lambda draft: None,
) -> Iterator[Writer]:
    """`source` is the input: it is never overwritten, and Parquet output keeps its types.

    `ready` is shown the finished draft, just before it replaces the file.
    If the block raises, or the disk fills (an OSError), what was at `path` stays as it was.
    """
    chosen = output_format(path, format)
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: the output must be an ordinary file.")
    if source and path.exists() and Path(source).exists() and path.samefile(source):
        raise InputError(f"{path}: the output would overwrite the input. Choose another name.")
    is_parquet = (
        source and (DataFile.of(source).input_format or format_of_name(Path(source))) == "parquet"
    )
    types_from = str(source) if is_parquet else None
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=path.parent) as spool:
        table = SpooledRows(
            spool, str(path), escape=escape and chosen.has_status, types_from=types_from
        )
        yield Writer(chosen, table, id_column)
        with replacing(path.resolve()) as draft:
            chosen.save(table, draft)
            ready(draft)
