"""CoNLL: a token a line with its tag last, and a blank line after each sentence."""

import re
from collections.abc import Iterator

from promptopt.data.readers import Record
from promptopt.data.readers.lines import Lines, open_lines
from promptopt.data.tags import check_tag, is_tag
from promptopt.errors import InputError

DOCUMENT_START = "-DOCSTART-"


def fields_of(line: str) -> list[str]:
    line = line.rstrip(" \t\r\n")
    return [field.strip(" ") for field in line.split("\t")] if "\t" in line else _words(line)


_words = re.compile(r"[^ ]+").findall  # A no-break space may be part of a token.


def read_conll(source: str) -> Iterator[Record]:
    with open_lines(source) as lines:
        for start, sentence in _sentences(lines):
            values = {"tokens": [fields[0] for fields in sentence]}
            if len(sentence[0]) > 1:
                values["ner_tags"] = [fields[-1] for fields in sentence]
            yield Record(values, f"{source}:{start}")


def _sentences(lines: Lines) -> Iterator[tuple[int, list[list[str]]]]:
    sentence: list[list[str]] = []
    start = width = 0
    for line in lines:
        fields = fields_of(line)
        if line.isspace() or fields[0] == DOCUMENT_START:
            if sentence:
                yield start, sentence
            sentence = []
            lines.end_row()
        elif sentence or not _is_comment(line, fields):
            width = width or len(fields)
            _check(fields, width, lines.where)
            start = start if sentence else lines.number
            sentence.append(fields)
    if sentence:
        yield start, sentence


def _is_comment(line: str, fields: list[str]) -> bool:
    """`# id = 4` is a comment, but `# O` is the token # with its tag."""
    return line.startswith("# ") and len(fields) > 1 and not is_tag(fields[-1])


def _check(fields: list[str], width: int, where: str) -> None:
    if len(fields) != width:
        raise InputError(
            f"{where}: the line has {len(fields)} fields but the first token's line has {width}. "
            "Give each line a token first and its tag last."
        )
    if not fields[0]:
        raise InputError(f"{where}: the line has a tag but no token.")
    if width > 1:
        check_tag(fields[-1], where)
