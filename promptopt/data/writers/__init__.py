"""Writes rows in constant memory. The file appears whole, or not at all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from promptopt.data.data_file import DataFile
from promptopt.data.records import format_of_name
from promptopt.data.rows import Row
from promptopt.data.writers.alta import alta_values
from promptopt.data.writers.base import PREDICTION_COLUMNS, Format, Table
from promptopt.data.writers.columns import has_predictions, with_prediction
from promptopt.data.writers.conll import check_conll, conll_values, save_conll
from promptopt.data.writers.delimited import save_csv, save_tsv
from promptopt.data.writers.jsonl import save_jsonl
from promptopt.data.writers.parquet import save_parquet
from promptopt.data.writers.smm4h import task1_values, task5_values, task7_values
from promptopt.data.writers.xlsx import check_xlsx, save_xlsx
from promptopt.errors import InputError, suggestion
from promptopt.util.files import replacing

__all__ = ["FORMATS", "PREDICTION_COLUMNS", "Format", "Writer", "open_writer", "output_format"]

FORMATS = {
    "csv": Format(save_csv),
    "tsv": Format(save_tsv),
    "jsonl": Format(save_jsonl),
    "parquet": Format(save_parquet),
    "xlsx": Format(save_xlsx, check_xlsx),
    "conll": Format(save_conll, check_conll, shape=conll_values, holds="predicted_spans"),
    "smm4h-task1": Format(
        save_csv, None, task1_values, "predicted_label", ("id", "predicted_label")
    ),
    "smm4h-task5": Format(save_tsv, None, task5_values, "predicted_label", ("pmcid", "label")),
    "smm4h-task7": Format(
        save_csv, None, task7_values, "predicted_spans", ("ID", "predicted_ner_tags")
    ),
    "alta": Format(save_jsonl, shape=alta_values, holds="predicted_terms"),
    "alta-from-1": Format(save_jsonl, shape=partial(alta_values, base=1), holds="predicted_terms"),
}


def output_format(path: Path, format: str | None = None) -> Format:
    if (name := format or format_of_name(path)) not in FORMATS:
        fault = f"cannot write the format {name!r}" if name else "its name has no ending"
        fault += suggestion(name, FORMATS)
        raise InputError(f"{path}: {fault}. Give --format one of {', '.join(FORMATS)}.")
    return FORMATS[name]


class Writer:
    def __init__(self, format: Format, table: Table, id_column: str | None) -> None:
        self._format = format
        self._table = table
        self._id_column = id_column

    def write_row(self, row: Row, prediction: Mapping[str, Any]) -> None:
        """`prediction` holds PREDICTION_COLUMNS: spans as `Span`s, and None for a failed value."""
        if not self._format.has_status:
            self._add(self._format.fixed_values(row, prediction, self._id_column), row.where)
            return
        if has_predictions(row.columns):
            self._table.notice("the input's own predictions are kept in columns named previous_...")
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
    """`source` is the input: it is never overwritten, and a Parquet one lends its column types.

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
    like = str(source) if is_parquet else None
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=path.parent) as spool:
        table = Table(spool, str(path), escape=escape and chosen.has_status, like=like)
        yield Writer(chosen, table, id_column)
        with replacing(path.resolve()) as draft:
            chosen.save(table, draft)
            ready(draft)
