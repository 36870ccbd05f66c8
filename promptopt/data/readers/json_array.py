"""Reads a JSON array of objects, or objects one after another, one object at a time."""

import json
import re
from collections.abc import Iterator

from promptopt.data.data_file import DataFile
from promptopt.data.limits import MAX_ROW_CHARACTERS, check_row, too_deep
from promptopt.data.readers import Record
from promptopt.data.readers.jsonl import json_record
from promptopt.data.readers.lines import Lines, open_lines
from promptopt.errors import InputError

_CHUNK = 1 << 16
_NOT_SPACE = re.compile(r"\S")
_decode = json.JSONDecoder().raw_decode


def read_json(source: DataFile) -> Iterator[Record]:
    with open_lines(source) as lines:
        buffer = _Buffer(lines)
        in_array = buffer.take("[")
        while buffer.peek() not in ("", "]"):
            yield buffer.record()
            if in_array and not buffer.take(","):
                break
        if in_array and not buffer.take("]"):
            raise InputError(f"{buffer.where}: expected a comma or the ] that ends the array.")
        if buffer.peek():
            raise InputError(f"{buffer.where}: more text follows the end of the array.")


class _Buffer:
    """The part of the file that has been read but not decoded."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._text = ""
        self._at = 0
        self._line = 1
        self._rows = 0
        self._last_row_line = 0

    @property
    def where(self) -> str:
        return f"{self._lines.source}:{self._line}"

    def peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def record(self) -> Record:
        values, end = self._value()
        # An array may be all on one line, and each row needs a place of its own.
        self._rows += 1
        shared, self._last_row_line = self._last_row_line == self._line, self._line
        record = json_record(values, self.where + f":row {self._rows}" * shared)
        check_row(record.values, record.where)
        self._move(end)
        return record

    def _value(self) -> tuple[object, int]:
        while True:
            try:
                return _decode(self._text, self._at)
            except RecursionError:
                raise too_deep(self.where) from None
            except ValueError as error:
                full = len(self._text) - self._at > MAX_ROW_CHARACTERS
                if full or not self._read_more():
                    cause = f"not valid JSON ({getattr(error, 'msg', error)})"
                    limit = f", or has over {MAX_ROW_CHARACTERS:,} characters" if full else ""
                    raise InputError(f"{self.where}: the row here is {cause}{limit}.") from None

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        more = self._lines.file.read(max(_CHUNK, len(rest)))  # Doubling keeps retries linear.
        self._lines.number += more.count("\n")
        self._text, self._at = rest + more, 0
        return bool(more)
