"""Writes CSV and TSV."""

import csv
from itertools import chain
from pathlib import Path

from promptopt.data.cells import as_text
from promptopt.data.formulas import escape, looks_like_formula
from promptopt.data.writers.base import SpooledRows


def save_csv(table: SpooledRows, path: Path) -> None:
    _save(table, path, ",")


def save_tsv(table: SpooledRows, path: Path) -> None:
    _save(table, path, "\t")


def _save(table: SpooledRows, path: Path, separator: str) -> None:
    names = table.columns
    rows = ([c if type(c) is str else as_text(c) for c in map(row.get, names)] for row in table)
    with path.open("w", encoding="utf-8", newline="") as file:
        write = csv.writer(file, delimiter=separator).writerow
        for cells in chain([names] if names else [], rows):
            if table.escape and any(map(looks_like_formula, cells)):
                cells = list(map(escape, cells))
                table.warn_once(
                    "put ' before text that a spreadsheet would run as a formula. promptopt "
                    "removes it when reading; --no-escape leaves it out."
                )
            try:
                write(cells)
            except UnicodeEncodeError:
                write(map(table.encodable, cells))
