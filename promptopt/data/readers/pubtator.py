"""Reads PubTator: a title line, an abstract line, then a line for each mention."""

import re
from collections import Counter
from collections.abc import Iterator

from promptopt.data.data_file import DataFile
from promptopt.data.notes import note_left_out
from promptopt.data.offsets import checked_span, span_values
from promptopt.data.readers import Record
from promptopt.data.readers.lines import open_lines
from promptopt.errors import InputError

PASSAGE = re.compile(r"([^|\t]+)\|([ta])\|(.*)", re.DOTALL)


def read_pubtator(source: DataFile) -> Iterator[Record]:
    document: Record | None = None
    left_out = Counter[str]()
    with open_lines(source) as lines:
        for line in lines:
            if line.isspace():
                continue
            line = line.rstrip("\r\n")
            passage = PASSAGE.fullmatch(line)
            if passage and passage[2] == "t":
                if document:
                    yield document
                lines.end_row()
                document = Record({"id": passage[1], "text": passage[3], "spans": []}, lines.where)
            elif not document or re.split(r"[|\t]", line, maxsplit=1)[0] != document.values["id"]:
                raise InputError(f"{lines.where}: no `ID|t|title` line with this ID comes before.")
            elif passage:
                document.values["text"] += " " + passage[3]  # Offsets count one character here.
            elif len(fields := line.split("\t")) >= 4 and fields[1][:1].isalpha():
                left_out["relations"] += 1
            else:
                _add_mention(document, fields, lines.where)
    if document:
        yield document
    note_left_out(source, left_out)


def _add_mention(document: Record, fields: list[str], where: str) -> None:
    if len(fields) < 5:
        raise InputError(f"{where}: expected ID, start, end, text and type, with tabs between.")
    _, start, end, quoted, kind = fields[:5]
    text = document.values["text"]
    span = checked_span(text, start, end, kind, quoted, where)
    codes = {"concepts": fields[5].strip()} if "".join(fields[5:6]).strip() else {}
    document.values["spans"].append(span_values(span, text) | codes)
