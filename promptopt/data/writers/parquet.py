"""Writes Parquet, with a type for each column that holds all its values."""

from pathlib import Path
from typing import Any

from promptopt.data.cells import as_text
from promptopt.data.writers.base import PREDICTION_COLUMNS, SpooledRows, in_order


def save_parquet(table: SpooledRows, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    given = {
        field.name: field.type
        for field in (pq.read_schema(table.types_from) if table.types_from else ())
    }
    names = table.columns
    if given and not table.size:
        names = in_order({**given, **dict.fromkeys(set(names) & set(PREDICTION_COLUMNS))})
    types = {n: kind for n, kind in given.items() if n not in PREDICTION_COLUMNS}
    types |= prediction_types()
    types |= _inferred_types(table, [name for name in names if name not in types])
    as_texts = _misfits(table, {name: types[name] for name in names})
    for name in as_texts:
        table.warn_once(f"no one Parquet type holds every value of {name!r}, so it is text.")
    schema = pa.schema(
        [(table.encodable(n), pa.string() if n in as_texts else types[n]) for n in names]
    )
    with pq.ParquetWriter(path, schema) as file:
        for batch in table.batches():
            columns = {name: [row.get(name) for row in batch] for name in names}
            for name in as_texts:
                columns[name] = [
                    None if cell is None else table.encodable(as_text(cell))
                    for cell in columns[name]
                ]
            file.write_table(pa.table([*columns.values()], schema=schema))


def prediction_types() -> dict[str, Any]:
    """Those that no row need show. The fields of a term depend on its dictionary."""
    import pyarrow as pa

    span = {"start": pa.int64(), "end": pa.int64(), "type": pa.string(), "text": pa.string()}
    return {
        **{name: pa.string() for name in PREDICTION_COLUMNS if name.startswith("prediction_")},
        "predicted_label": pa.string(),
        "predicted_labels": pa.list_(pa.string()),
        "predicted_spans": pa.list_(pa.struct(span)),
        "prediction_confidence": pa.float64(),
    }


def _inferred_types(table: SpooledRows, names: list[str]) -> dict[str, Any]:
    """The narrowest type that covers every batch, or None where there is none."""
    import pyarrow as pa

    types = dict.fromkeys(names, pa.null())
    for batch in table.batches() if names else ():
        for name in [name for name in names if types[name] is not None]:
            try:
                both = (types[name], pa.infer_type([row.get(name) for row in batch]))
                schemas = [pa.schema([("column", kind)]) for kind in both]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive")[0].type
            except pa.ArrowException, ValueError, TypeError, OverflowError:
                types[name] = None
    return types


def _misfits(table: SpooledRows, types: dict[str, Any]) -> list[str]:
    """The columns with a value that their type cannot hold. Parquet has no empty struct."""
    import pyarrow as pa

    misfits = {name for name, kind in types.items() if kind is None or "struct<>" in str(kind)}
    for batch in table.batches():
        for name in types.keys() - misfits:
            cells = [row.get(name) for row in batch]
            try:
                pa.array(cells, types[name])
            except pa.ArrowException, ValueError, TypeError, OverflowError:
                misfits.add(name)
            if pa.types.is_floating(types[name]) and bool in map(type, cells):
                misfits.add(name)  # pyarrow would turn true into 1.0.
    return sorted(misfits)
