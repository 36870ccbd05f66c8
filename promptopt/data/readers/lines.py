"""Reads a text file line by line, with line numbers and a limit on the size of one row."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from promptopt.data.data_file import DataFile
from promptopt.data.limits import MAX_ROW_CHARACTERS, too_long
from promptopt.util.files import open_text


class Lines:
    """Yields lines with their ends. A reader calls `end_row` after each row, to reset the limit."""

    file: TextIO

    def __init__(self, source: str) -> None:
        self.source = source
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
            if self._room < 0:
                hint = "Look for a quote that never closes, or split the document into parts."
                raise too_long(f"{self.source}:{self.row_start}", hint)
            yield line


@contextmanager
def open_lines(source: DataFile) -> Iterator[Lines]:
    lines = Lines(source)
    remedy = source.encoding_remedy
    with open_text(Path(source), source.encoding, remedy, lambda: lines.number) as lines.file:
        yield lines


def filled_lines(source: DataFile) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, without its end, and its place. Each line is one row."""
    with open_lines(source) as lines:
        for line in lines:
            lines.end_row()
            if not line.isspace():
                yield line.rstrip("\r\n"), lines.where


def whole_text(source: DataFile) -> str:
    """A file that is one row, with its line ends as they are."""
    with open_lines(source) as lines:
        return "".join(lines)


def first_lines(source: DataFile, count: int) -> list[str]:
    """A sample from which to tell a file's layout. It has fewer lines if they are very long."""
    sample: list[str] = []
    size = 0
    with open_lines(source) as lines:
        for line in islice(lines, count):
            lines.end_row()
            sample.append(line)
            if (size := size + len(line)) > MAX_ROW_CHARACTERS:
                break
    return sample
