"""Reads CSV and TSV, with whichever separator and quoting the file uses."""

import csv
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from promptopt.data.data_file import DataFile
from promptopt.data.formulas import unescape
from promptopt.data.limits import MAX_ROW_CHARACTERS
from promptopt.data.readers import Record
from promptopt.data.readers.grid import HEAD_ROWS, find_header, names_a_column, table_records
from promptopt.data.readers.lines import first_lines, open_lines
from promptopt.data.readers.stray_quotes import StrayQuoteDetector
from promptopt.errors import InputError

log = logging.getLogger(__name__)

_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLE_LINES = 2000


class _BadQuotes(InputError):
    """A quote does not enclose one cell. A TSV file is then read again without quoting."""

    def __init__(self, where: str, fault: str = "but does not close it") -> None:
        super().__init__(
            f"{where}: a quote opens a cell {fault}. "
            'Put quotes round the whole cell, and write each quote inside it as "".'
        )
        self.where = where


def read_csv(source: DataFile) -> Iterator[Record]:
    return _read(source, ",")


def read_tsv(source: DataFile) -> Iterator[Record]:
    return _read(source, "\t")


def _read(source: DataFile, expected: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    separator, spaced = _dialect(source, expected)
    quoted = separator != "\t" or _tsv_is_quoted(source)
    return table_records(source, _rows(source, separator, quoted=quoted, spaced=spaced))


def _dialect(source: DataFile, expected: str) -> tuple[str, bool]:
    """The separator, and whether the header puts a space after each one."""
    head = first_lines(source, 10 * HEAD_ROWS)
    if head and (declared := _SEP_LINE.fullmatch(head[0])):
        return declared[1], False
    fits = {
        separator: _separator_fit(head, separator)
        for separator in dict.fromkeys(expected + ",;\t|")
    }
    separator = max(fits, key=lambda separator: fits[separator][0])
    header = fits[separator][1]
    return separator, len(header) > 1 and all(name.startswith(" ") for name in header[1:])


def _filled_rows(head: list[str], separator: str, count: int) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # The real read reports it, with its line.
        filled = (row for row in csv.reader(head, delimiter=separator) if "".join(row).strip())
        rows.extend(islice(filled, count))
    return rows


def _separator_fit(head: list[str], separator: str) -> tuple[tuple[float, ...], list[str]]:
    """How well a separator explains the first lines, and the header that it gives."""
    if not (rows := _filled_rows(head, separator, HEAD_ROWS)):
        return (), []
    header = rows[find_header(rows)]
    agreeing = sum(len(row) == len(header) > 1 for row in rows) / len(rows)
    return (agreeing == 1, names_a_column(header), agreeing), header


def _tsv_is_quoted(source: DataFile) -> bool:
    """Some programs quote TSV cells and some never do. Only the whole file can tell which."""
    try:
        for line, cells in _rows(source, "\t"):
            joined = "".join(cells)
            if "\n" in joined and joined.count("\t") == joined.count("\n") * (len(cells) - 1) > 0:
                log.warning(
                    "%s:%d: a quoted cell holds what may be further rows. If they are rows, "
                    "remove the quote that opens it.",
                    source,
                    line,
                )
    except _BadQuotes as error:
        log.warning("%s: the quotes do not enclose a cell, so all are read as text.", error.where)
        return False
    return True


def _rows(
    source: DataFile, separator: str, *, quoted: bool = True, spaced: bool = False
) -> Iterator[tuple[int, list[str]]]:
    with open_lines(source) as lines:
        rest = iter(lines)
        first = next(rest, "")
        if _SEP_LINE.fullmatch(first):
            first = "\n"
        reader = csv.reader(
            chain([first], rest),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=spaced,
            strict=True,
        )
        detector = None
        try:
            for cells in reader:
                if lines.number > lines.row_start:
                    detector = detector or StrayQuoteDetector(
                        _filled_rows(first_lines(source, _SAMPLE_LINES), separator, _SAMPLE_LINES),
                        separator,
                    )
                    if detector.holds_rows(cells):
                        raise _BadQuotes(
                            f"{source}:{lines.row_start}",
                            f"that takes in the rows down to line {lines.number}",
                        )
                yield lines.row_start, [unescape(c) if c[:1] == "'" else c for c in cells]
                lines.end_row()
        except csv.Error:
            raise _BadQuotes(f"{source}:{lines.row_start}") from None
