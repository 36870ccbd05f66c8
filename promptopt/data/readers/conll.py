"""Reads CoNLL: one token a line, and a blank line after each sentence.

Corpora differ in what else a line holds, so the first lines decide which field is the token and
which is the tag.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise

from promptopt.data.data_file import DataFile
from promptopt.data.notes import note, note_left_out
from promptopt.data.readers import Record
from promptopt.data.readers.grid import names_a_column
from promptopt.data.readers.lines import first_lines, open_lines
from promptopt.data.tags import TagSpelling, bare_type_spelling, check_tag, is_tag, tag_spelling
from promptopt.errors import InputError

DOCUMENT_START = "-DOCSTART-"
SAMPLE_LINES = 2000

_DIGIT = re.compile(r"\d")
_SPACED_FIELDS = re.compile(r"[^ ]+")  # Not `str.split`: a no-break space may be in a token.


@dataclass(frozen=True)
class _Fields:
    """How many fields a token's line has, and which of them hold what."""

    width: int
    token: int
    tags: Mapping[int, TagSpelling]
    """Those that hold tags. The first is the gold, unless the user names another."""
    numbering: str = ""
    """What the first field counts, in a file with no blank lines: "tokens" or "sentences"."""

    def starts_sentence(self, fields: list[str], first: list[str]) -> bool:
        """`first` is the first line of the sentence so far."""
        return self.numbering == ("tokens" if fields[0] == first[0] else "sentences")


def read_conll(source: DataFile) -> Iterator[Record]:
    layout = _find_fields(first_lines(source, SAMPLE_LINES))
    names = {at: f"field_{at + 1}" if n else "ner_tags" for n, at in enumerate(layout.tags)}
    blank = 0
    for where, sentence in _sentences(source, layout):
        kept = [fields for fields in sentence if fields[layout.token]]
        blank += len(sentence) - len(kept)
        values = {"tokens": [fields[layout.token] for fields in kept]}
        values |= {name: [fields[at] for fields in kept] for at, name in names.items()}
        if kept:
            yield Record(values, where)
    note_left_out(source, Counter({"tokens that are only a space": blank}))
    if layout.width > 1 + bool(layout.tags):
        tag = f" and field {next(iter(layout.tags)) + 1} as its tag" if layout.tags else ""
        note(
            f"{source}: of {layout.width} fields, read field {layout.token + 1} as the token{tag}."
        )


def looks_like_conll(lines: Sequence[str]) -> bool:
    """A file with a header and tabs is left to the table reader, which keeps its column names."""
    rows = [_split(line) for line in lines if not line.isspace() and line[0] != "#"]
    if not rows or rows[0][0] == DOCUMENT_START:
        return bool(rows)
    if _is_header(rows[0]) and any("\t" in line for line in lines):
        return False
    layout = _find_fields(lines)
    tokens = sum(len(row) == layout.width and " " not in row[layout.token] for row in rows)
    return 2 * tokens > len(rows) and bool(layout.tags or _is_numbered(_blocks(lines)))


def _is_numbered(blocks: list[list[list[str]]]) -> bool:
    """Token numbers count up in each sentence and then start again, unlike the ids of a table."""
    numbers = [[fields[0] for fields in block] for block in blocks if block]
    counts = (own == [str(n) for n in range(1, len(own) + 1)] for own in numbers)
    return len(numbers) > 1 and all(counts)


def _split(line: str) -> list[str]:
    line = line.rstrip(" \t\r\n")
    if "\t" in line:
        return [field.strip(" ") for field in line.split("\t")]
    fields = _SPACED_FIELDS.findall(line)
    is_blank_token = line.startswith(" ") and len(fields) == 1 and is_tag(fields[0])
    return ["", *fields] if is_blank_token else fields


def _is_header(fields: Sequence[str]) -> bool:
    return sum(names_a_column([field]) for field in fields) > 1 and not any(map(is_tag, fields))


