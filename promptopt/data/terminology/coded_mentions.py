"""Reads files of mentions and their codes, as one row for each mention.

A table has a mention in each record. A document lists its own, and is first made into such records.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from promptopt.data.cells import as_list, as_text, canonical_label, is_empty, is_list, shown
from promptopt.data.column_names import candidates, cell, find_column
from promptopt.data.columns import Columns, FileSample
from promptopt.data.layouts.registry import SAMPLE_RECORDS, read_texts
from promptopt.data.limits import MAX_MENTION_CHARACTERS, MAX_REPEATED_CHARACTERS
from promptopt.data.offsets import checked_span
from promptopt.data.records import Record
from promptopt.data.rows import Codes, Row
from promptopt.data.terminology.mentions import Document, Mention
from promptopt.errors import InputError

log = logging.getLogger(__name__)

MENTION_ID = "mention_id"
NO_TERM = frozenset({"nil", "-1", "concept_less", "cui-less", "no term"})
"""What corpora write for a mention that fits no term."""

_LISTS = ("mentions", "predicted_spans", "spans", "entities", "annotations")
_JOINED = re.compile(r"\||(?<=\w)\s*\+\s*(?=\w)")
_PLACE = ("text", "mention", "offsets", "start", "end")

_document = lru_cache(maxsize=1)(Document)


def infer_link_columns(source: str | Path, given: Columns, *, labelled: bool = True) -> Columns:
    head = FileSample(source, mention_records(source, given, labelled))
    if not head.records:
        raise InputError(f"{source}: the file has no mentions.")
    for role, name in given.model_dump(exclude_none=True).items():
        if role not in ("mention", "code", "text", "id", "group"):
            raise InputError(f"--{role}-column has no use in a link task.")
        if find_column(head.names, name) is None:
            raise head.error(f"no column {name!r}", role)
    columns = _columns(head, given, need_gold=labelled)
    if MENTION_ID in head.names:
        documents = [name for name in head.names if name != MENTION_ID]
        group = find_column(documents, "doc_id") or next(iter(candidates(documents, "id")), None)
        return columns.model_copy(update={"id": MENTION_ID, "group": columns.group or group})
    return columns


def has_codes(source: str | Path) -> bool:
    return bool(FileSample(source, mention_records(source, Columns(), True)).free("code", {}))


def renumbered(mention_id: str, first: int) -> str:
    """`DOCUMENT-NUMBER` when a document's mentions count from `first`. Empty for another form."""
    document, dash, number = mention_id.rpartition("-")
    return f"{document}-{int(number) + first}" if dash and number.isdecimal() else ""


def mention_rows(source: str | Path, columns: Columns, gold: str) -> Iterator[Row]:
    """`gold` is as for `read_rows`."""
    records = mention_records(source, columns, gold != "ignored")
    head = FileSample(source, records)
    if not head.records:
        if gold == "required":
            raise InputError(f"{source}: the file has no mentions.")
        return
    own = _columns(head, columns, need_gold=gold == "required")
    required, first_bare = gold == "required", ""
    for record in chain(head.records, records):
        text, codes = _row_text(record, own), None
        if gold != "ignored":
            codes = parse_codes(cell(record.values, own.code or "code"), record.where)
            if gold in ("present", "absent") and (codes is None) != (gold == "absent"):
                continue
            first_bare = first_bare or (record.where if codes is None else "")
            if (required := required or codes is not None) and first_bare:
                raise InputError(
                    f"{first_bare}: the mention has no code. Code it, write NIL if no term fits, "
                    "or remove it."
                )
            if codes is not None and not text:
                raise InputError(f"{record.where}: the mention is empty. Fill it in, or remove it.")
        yield Row(text, codes, record.values, where=record.where)


