"""The formats that can be read. A format's name is its file ending and its `--input-format`."""

from collections.abc import Callable, Iterator
from pathlib import Path

from promptopt.data.data_file import DataFile
from promptopt.data.readers import Record
from promptopt.data.readers.brat import read_brat
from promptopt.data.readers.class_folders import read_class_folders
from promptopt.data.readers.conll import read_conll
from promptopt.data.readers.delimited import read_csv, read_tsv
from promptopt.data.readers.hf import read_hf
from promptopt.data.readers.json_array import read_json
from promptopt.data.readers.jsonl import read_jsonl
from promptopt.data.readers.parquet import read_parquet
from promptopt.data.readers.plain_text import read_fasttext, read_lines
from promptopt.data.readers.pubtator import read_pubtator
from promptopt.data.readers.xlsx import read_xlsx

READERS: dict[str, Callable[[DataFile], Iterator[Record]]] = {
    "csv": read_csv,
    "tsv": read_tsv,
    "jsonl": read_jsonl,
    "json": read_json,
    "parquet": read_parquet,
    "xlsx": read_xlsx,
    "conll": read_conll,
    "pubtator": read_pubtator,
    "lines": read_lines,
    "fasttext": read_fasttext,
    "brat": read_brat,
    "folders": read_class_folders,
    "hf": read_hf,
}
_OTHER_ENDINGS = {"tab": "tsv", "ndjson": "jsonl", "pq": "parquet", "bio": "conll", "iob": "conll"}


def format_of_name(path: Path) -> str:
    ending = path.suffix.lower().removeprefix(".")
    return _OTHER_ENDINGS.get(ending, ending)