def _blocks(lines: Sequence[str]) -> list[list[list[str]]]:
    """The fields of each line of each sentence, less the lines that may be comments."""
    return [
        [_split(line) for line in block if not line.startswith(("#", DOCUMENT_START))]
        for is_blank, block in groupby(lines, str.isspace)
        if not is_blank
    ]


def _find_fields(lines: Sequence[str]) -> _Fields:
    blocks = _blocks(lines)
    widths = Counter(len(fields) for block in blocks for fields in block)
    [(width, _)] = widths.most_common(1) or [(2, 0)]
    sentences = [[row for row in block if len(row) == width] for block in blocks]
    columns = [[row[at] for rows in sentences for row in rows] for at in range(width)]
    spellings = {
        at: spelling
        for at, column in enumerate(columns)
        # An id such as S_1 looks like a tag, and may come first.
        if width > 1 and (at or "O" in column) and (spelling := tag_spelling(column))
    }
    if not widths:
        return _Fields(2, 0, {1: str})
    if not spellings and width > 1 and (bare := bare_type_spelling(columns[-1])):
        spellings = {width - 1: bare}
    if len(spellings) == width:
        del spellings[0]

    def is_text(at: int) -> bool:
        """Numbers and ids, of tokens or of documents, may come before the token."""
        varies = any(row[at] != rows[0][at] for rows in sentences for row in rows)
        return varies and not all(map(_DIGIT.search, columns[at][1:]))

    others = [at for at in range(width) if at not in spellings]
    token = next(filter(is_text, others), others[0])
    # CoNLL-2003 puts its entities last, after phrase chunks. Corpora with numbered tokens put the
    # outer entities first, and nested ones after them.
    order = sorted(spellings, key=lambda at: "B-NP" in columns[at] if token else -at)
    numbering = ""
    if len(blocks) == 1 and others[0] == 0 < token:
        repeats = sum(one == other for one, other in pairwise(columns[0]))
        numbering = "sentences" if 2 * repeats > len(columns[0]) else "tokens"
    return _Fields(width, token, {at: spellings[at] for at in order}, numbering)


def _sentences(source: DataFile, layout: _Fields) -> Iterator[tuple[str, list[list[str]]]]:
    sentence: list[list[str]] = []
    start = ""
    with open_lines(source) as lines:
        for line in lines:
            fields = _split(line)
            if line.isspace() or fields[0] == DOCUMENT_START:
                if sentence:
                    yield start, sentence
                sentence = []
                lines.end_row()
            elif sentence or not (
                _is_comment(fields, layout) or (not start and _is_header(fields))
            ):
                if sentence and layout.starts_sentence(fields, sentence[0]):
                    yield start, sentence
                    sentence = []
                    lines.end_row()
                start = start if sentence else lines.where
                sentence.append(_checked(fields, layout, lines.where))
    if sentence:
        yield start, sentence


def _is_comment(fields: list[str], layout: _Fields) -> bool:
    """`# id = 4` is a comment, but `# O` and `#tired O` are tokens with their tags."""
    if not fields[0].startswith("#"):
        return False
    if len(fields) != layout.width:
        return True
    gold = [(fields[at], spell) for at, spell in islice(layout.tags.items(), 1)]
    has_tag = all("=" not in tag and is_tag(spell(tag)) for tag, spell in gold)
    return fields[0] == "#" and (layout.token > 0 or not has_tag)


def _checked(fields: list[str], layout: _Fields, where: str) -> list[str]:
    if len(fields) != layout.width:
        raise InputError(
            f"{where}: the line has {len(fields)} fields, and most lines have {layout.width}. "
            "Give each line the same fields, with tabs between them if a token holds a space."
        )
    for at, spell in layout.tags.items():
        fields[at] = spell(fields[at])
    for at in islice(layout.tags, 1):
        check_tag(fields[at], where)
    return fields
