"""Reads one sheet of an Excel workbook."""

import logging
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

from promptopt.data.data_file import DataFile
from promptopt.data.limits import check_row
from promptopt.data.readers import Record
from promptopt.data.readers.grid import HEAD_ROWS, names_a_column, table_records
from promptopt.errors import InputError

log = logging.getLogger(__name__)

MAX_SHARED_TEXT_BYTES = 1 << 30
"""A workbook keeps its distinct texts in one table, which has to be loaded whole."""


def read_xlsx(source: DataFile) -> Iterator[Record]:
    try:
        with Path(source).open("rb") as file, closing(_workbook(file, source)) as book:
            for record in table_records(source, _rows(_sheet(book, source)), ragged=True):
                check_row(*record)
                yield record
    except (BadZipFile, zlib.error, LookupError, SyntaxError, ValueError, TypeError) as error:
        raise InputError(
            f"{source}: cannot be read as a workbook ({error}). "
            "Save it again as .xlsx, with no password."
        ) from None


def _workbook(file: BinaryIO, source: str) -> Any:
    from openpyxl import load_workbook

    with ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if "worksheets/" not in part.filename]
    if any(part.file_size > MAX_SHARED_TEXT_BYTES for part in parts):
        raise InputError(f"{source}: the workbook holds over 1 GiB of text. Save it as CSV.")
    with warnings.catch_warnings(action="ignore"):  # They concern styles, which are not read.
        return load_workbook(file, read_only=True, data_only=True, keep_links=False)


def _sheet(book: Any, source: str) -> Any:
    """The first visible sheet with a usual column name, as a cover sheet may come before it."""
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    heads = {sheet: [cells for _, cells in islice(_rows(sheet), HEAD_ROWS)] for sheet in sheets}
    used = [sheet for sheet in sheets if heads[sheet]] or sheets
    sheet = next((sheet for sheet in used if any(map(names_a_column, heads[sheet]))), used[0])
    if len(used) > 1:
        log.warning("%s: read only the sheet %r, of %d.", source, sheet.title, len(used))
    return sheet


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs record too small a size, which would hide rows.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_value(cell, unescape) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield number, cells


def _value(cell: Any, unescape: Callable[[str], str]) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unescape(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # The sheet shows 7 as 007.
    return value
