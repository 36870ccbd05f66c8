"""JSON Lines."""

import json
from collections.abc import Iterator

from promptopt.data.cells import shown
from promptopt.data.limits import MAX_NESTING, check_row, too_deep
from promptopt.data.readers import Record
from promptopt.data.readers.lines import open_lines
from promptopt.errors import InputError


def read_jsonl(source: str) -> Iterator[Record]:
    with open_lines(source) as lines:
        for line in lines:
            lines.end_row()
            if line.isspace():
                continue
            where = lines.where
            try:
                values = json.loads(line)
            except RecursionError:
                raise too_deep(where) from None
            except ValueError as error:
                raise InputError(
                    f"{where}: not valid JSON ({getattr(error, 'msg', error)}). Each line must "
                    "hold one whole object; for an array or indented objects, name the file .json."
                ) from None
            record = json_record(values, where)
            if line.count("{") + line.count("[") > MAX_NESTING:
                check_row(values, where)
            yield record


def json_record(values: object, where: str) -> Record:
    if not isinstance(values, dict):
        raise InputError(
            f'{where}: a row must be an object such as {{"text": "..."}}, not {shown(values)}.'
        )
    return Record(values, where)
