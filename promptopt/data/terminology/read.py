"""Reads a dictionary: JSON `{id: term}`, a table with a row for each name, or a MedDRA folder."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from promptopt.data.cells import as_list, as_text, canonical_label, is_empty, is_list, shown
from promptopt.data.column_names import find_column, listed
from promptopt.data.columns import FileSample
from promptopt.data.data_file import DataFile
from promptopt.data.limits import MAX_DICTIONARY_BYTES, MAX_MENTION_CHARACTERS
from promptopt.data.readers.detect import input_format
from promptopt.data.records import read_records
from promptopt.data.terminology.dictionary import Dictionary, Term
from promptopt.data.terminology.meddra import read_meddra
from promptopt.errors import InputError
from promptopt.util.files import open_text

_IDS = ("id", "code", "concept_id", "term_id", "cui", "llt_code")
_NAMES = ("term", "name", "synonym", "label", "text", "llt_name")
_CURRENCY = ("llt_currency", "current")
_YES, _NO = ("y", "yes", "true", "1"), ("n", "no", "false", "0")
_DECIMAL = re.compile(r"[0-9]\.[0-9]*[1-9]")


class _TermName(NamedTuple):
    """One name of a term, as the file gives it. `others` are the term's other ids."""

    code: object
    name: object
    where: str
    others: object = None
    current: bool = True


def read_dictionary(source: str | Path) -> Dictionary:
    file, path = DataFile.of(source), Path(source)
    if path.is_file() and path.stat().st_size > MAX_DICTIONARY_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_DICTIONARY_BYTES:,} bytes.")
    if path.suffix.lower() == ".asc":
        raise InputError(f"{path}: name the folder that holds MedDRA's files.")
    dictionary = read_meddra(file) if path.is_dir() else _gathered([*_entries(file)])
    if not dictionary.current:
        raise InputError(f"{path}: the dictionary has no current term.")
    if not any(letter.isalpha() for term in dictionary.terms for letter in term.names[0]):
        raise InputError(f"{path}: no term has a letter in it. Are the ids and the terms swapped?")
    return dictionary


def _entries(path: DataFile) -> Iterator[_TermName]:
    is_object = input_format(path) == "json" and (text := _whole(path)).lstrip()[:1] == "{"
    if not is_object:
        yield from _table(path)
        return
    try:
        # Pairs, since a file may give an id once for each synonym.
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None
    for code, names in pairs:
        for name in names if isinstance(names, list) and names else [names]:
            yield _TermName(code, name, f"{path}, id {shown(code)}")


def _whole(file: DataFile) -> str:
    """The limit is checked again, since the file may be compressed."""
    with open_text(Path(file), file.encoding, file.encoding_remedy) as stream:
        if len(text := stream.read(MAX_DICTIONARY_BYTES + 1)) > MAX_DICTIONARY_BYTES:
            raise InputError(f"{file}: over the limit of {MAX_DICTIONARY_BYTES:,} bytes.")
    return text


def _table(path: DataFile) -> Iterator[_TermName]:
    records = read_records(path)
    head = FileSample(path, records)
    code, name, currency = (
        next(filter(None, (find_column(head.names, usual) for usual in names)), None)
        for names in (_IDS, _NAMES, _CURRENCY)
    )
    if head.records and not (code and name):
        raise InputError(
            f"{path}: a dictionary needs the columns id and term. "
            f"The columns are {listed(head.names)}."
        )
    others = find_column(head.names, "alt_ids") or "alt_ids"
    for values, where in chain(head.records, records):
        flag = canonical_label(values.get(currency)) if currency else "y"
        if not (current := flag.lower() in _YES) and flag.lower() not in _NO:
            raise InputError(f"{where}: {currency!r} must be Y or N, not {shown(flag)}.")
        yield _TermName(
            values.get(code or ""), values.get(name or ""), where, values.get(others), current
        )


def _gathered(entries: list[_TermName]) -> Dictionary:
    """An id of 7.0 is a spreadsheet's 7, except among ids like ICD-9's, where 401.0 is not 401."""
    decimal = any(_DECIMAL.search(as_text(entry.code)) for entry in entries)
    spelt = (lambda code: as_text(code).strip()) if decimal else canonical_label
    found: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    retired: set[str] = set()
    for code, name, where, others, current in entries:
        if is_empty(code) or is_empty(name):
            raise InputError(f"{where}: the id or the term is empty. Fill it in, or remove it.")
        if not (isinstance(code, str | int | float) and isinstance(name, str | int | float)):
            raise InputError(f"{where}: an id and a term must each be text, not {shown(name)}.")
        if len(name := " ".join(as_text(name).split())) > MAX_MENTION_CHARACTERS:
            raise InputError(f"{where}: the term has over {MAX_MENTION_CHARACTERS:,} characters.")
        names, alt_ids = found.setdefault(code := spelt(code), ({}, {}))
        if not current:
            retired.add(code)
        names[name] = None
        if not is_empty(others):
            codes = as_list(others, where) if is_list(others) else as_text(others).split("|")
            alt_ids.update(dict.fromkeys(filter(None, map(spelt, codes))))
    # Sorted, so that an export in another order is the same dictionary.
    return Dictionary(
        [Term(c, [*found[c][0]], sorted(found[c][1]), c not in retired) for c in sorted(found)]
    )
