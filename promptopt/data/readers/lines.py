"""The lines of a text file, counted, with a cap on how much one row may take."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from promptopt.data.limits import MAX_ROW_CHARACTERS, too_long
from promptopt.errors import InputError


class Lines:
    """Keeps line ends. A reader calls `end_row` after each row, which renews the allowance."""

    def __init__(self, source: str, file: TextIO) -> None:
        self.source = source
        self.file = file
        self.number = 0
        self.end_row()

    def end_row(self) -> None:
        self.row_start = self.number + 1
        self._room = MAX_ROW_CHARACTERS

    @property
    def where(self) -> str:
        return f"{self.source}:{self.number}"

    def __iter__(self) -> Iterator[str]:
        readline = self.file.readline
        while line := readline(self._room + 1):
            self.number += 1
            self._room -= len(line)
            if self.number == 1 and "\0" in line[:2]:  # UTF-16 with no byte-order mark decodes.
                raise _not_utf8(self.where)
            if self._room < 0:
                hint = "Look for a quote that never closes, or split the document into parts."
                raise too_long(f"{self.source}:{self.row_start}", hint)
            yield line


@contextmanager
def open_lines(source: str) -> Iterator[Lines]:
    with Path(source).open(encoding="utf-8-sig", newline="") as file:
        lines = Lines(source, file)
        try:
            yield lines
        except UnicodeDecodeError as error:
            line = lines.number + 1 + error.object.count(b"\n", 0, error.start)
            raise _not_utf8(f"{source}:{line}") from None


def _not_utf8(where: str) -> InputError:
    return InputError(
        f"{where}: the encoding is not UTF-8 (it may be UTF-16 or a Windows code page). Save the "
        'file as UTF-8; in Excel, choose "CSV UTF-8".'
    )