def parse_codes(value: object, where: str) -> Codes | None:
    """One id, ids joined by `|` or `+`, a list of ids or of terms, or `{id: name}`."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        [value] = as_list(f"[{value}]", where)
    if is_empty(value) or value == {}:
        return None
    if isinstance(value, Mapping):
        # Parquet gives every row the keys of all the rows.
        items = [key for key, name in value.items() if name is not None] or list(value)
    elif is_list(value):
        items = [i.get("id") if isinstance(i, Mapping) else i for i in as_list(value, where)]
    else:
        items = [part for part in _JOINED.split(as_text(value)) if part.strip()] or [None]
    if any(is_empty(item) or isinstance(item, list | tuple | dict | bool) for item in items):
        raise InputError(f"{where}: {shown(value)} is not a code or a list of codes.")
    # As written, since only the dictionary can tell whether 401.0 is 401.
    codes = dict.fromkeys(as_text(item).strip() for item in items)
    return tuple(code for code in codes if canonical_label(code).lower() not in NO_TERM)


def mention_records(source: str | Path, columns: Columns, labelled: bool) -> Iterator[Record]:
    records = read_texts(source, labelled=labelled, gold=columns.gold)
    first = list(islice(records, SAMPLE_RECORDS))
    names = list(dict.fromkeys(name for record in first for name in record.values))
    listing = _mentions_column(names, first, columns)
    if listing is None:
        return chain(first, records)
    text = find_column(names, columns.text or "") or next(iter(candidates(names, "text")), "text")
    ids = [find_column(names, "doc_id"), *candidates(names, "id")]
    return _flattened(chain(first, records), listing, text, next(filter(None, ids), None))


def _mentions_column(names: list[str], records: list[Record], columns: Columns) -> str | None:
    """The column in which each document lists its mentions."""
    own = find_column(names, columns.mention or "mention")
    if find_column(names, "mention") or own not in (None, *candidates(names, "text"), *_LISTS):
        return None
    for name in filter(None, (find_column(names, name) for name in _LISTS)):
        if any(is_list(record.values.get(name)) for record in records):
            return name
    return None


def _flattened(
    documents: Iterable[Record], listing: str, text: str, id_column: str | None
) -> Iterator[Record]:
    for number, (values, where) in enumerate(documents, start=1):
        if is_empty(listed := values.get(listing)):
            log.warning("%s: %r is empty, so this document gives no mention.", where, listing)
            continue
        items, whole = as_list(listed, where), as_text(values.get(text))
        if len(items) * len(whole) > MAX_REPEATED_CHARACTERS:
            raise InputError(
                f"{where}: its {len(items):,} mentions would repeat its text over the limit of "
                f"{MAX_REPEATED_CHARACTERS:,} characters. Split the document into parts."
            )
        shared = {name: value for name, value in values.items() if name != listing}
        shared = shared if id_column else {"doc_id": number, **shared}
        document = as_text(shared.get(id_column or "doc_id"))
        for index, item in enumerate(items):
            place = f"{where}, mention {index + 1}"
            own = {MENTION_ID: f"{document}-{index}", **_listed_mention(item, whole, place)}
            own = {f"mention_{key}" if key in shared else key: v for key, v in own.items()}
            yield Record(shared | own, place)


def _listed_mention(item: object, text: str, where: str) -> dict[str, Any]:
    if isinstance(item, str):
        item = {"text": item}
    if not isinstance(item, Mapping):
        raise InputError(f"{where}: {shown(item)} must be an object with `text` and `offsets`.")
    quoted = item.get("text", item.get("mention"))
    edges = [item["start"], item.get("end")] if "start" in item else item.get("offsets") or []
    edges = [e for part in as_list(edges, where) for e in (part if type(part) is list else [part])]
    if len(edges) % 2 or (quoted is None and not edges):
        raise InputError(f"{where}: {shown(item)} needs its text, or offsets in pairs.")
    checked = as_text(quoted) if quoted is not None and len(edges) == 2 else None
    pairs = zip(edges[::2], edges[1::2], strict=True)
    spans = sorted(checked_span(text, *pair, "mention", checked, where) for pair in pairs)
    if quoted is None or checked is not None:
        quoted = " ".join(text[span.start : span.end] for span in spans)
    return {
        "mention": quoted,
        "mention_start": spans[0].start if spans else None,
        "mention_end": max(span.end for span in spans) if spans else None,
        **{key: value for key, value in item.items() if key not in _PLACE},
    }


def _columns(head: FileSample, task: Columns, *, need_gold: bool) -> Columns:
    """The task's own columns where the file has them, or else inferred."""
    named = task.model_dump(exclude_none=True).items()
    found = {role: column for role, name in named if (column := find_column(head.names, name))}
    if MENTION_ID in head.names and "mention" in head.names:
        found["mention"] = "mention"
    if found.get("text") == found.get("mention"):
        found.pop("text", None)
    for role in ("mention", "text"):
        if role not in found:
            found |= head.one(role, head.free(role, found))
    if "mention" not in found:
        if "text" not in found:
            raise head.error("found no column of mentions", "mention")
        found["mention"] = found.pop("text")
        log.info("%s: read the whole of each %r as one mention.", head.source, found["mention"])
    if "code" not in found:
        codes = head.free("code", found) or head.free("label", found)
        found |= head.one("code", codes if need_gold else codes[:1])
    if need_gold and "code" not in found:
        raise head.error("found no column of codes", "code")
    return Columns(**head.only("id", found) | found)


def _row_text(record: Record, columns: Columns) -> str:
    values, where = record
    if isinstance(phrase := cell(values, columns.mention or ""), list | dict | bytes):
        raise InputError(f"{where}: the mention is {shown(phrase)}, which is not a string.")
    if len(phrase := as_text(phrase)) > MAX_MENTION_CHARACTERS:
        raise InputError(
            f"{where}: the mention has over {MAX_MENTION_CHARACTERS:,} characters. A link task "
            "codes short phrases: extract them first, or name their column with --mention-column."
        )
    text = as_text(cell(values, columns.text)) if columns.text else ""
    if not (text.strip() and phrase.strip()):
        return Mention("", phrase, "").text
    for prefix in ("mention_", ""):
        start, end = cell(values, f"{prefix}start"), cell(values, f"{prefix}end")
        if canonical_label(start).isdecimal() and canonical_label(end).isdecimal():
            # A listed mention was checked already, and may have gaps.
            span = checked_span(text, start, end, "mention", None if prefix else phrase, where)
            return _document(text).mention(span.start, span.end, phrase)
    if (at := _first_occurrence(text, phrase)) is not None:
        return _document(text).mention(at, at + len(phrase), phrase)
    return _document(f"\n{text}").mention(0, 0, phrase)


def _first_occurrence(text: str, phrase: str) -> int | None:
    """Where it first stands as whole words, if anywhere: "pain" is not in "painkiller"."""
    escaped = re.escape(phrase)
    for pattern in (rf"(?<!\w){escaped}(?!\w)", escaped):
        if found := re.search(pattern, text, re.IGNORECASE):
            return found.start()
    return None
