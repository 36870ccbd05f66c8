"""Tells a file's format: from `--input-format`, or else its name, or else its first lines."""

import re
from pathlib import Path

from promptopt.data.data_file import DataFile
from promptopt.data.notes import note
from promptopt.data.readers.class_folders import files_in
from promptopt.data.readers.conll import SAMPLE_LINES, looks_like_conll
from promptopt.data.readers.grid import names_a_column
from promptopt.data.readers.lines import first_lines
from promptopt.data.readers.plain_text import FASTTEXT_LABEL
from promptopt.data.readers.pubtator import PASSAGE
from promptopt.data.readers.registry import READERS, format_of_name
from promptopt.data.text import words
from promptopt.errors import InputError, suggestion
from promptopt.util.files import COMPRESSIONS

_JSON_START = re.compile(r'[\[{][\[{\s]*"[^"]*"\s*[:,]')
_JSON_ARRAY = re.compile(r"\s*\[\s*\{")
_NOT_TEXT = ("xls", "ods", "doc", "docx", "pdf", "zip", "tar", "tgz", "spacy", "pkl", "arrow")


def uncompressed(path: Path) -> Path:
    """`train.csv.gz` without its last ending."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def input_format(file: DataFile, *, labelled: bool = False) -> str:
    if not file:  # An unset shell variable must not stand for the whole current folder.
        raise InputError("The input's name is empty. Name a file.")
    if (given := file.input_format) is not None:
        if given not in READERS:
            raise InputError(
                f"Cannot read the format {given!r}{suggestion(given, READERS)}. "
                f"The formats are {', '.join(READERS)}."
            )
        return given
    if file.startswith("hf:"):
        return "hf"
    if (path := Path(file)).is_dir():
        return _format_of_folder(path, labelled)
    named = format_of_name(uncompressed(path))
    if named in ("parquet", "xlsx") and path != uncompressed(path):
        raise InputError(f"{file}: only text formats are read compressed. Unpack this file.")
    if named in _NOT_TEXT:
        raise InputError(f"{file}: cannot read .{named} files. Unpack it, or save it as CSV.")
    if named == "jsonl" and _JSON_ARRAY.match("".join(first_lines(file, 2))):
        return "json"
    if named in READERS and named != "tsv":
        return named
    lines = first_lines(file, SAMPLE_LINES)
    if "".join(lines[:1]).startswith("#FORMAT=WebAnno"):
        raise InputError(f"{file}: cannot read WebAnno TSV. Export the project as CoNLL 2002.")
    if looks_like_conll(lines):
        return "conll"
    return named if named == "tsv" else _format_of_text(file, named, lines)


def _format_of_folder(folder: Path, labelled: bool) -> str:
    files = files_in(folder) if labelled else []
    subfolders = {path.relative_to(folder).parts[0] for path in files if path.parent != folder}
    has_spans = any(path.suffix == ".ann" for path in files)
    return "folders" if len(subfolders) > 1 and not has_spans else "brat"


def _format_of_text(file: DataFile, ending: str, lines: list[str]) -> str:
    """For an ending that names no format, such as .txt or .dev."""
    filled = [line.strip() for line in lines if not line.isspace()]
    first = filled[0] if filled else ""
    if PASSAGE.match(first):
        return "pubtator"
    if first.startswith(FASTTEXT_LABEL):
        return "fasttext"
    if _JSON_START.match("".join(filled[:5])):
        return "json"
    if _is_header(first.split("\t")) or 2 * sum("\t" in line for line in filled) > len(filled):
        return "tsv"
    if _is_header(re.split("[,;|]", first)):
        return "csv"
    # Short lines in blocks may be untagged CoNLL tokens, and then a line is not a text.
    in_blocks = any(map(str.isspace, lines[:-1])) and not any(" " in line for line in filled)
    if ending in ("txt", "") and not in_blocks:
        note(f"{file}: read as one text a line.")
        return "lines"
    raise InputError(
        f"{file}: cannot tell the format. Name it with {file.option('input-format', 'F')}, where F "
        f"is conll (one token a line), lines (one text a line), or another of {', '.join(READERS)}."
    )


def _is_header(cells: list[str]) -> bool:
    return names_a_column(cells) and all(len(words(cell)) <= 3 for cell in cells)
