"""Reads Parquet files."""

from collections.abc import Iterator

from promptopt.data.limits import check_row
from promptopt.data.readers import Record
from promptopt.errors import InputError


def read_parquet(source: str) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # Without these options, pyarrow holds a whole row group in memory.
        with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            if len(set(names)) < len(names):
                raise InputError(f"{source}: two columns have the same name. Rename one.")
            batches = file.iter_batches(batch_size=256, use_threads=False)
            rows = (values for batch in batches for values in batch.to_pylist())
            for number, values in enumerate(rows, 1):
                where = f"{source}:row {number}"
                check_row(values, where)
                yield Record(values, where)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{source}: cannot be read as Parquet. {error}") from None
