"""Writes Excel workbooks, in which text never becomes a formula."""

import math
import re
from collections.abc import Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any

from promptopt.data.cells import as_text
from promptopt.data.writers.base import SpooledRows
from promptopt.errors import InputError

MAX_ROWS = 1_048_575  # The header takes one more.
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767

# Workbooks spell what XML cannot hold as _xHHHH_. Text of that form has its own _ spelt so.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def _escaped(value: object) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", as_text(value))


def check_xlsx(values: Mapping[str, Any], number: int, where: str) -> None:
    remedy = "Write CSV, JSON Lines or Parquet instead."
    if number > MAX_ROWS or len(values) > MAX_COLUMNS:
        raise InputError(
            f"{where}: an Excel sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns. {remedy}"
        )
    for name, value in values.items():
        # Excel counts an emoji as two characters.
        if len(_escaped(value).encode("utf-16-le")) > 2 * MAX_CELL_CHARACTERS:
            raise InputError(
                f"{where}: {name!r} is longer than the {MAX_CELL_CHARACTERS:,} characters "
                f"that an Excel cell holds. {remedy}"
            )


def save_xlsx(table: SpooledRows, path: Path) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet("rows")

    def cell(value: Any) -> Any:
        return value if _is_native(value) else safe_cell(sheet, value)

    names = table.columns
    sheet.append([cell(name) for name in names])
    for row in table:
        sheet.append([cell(row.get(name)) for name in names])
    book.save(path)


def safe_cell(sheet: Any, value: Any) -> Any:
    """A cell for a write-only sheet, in which text stays text."""
    from openpyxl.cell import WriteOnlyCell

    if _is_native(value):
        return WriteOnlyCell(sheet, value)
    text = WriteOnlyCell(sheet, _escaped(value))
    text.data_type = "s"  # Or else =1+1 becomes a formula, and #N/A an error.
    return text


def _is_native(value: object) -> bool:
    """Excel keeps 15 digits of a number, and dates from 1900 with no zone or microseconds."""
    if isinstance(value, int):
        return abs(value) < 10**15
    if isinstance(value, float):
        return math.isfinite(value) and abs(value) < 10**15
    if isinstance(value, datetime) and (value.tzinfo or value.microsecond):
        return False
    return value is None or (isinstance(value, date) and value.year > 1900)
