"""The layouts that are recognised, and the reading of a file through them."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from promptopt.data.data_file import DataFile
from promptopt.data.layouts import Layout, Reading
from promptopt.data.layouts.doccano import doccano
from promptopt.data.layouts.label_studio import label_studio, label_studio_flat
from promptopt.data.layouts.prodigy import prodigy
from promptopt.data.layouts.token_rows import token_rows
from promptopt.data.records import Record, read_records

LAYOUTS: tuple[Layout, ...] = (label_studio, label_studio_flat, prodigy, doccano, token_rows)

SAMPLE_RECORDS = 100
"""How many of a file's first records decide its layout and its columns."""


def read_texts(
    source: str | Path, *, labelled: bool, gold: str | None = None, tokens: str | None = None
) -> Iterator[Record]:
    """One record for each text. `gold` and `tokens` are those columns' names, where known."""
    rest = read_records(source, labelled=labelled, gold_column=gold)
    first = list(islice(rest, SAMPLE_RECORDS))
    reading = Reading(DataFile.of(source), first, labelled, gold, tokens)
    records = chain(first, rest)
    rewritten = (layout(reading, records) for layout in LAYOUTS if first)
    return next(filter(None, rewritten), records)
