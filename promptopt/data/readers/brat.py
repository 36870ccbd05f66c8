"""A brat folder: each NAME.txt is a row, and NAME.ann holds its spans."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from promptopt.data.offsets import check_quote, checked_span, span_values
from promptopt.data.readers import Record
from promptopt.data.readers.lines import open_lines
from promptopt.data.rows import Span
from promptopt.errors import InputError

log = logging.getLogger(__name__)

_MENTION = re.compile(r"T\S*\t(\S+) (\d+ \d+(?:;\d+ \d+)*) *(?:\t(.*))?")
_OTHER_ANNOTATION = re.compile(r"[REAMN#*]\S*\s")


def read_brat(source: str) -> Iterator[Record]:
    folder = Path(source)
    for path in _files(folder, "*.ann"):
        if not path.with_suffix(".txt").is_file():
            raise InputError(f"{path}: its text, {path.with_suffix('.txt').name}, is missing.")
    paths = _files(folder, "*.txt")
    if not paths:
        raise InputError(f"{source}: a folder is read as brat, but this one has no .txt files.")
    in_pieces = 0
    for path in paths:
        with open_lines(str(path)) as lines:
            text = "".join(lines)
        spans = None
        if path.with_suffix(".ann").is_file():
            mentions = list(_mentions(str(path.with_suffix(".ann")), text))
            in_pieces += sum(len(pieces) > 1 for pieces in mentions)
            spans = [span_values(_covering(pieces), text) for pieces in mentions]
        name = path.relative_to(folder).with_suffix("").as_posix()
        yield Record({"id": name, "text": text, "spans": spans}, f"{path}:1")
    if in_pieces:
        log.warning(
            "%s: read %d discontinuous span(s) as running from first piece to last.",
            source,
            in_pieces,
        )


def _files(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(folder.rglob(pattern))
    return [p for p in paths if not any(n.startswith(".") for n in p.relative_to(folder).parts)]


def _covering(pieces: list[Span]) -> Span:
    return Span(min(p.start for p in pieces), max(p.end for p in pieces), pieces[0].type)


def _mentions(source: str, text: str) -> Iterator[list[Span]]:
    with open_lines(source) as lines:
        for line in lines:
            if mention := _MENTION.fullmatch(line.rstrip("\r\n")):
                yield _pieces(text, mention, lines.where)
            elif not line.isspace() and not _OTHER_ANNOTATION.match(line):
                raise InputError(f"{lines.where}: expected `T1<tab>TYPE START END<tab>text`.")


def _pieces(text: str, mention: re.Match[str], where: str) -> list[Span]:
    kind, offsets, quoted = mention.groups()
    edges = [piece.split() for piece in offsets.split(";")]
    pieces = [checked_span(text, start, end, kind, None, where) for start, end in edges]
    if quoted:
        found = " ".join(text[piece.start : piece.end] for piece in pieces)
        check_quote(found, quoted, f"{where}: the span {offsets}")
    return pieces
