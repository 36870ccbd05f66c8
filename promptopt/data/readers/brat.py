"""Reads a brat folder: each NAME.txt is a row, and NAME.ann holds its spans."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from promptopt.data.data_file import DataFile
from promptopt.data.notes import note, note_left_out
from promptopt.data.offsets import checked_pieces, span_values
from promptopt.data.readers import Record
from promptopt.data.readers.class_folders import files_in
from promptopt.data.readers.lines import filled_lines, whole_text
from promptopt.data.rows import Span
from promptopt.errors import InputError

_MENTION = re.compile(r"T\S*\t(\S+) (\d+ \d+(?:;\d+ \d+)*) *(?:\t(.*))?")
_OTHER_ANNOTATIONS = {
    **dict.fromkeys("R*", "relations"),
    **dict.fromkeys("AM", "attributes"),
    "E": "events",
    "N": "normalisations",
    "#": "annotators' notes",
}


def read_brat(source: DataFile) -> Iterator[Record]:
    folder = Path(source)
    files = files_in(folder)
    for path in files:
        if path.suffix == ".ann" and not path.with_suffix(".txt").is_file():
            raise InputError(f"{path}: its text, {path.with_suffix('.txt').name}, is missing.")
    if not (paths := [path for path in files if path.suffix == ".txt"]):
        raise InputError(
            f"{source}: a folder is read as one text in each .txt file, and this one has none. "
            "Name one of its files."
        )
    discontinuous, left_out = 0, Counter[str]()
    for path in paths:
        text, spans = whole_text(source.at(path)), None
        if path.with_suffix(".ann").is_file():
            mentions = list(_mentions(source.at(path.with_suffix(".ann")), text, left_out))
            discontinuous += sum(len(pieces) > 1 for pieces in mentions)
            spans = [span_values(_covering(pieces), text) for pieces in mentions]
        name = path.relative_to(folder).with_suffix("").as_posix()
        yield Record({"id": name, "text": text, "spans": spans}, f"{path}:1")
    note_left_out(source, left_out)
    if discontinuous:
        note(f"{source}: {discontinuous:,} discontinuous span(s) run from first piece to last.")


def _covering(pieces: list[Span]) -> Span:
    return Span(min(p.start for p in pieces), max(p.end for p in pieces), pieces[0].type)


def _mentions(source: DataFile, text: str, left_out: Counter[str]) -> Iterator[list[Span]]:
    """The pieces of each text-bound annotation. All others are counted in `left_out`."""
    for line, where in filled_lines(source):
        if mention := _MENTION.fullmatch(line):
            label, offsets, quoted = mention.groups()
            edges = [piece.split() for piece in offsets.split(";")]
            yield checked_pieces(text, edges, label, quoted or None, where)
        elif line[0] in _OTHER_ANNOTATIONS:
            left_out[_OTHER_ANNOTATIONS[line[0]]] += 1
        else:
            raise InputError(f"{where}: expected `T1<tab>TYPE START END<tab>text`.")
