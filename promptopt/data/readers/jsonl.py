"""Reads JSON Lines: one object a line."""

import json
from collections.abc import Iterator

from promptopt.data.cells import shown
from promptopt.data.data_file import DataFile
from promptopt.data.limits import MAX_NESTING, check_row, too_deep
from promptopt.data.readers import Record
from promptopt.data.readers.lines import filled_lines
from promptopt.errors import InputError


def read_jsonl(source: DataFile) -> Iterator[Record]:
    for line, where in filled_lines(source):
        try:
            values = json.loads(line)
        except RecursionError:
            raise too_deep(where) from None
        except ValueError as error:
            raise InputError(
                f"{where}: not valid JSON ({getattr(error, 'msg', error)}). Each line must hold "
                "one whole object; for an array or indented objects, give "
                f"{source.option('input-format', 'json')}."
            ) from None
        record = json_record(values, where)
        if line.count("{") + line.count("[") > MAX_NESTING:
            check_row(record.values, where)
        yield record


def json_record(values: object, where: str) -> Record:
    """Besides objects, takes spaCy's pairs `[text, {"entities": ...}]`, and `[text, label]`."""
    match values:
        case dict():
            return Record(values, where)
        case [str(text), dict(annotations)]:
            return Record({"text": text, **annotations}, where)
        case [str(text), label]:
            return Record({"text": text, "label": label}, where)
    raise InputError(
        f'{where}: a row must be an object such as {{"text": "..."}}, not {shown(values)}.'
    )
