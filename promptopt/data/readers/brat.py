"""Reads a brat folder: each NAME.txt is a row, and NAME.ann holds its spans and relations."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from promptopt.data.data_file import DataFile
from promptopt.data.notes import note, note_left_out
from promptopt.data.offsets import checked_pieces, span_values
from promptopt.data.readers import Record
from promptopt.data.readers.class_folders import files_in
from promptopt.data.readers.lines import filled_lines, whole_text
from promptopt.data.rows import Span
from promptopt.errors import InputError

_MENTION = re.compile(r"T\S*\t(\S+) (\d+ \d+(?:;\d+ \d+)*) *(?:\t(.*))?")
_RELATION = re.compile(r"R\S*\t(\S+) [^\s:]+:(T\S*) [^\s:]+:(T\S*)\s*")
_OTHER_ANNOTATIONS = {
    "R": "relations of events",
    "*": "equivalences",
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
        text = whole_text(source.at(path))
        gold: dict[str, Any] = {"spans": None}
        if path.with_suffix(".ann").is_file():
            lines = list(filled_lines(source.at(path.with_suffix(".ann"))))
            mentions = list(_mentions(lines, text, left_out))
            discontinuous += sum(len(pieces) > 1 for _, pieces in mentions)
            spans = [(key, span_values(_covering(pieces), text)) for key, pieces in mentions]
            gold["spans"] = [span for _, span in spans]
            if relations := list(_relations(lines, dict(spans), left_out)):
                gold["relations"] = relations
        name = path.relative_to(folder).with_suffix("").as_posix()
        yield Record({"id": name, "text": text, **gold}, f"{path}:1")
    note_left_out(source, left_out)
    if discontinuous:
        note(f"{source}: {discontinuous:,} discontinuous span(s) run from first piece to last.")


def _covering(pieces: list[Span]) -> Span:
    return Span(min(p.start for p in pieces), max(p.end for p in pieces), pieces[0].type)


def _relations(
    lines: Sequence[tuple[str, str]], spans: Mapping[str, Mapping[str, Any]], left_out: Counter[str]
) -> Iterator[dict[str, str]]:
    for relation in filter(None, (_RELATION.fullmatch(line) for line, _ in lines)):
        label, first, second = relation.groups()
        if first in spans and second in spans:
            yield {"type": label, "from": spans[first]["text"], "to": spans[second]["text"]}
        else:
            left_out["relations of spans that are not there"] += 1


def _mentions(
    lines: Sequence[tuple[str, str]], text: str, left_out: Counter[str]
) -> Iterator[tuple[str, list[Span]]]:
    """Each text-bound annotation's id and pieces. What is not read is counted in `left_out`."""
    for line, where in lines:
        if mention := _MENTION.fullmatch(line):
            label, offsets, quoted = mention.groups()
            edges = [piece.split() for piece in offsets.split(";")]
            yield line.split()[0], checked_pieces(text, edges, label, quoted or None, where)
        elif _RELATION.fullmatch(line):
            continue
        elif line[0] in _OTHER_ANNOTATIONS:
            left_out[_OTHER_ANNOTATIONS[line[0]]] += 1
        else:
            raise InputError(f"{where}: expected `T1<tab>TYPE START END<tab>text`.")
