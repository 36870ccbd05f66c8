"""What all writers share: the rows to be written, and the description of a format."""

import logging
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from promptopt.data.rows import Row
from promptopt.errors import InputError

log = logging.getLogger(__name__)

PREDICTION_COLUMNS = (
    "predicted_label",
    "predicted_labels",
    "predicted_record",
    "predicted_spans",
    "predicted_terms",
    "predicted_events",
    "prediction_status",
    "prediction_error",
    "prediction_confidence",
    "prediction_stage",
)
_BATCH_ROWS = 1000


def in_order(names: Collection[str]) -> list[str]:
    """As they come, but with the predictions last."""
    own = [name for name in names if name not in PREDICTION_COLUMNS]
    return own + [name for name in PREDICTION_COLUMNS if name in names]


class SpooledRows:
    """Rows kept in a temporary file, since their columns and types are known only at the end."""

    def __init__(
        self, spool: IO[bytes], name: str, *, escape: bool, types_from: str | None
    ) -> None:
        self.name = name
        self.escape = escape
        self.types_from = types_from
        """A Parquet file whose column types the output keeps."""
        self.size = 0
        self._spool = spool
        self._seen: dict[str, Any] = {}
        self._batch: list[dict[str, Any]] = []
        self._warned: set[str] = set()

    def add(self, values: dict[str, Any]) -> None:
        self.size += 1
        self._seen.update(values)
        self._batch.append(values)
        if len(self._batch) == _BATCH_ROWS:
            pickle.dump(self._batch, self._spool)
            self._batch = []

    def expect(self, names: Iterable[str]) -> None:
        """These columns are written even if no row has them."""
        self._seen.update(dict.fromkeys(names))

    @property
    def columns(self) -> list[str]:
        return in_order(self._seen)

    def batches(self) -> Iterator[list[dict[str, Any]]]:
        self._spool.seek(0)
        for _ in range(self.size // _BATCH_ROWS):
            yield pickle.load(self._spool)  # The file has no name: only this process wrote to it.
        if self._batch:
            yield self._batch

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.batches():
            yield from batch

    def warn_once(self, message: str) -> None:
        """Says it once, however many rows it applies to."""
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s: %s", self.name, message)

    def encodable(self, text: str) -> str:
        """JSON input can hold half an emoji, which UTF-8 cannot."""
        whole = text.encode(errors="backslashreplace").decode()
        if whole != text:
            self.warn_once("wrote broken characters (lone surrogates) as \\uXXXX.")
        return whole


@dataclass(frozen=True)
class OutputFormat:
    """How one format saves rows, and which rows and columns it can hold."""

    save: Callable[[SpooledRows, Path], None]
    check: Callable[[Mapping[str, Any], int, str], None] | None = None
    """Refuses values that the format cannot hold, given their row number and place."""
    fixed_columns: Callable[[Row, Any, str | None], dict[str, Any]] | None = None
    """For a format with fixed columns: those, from a row, its prediction and its id column."""
    prediction_column: str | None = None
    """The one prediction column that a format with fixed columns is made from."""
    header: tuple[str, ...] = ()
    """The fixed columns, where the file names them."""

    @property
    def has_status(self) -> bool:
        """Whether a failed row can be written as failed."""
        return self.fixed_columns is None

    def fixed_values(
        self, row: Row, prediction: Mapping[str, Any], id_column: str | None
    ) -> dict[str, Any]:
        assert self.fixed_columns and self.prediction_column
        if self.prediction_column not in prediction:
            raise InputError(
                f"This format holds {self.prediction_column}, which this task does not give."
            )
        if prediction[self.prediction_column] is None:
            raise InputError(
                f"{row.where}: the row failed, and this format has no status column. "
                "Run again to retry it, or say how to fill it with --on-failure."
            )
        return self.fixed_columns(row, prediction[self.prediction_column], id_column)
