"""Any supported file, as a stream of records."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from promptopt.data.readers import Record
from promptopt.data.readers.brat import read_brat
from promptopt.data.readers.conll import DOCUMENT_START, fields_of, read_conll
from promptopt.data.readers.delimited import read_csv, read_tsv
from promptopt.data.readers.hf import read_hf
from promptopt.data.readers.json_array import read_json
from promptopt.data.readers.jsonl import read_jsonl
from promptopt.data.readers.lines import open_lines
from promptopt.data.readers.parquet import read_parquet
from promptopt.data.readers.pubtator import PASSAGE, read_pubtator
from promptopt.data.readers.xlsx import read_xlsx
from promptopt.data.tags import is_tag
from promptopt.errors import InputError

__all__ = ["READERS", "InMemory", "Record", "format_of_name", "input_format", "read_records"]

READERS: dict[str, Callable[[str], Iterator[Record]]] = {
    "csv": read_csv,
    "tsv": read_tsv,
    "jsonl": read_jsonl,
    "json": read_json,
    "parquet": read_parquet,
    "xlsx": read_xlsx,
    "conll": read_conll,
    "pubtator": read_pubtator,
    "brat": read_brat,
    "hf": read_hf,
}
_OTHER_ENDINGS = {"tab": "tsv", "ndjson": "jsonl", "pq": "parquet", "bio": "conll", "iob": "conll"}


class InMemory(str):
    """A source that needs no reading. As text, it is what messages call it."""

    records: Sequence[Record] = ()


def read_records(source: str | Path, format: str | None = None) -> Iterator[Record]:
    if isinstance(source, InMemory):
        yield from source.records
        return
    try:
        yield from READERS[input_format(source, format)](str(source))
    except OSError as error:
        raise _unreadable(source, error) from None


def format_of_name(path: Path) -> str:
    ending = path.suffix.lower().removeprefix(".")
    return _OTHER_ENDINGS.get(ending, ending)


def input_format(source: str | Path, format: str | None = None) -> str:
    if not str(source):  # An unset shell variable must not stand for the whole current folder.
        raise InputError("The input's name is empty. Name a file.")
    if format is not None:
        if format not in READERS:
            raise InputError(f"Cannot read the format {format!r}. Use {', '.join(READERS)}.")
        return format
    if str(source).startswith("hf:"):
        return "hf"
    path = Path(source)
    if path.is_dir():
        return "brat"
    if (named := format_of_name(path)) in READERS:
        return named
    if named in ("txt", "") and (found := _format_of_text(str(source))):
        return found
    endings = ", ".join(f".{name}" for name in READERS if name not in ("brat", "hf"))
    raise InputError(f"{source}: cannot tell the format. Use a file that ends in {endings}.")


def _format_of_text(source: str) -> str | None:
    """CoNLL and PubTator corpora are mostly handed out as .txt files."""
    try:
        with open_lines(source) as lines:
            first = next((line for line in lines if not line.isspace()), None)
    except OSError as error:
        raise _unreadable(source, error) from None
    if first is None:
        return None
    if PASSAGE.match(first):
        return "pubtator"
    fields = fields_of(first)
    return "conll" if fields[0] == DOCUMENT_START or is_tag(fields[-1]) else None


def _unreadable(source: str | Path, error: OSError) -> InputError:
    return InputError(f"{error.filename or source}: cannot be read: {error.strerror or error}.")
