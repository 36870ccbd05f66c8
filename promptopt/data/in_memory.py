"""Reads and returns rows that Python holds: a list, a pandas frame or a Hugging Face dataset.

Neither library is imported here: whoever holds one of its objects has imported it already.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from promptopt.data.cells import is_empty, shown
from promptopt.data.limits import check_row
from promptopt.data.readers.hf import class_names
from promptopt.data.records import InMemory, Record
from promptopt.data.writers.base import PREDICTION_COLUMNS, in_order
from promptopt.data.writers.columns import has_predictions, kept_as
from promptopt.data.writers.parquet import prediction_types
from promptopt.errors import InputError


class LabelledRows(NamedTuple):
    """The output for rows in memory, before it takes the type of the input."""

    rows: list[dict[str, Any]]
    """As `label` would write them."""
    places: list[str]
    """Where each row came from. A document may give a row for each of its mentions."""
    prediction_columns: list[str]
    """Needed for a table with no rows."""


class RowsInMemory:
    """A caller's rows, as a source for the readers. `text` names the column for bare strings."""

    def __init__(self, rows: Any, text: str = "text") -> None:
        if _is(rows, "pandas", "Series"):
            rows = rows.to_frame(text)
        self._rows, self.source = rows, InMemory("rows")
        self.source.records = [_record(row, text, at) for at, row in enumerate(_items(rows))]

    def with_predictions(self, labelled: LabelledRows) -> Any:
        """The labelled rows, in the same type of container as those given."""
        names = in_order(dict.fromkeys(name for row in labelled.rows for name in row))
        names = names or labelled.prediction_columns
        # A link task gives a row for each mention that a document lists.
        one_each = labelled.places == [record.where for record in self.source.records]
        added = [name for name in names if name in PREDICTION_COLUMNS] if one_each else names
        columns = {name: [row.get(name) for row in labelled.rows] for name in added}
        if _is(self._rows, "pandas", "DataFrame"):
            return self._frame(columns, None if one_each else labelled.places)
        if _is(self._rows, "datasets", "Dataset"):
            return self._dataset(columns, one_each)
        return [{name: row.get(name) for name in names} for row in labelled.rows]

    def _frame(self, columns: Mapping[str, list[Any]], places: list[str] | None) -> Any:
        frame = self._rows
        if places is not None:
            numbers = {record.where: at for at, record in enumerate(self.source.records)}
            frame = frame.iloc[[numbers[place.partition(",")[0]] for place in places], :0]
        frame = frame.rename(columns=_renamed(frame.columns))
        series = sys.modules["pandas"].Series
        for name, cells in columns.items():
            frame[name] = series(cells, index=frame.index)
        return frame

    def _dataset(self, columns: Mapping[str, list[Any]], one_each: bool) -> Any:
        import pyarrow as pa

        datasets, types = sys.modules["datasets"], prediction_types()
        added = {name: pa.array(cells, types.get(name)) for name, cells in columns.items()}
        if not one_each:
            return datasets.Dataset(pa.table(added))
        own = self._rows.with_format("arrow").rename_columns(_renamed(self._rows.column_names))
        # `add_column` would write the rows of a shuffled or filtered dataset to a cache file.
        table, info = own[:], own.info.copy()
        table = pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **added})
        info.features = datasets.Features.from_arrow_schema(table.schema)
        info.features.update(own.features)
        return datasets.Dataset(table, info=info, split=own.split)


def source_of(rows: Any) -> str | Path:
    """What the readers take, for a file's name or for rows in memory."""
    return rows if isinstance(rows, str | Path) else RowsInMemory(rows).source


def _is(rows: object, library: str, name: str) -> bool:
    return isinstance(rows, getattr(sys.modules.get(library), name, ()))


def _items(rows: Any) -> Iterator[Any]:
    if _is(rows, "pandas", "DataFrame"):
        names = [str(name) for name in rows.columns]
        if len(set(names)) < len(names):
            raise InputError("Two of the frame's columns have the same name. Rename one.")
        cells = rows.astype(object).where(rows.notna(), None).itertuples(index=False, name=None)
        return (dict(zip(names, row, strict=True)) for row in cells)
    if _is(rows, "datasets", "Dataset"):
        return (class_names(row, rows.features) for row in rows.to_list())
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(
            f"Give a list of strings or dicts, a pandas frame or one Dataset, not {shown(rows)}. "
            "Put a single row in a list. `label_file` takes a file's name."
        )
    return iter(rows)


def _record(row: object, text: str, number: int) -> Record:
    where = f"rows[{number}]"
    if isinstance(row, str) or is_empty(row):
        row = {text: row}
    if not isinstance(row, Mapping):
        raise InputError(f"{where}: a row must be a string or a dict, not {shown(row)}.")
    values = {str(name): _without_numpy(value) for name, value in row.items()}
    check_row(values, where)
    return Record(values, where)


def _without_numpy(value: Any) -> Any:
    """pandas reads Parquet's lists as NumPy arrays, also inside lists of objects."""
    if _is(value, "numpy", "ndarray") or _is(value, "numpy", "generic"):
        value = value.tolist()
    if isinstance(value, list):
        return [*map(_without_numpy, value)]
    return (
        {k: _without_numpy(item) for k, item in value.items()} if isinstance(value, dict) else value
    )


def _renamed(names: Iterable[Any]) -> dict[str, str]:
    own = [name for name in names if isinstance(name, str)]
    return {n: kept_as(n) for n in own if kept_as(n) != n} if has_predictions(own) else {}
