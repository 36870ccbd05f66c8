"""Reads files with one text a line: bare, or after fastText's `__label__NAME`."""

import re
from collections.abc import Iterator

from promptopt.data.data_file import DataFile
from promptopt.data.readers import Record
from promptopt.data.readers.lines import filled_lines

FASTTEXT_LABEL = "__label__"

_LABELS = re.compile(rf"(?:\s*{FASTTEXT_LABEL}\S+)*\s*")


def read_lines(source: DataFile) -> Iterator[Record]:
    for line, where in filled_lines(source):
        yield Record({"text": line}, where)


def read_fasttext(source: DataFile) -> Iterator[Record]:
    for line, where in filled_lines(source):
        text = _LABELS.sub("", line, count=1)
        labels = [word.removeprefix(FASTTEXT_LABEL) for word in line.removesuffix(text).split()]
        label = labels[0] if len(labels) == 1 else labels or None
        yield Record({"text": text, "label": label}, where)
