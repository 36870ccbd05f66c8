"""A dictionary: JSON `{id: term}`, a table with a row for each name, or a MedDRA folder."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from promptopt.data.cells import as_list, as_text, canonical_label, is_empty, is_list, shown
from promptopt.data.columns import Head
from promptopt.data.dictionary import Dictionary, Term
from promptopt.data.limits import MAX_DICTIONARY_BYTES, MAX_MENTION_CHARACTERS
from promptopt.data.names import find_column, listed
from promptopt.data.readers.meddra import read_meddra
from promptopt.data.records import input_format, read_records
from promptopt.errors import InputError
from promptopt.files import read_text

_IDS = ("id", "code", "concept_id", "term_id", "cui", "llt_code")
_NAMES = ("term", "name", "synonym", "label", "text", "llt_name")

Entry = tuple[object, object, object, str]
"""An id, one of its names, its other ids, and where these stand."""


def read_dictionary(path: Path) -> Dictionary:
    if path.is_file() and path.stat().st_size > MAX_DICTIONARY_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_DICTIONARY_BYTES:,} bytes.")
    if path.suffix.lower() == ".asc":
        raise InputError(f"{path}: name the folder that holds MedDRA's files.")
    dictionary = read_meddra(path) if path.is_dir() else _gathered(_entries(path))
    if not dictionary.current:
        raise InputError(f"{path}: the dictionary has no current term.")
    return dictionary


def _entries(path: Path) -> Iterator[Entry]:
    is_object = input_format(path) == "json" and (text := read_text(path)).lstrip()[:1] == "{"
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
            yield code, name, None, f"{path}, id {shown(code)}"


def _table(path: Path) -> Iterator[Entry]:
    records = read_records(path)
    head = Head(path, records)
    code, name = (
        next(filter(None, (find_column(head.names, usual) for usual in names)), None)
        for names in (_IDS, _NAMES)
    )
    if head.records and not (code and name):
        raise InputError(
            f"{path}: a dictionary needs the columns id and term. "
            f"The columns are {listed(head.names)}."
        )
    others = find_column(head.names, "alt_ids") or "alt_ids"
    for values, where in chain(head.records, records):
        yield values.get(code or ""), values.get(name or ""), values.get(others), where


def _gathered(entries: Iterator[Entry]) -> Dictionary:
    found: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for code, name, others, where in entries:
        if is_empty(code) or is_empty(name):
            raise InputError(f"{where}: the id or the term is empty. Fill it in, or remove it.")
        if not (isinstance(code, str | int | float) and isinstance(name, str | int | float)):
            raise InputError(f"{where}: an id and a term must each be text, not {shown(name)}.")
        if len(name := " ".join(as_text(name).split())) > MAX_MENTION_CHARACTERS:
            raise InputError(f"{where}: the term has over {MAX_MENTION_CHARACTERS:,} characters.")
        names, alt_ids = found.setdefault(canonical_label(code), ({}, {}))
        names[name] = None
        if not is_empty(others):
            codes = as_list(others, where) if is_list(others) else as_text(others).split("|")
            alt_ids.update(dict.fromkeys(filter(None, map(canonical_label, codes))))
    # Sorted, so that an export in another order is the same dictionary.
    return Dictionary([Term(c, [*found[c][0]], sorted(found[c][1])) for c in sorted(found)])
