"""Reads any supported file as rows, each with its text and its gold."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from promptopt.data.cells import as_list, as_text, is_empty, is_list, one_class, shown
from promptopt.data.column_names import cell, find_column, listed
from promptopt.data.columns import Columns, FileSample
from promptopt.data.compound_gold import with_compound_gold
from promptopt.data.inputs import join_inputs
from promptopt.data.layouts.registry import read_texts
from promptopt.data.offsets import repaired_offsets
from promptopt.data.records import Record
from promptopt.data.rows import Fields, Labels, Row, Value, spans_in
from promptopt.data.tags import is_tag, parse_spans, spans_from_tags
from promptopt.data.terminology.coded_mentions import mention_rows
from promptopt.data.text import Offsets, fold
from promptopt.errors import InputError

log = logging.getLogger(__name__)

_NO_VALUE = frozenset({"na", "n/a", "#n/a", "nan", "null", "inf", "?", "-"})
"""Exports write these for a missing label, but each could also be a class."""

type GoldReading = Literal["required", "optional", "unparsed", "ignored", "present", "absent"]


def read_rows(
    source: str | Path,
    columns: Columns,
    *,
    gold: GoldReading = "required",
) -> Iterator[Row]:
    """`columns` are the task's. A file that lacks one of them has its own inferred.

    Gold that is "unparsed" is left in its column for the caller. Where it is "ignored", rows that
    the annotator skipped or rejected are kept too, and memory stays flat. Of a partly labelled
    file, "present" gives the rows that have gold, and "absent" the others.
    """
    if columns.mention:
        yield from mention_rows(source, columns, gold)
        return
    labelled = gold != "ignored"
    records = read_texts(source, labelled=labelled, gold=columns.gold, tokens=columns.tokens)
    head = FileSample(source, records)
    if not head.records:
        if gold == "required":
            raise InputError(f"{source}: the file has no rows.")
        return
    head.take_inputs(more_text := columns.more_text or ())
    rows = _read_first_input(source, head, records, columns, gold)
    for row in map(partial(_with_inputs, more_text), rows) if more_text else rows:
        if row.gold is not None and is_empty(row.text):
            raise InputError(f"{row.where}: the text is empty. Fill it in, or remove the row.")
        yield row


def _with_inputs(names: Sequence[str], row: Row) -> Row:
    others = {name: _text(cell(row.columns, name), row.where) for name in names}
    return replace(row, text=join_inputs(row.text, others))


def _read_first_input(
    source: str | Path,
    head: FileSample,
    records: Iterator[Record],
    columns: Columns,
    gold: GoldReading,
) -> Iterator[Row]:
    parsed = gold in ("required", "optional", "present")
    if columns.is_compound:
        inputs = head.resolve(columns, want_gold=False, need_gold=False)
        rows = _rows(chain(head.records, records), inputs)
        yield from _compound(str(source), rows, columns, gold)
        return
    own = head.resolve(columns, want_gold=parsed or gold == "absent", need_gold=gold == "required")
    rows = _rows(chain(head.records, records), own)
    own = own if own.gold else columns  # The first rows may lack a column that later ones have.
    if gold in ("present", "absent"):
        rows = (r for r in rows if is_empty(cell(r.columns, own.gold or "")) == (gold == "absent"))
    if parsed:
        yield from _with_gold(str(source), list(rows), own, required=gold == "required")
    else:
        yield from rows


def _compound(source: str, rows: Iterable[Row], own: Columns, gold: GoldReading) -> Iterable[Row]:
    if gold in ("ignored", "unparsed"):
        return rows
    rows = with_compound_gold(source, list(rows), own)
    bare = [row for row in rows if row.gold is None]
    if gold == "absent" or (gold == "optional" and len(bare) == len(rows)):
        return bare
    if bare and (gold != "present" or len(bare) == len(rows)):
        raise InputError(
            f"{bare[0].where}: there is no gold in {listed(own.gold_names)}. Label the row, or "
            "remove it."
        )
    return [row for row in rows if row.gold is not None]


def _rows(records: Iterable[Record], columns: Columns) -> Iterator[Row]:
    text_name, tokens_name = columns.text, columns.tokens
    warned = False
    for record in records:
        text = "" if text_name is None else cell(record.values, text_name)
        if not isinstance(text, str):
            text = _text(text, record.where)
        offsets = None
        if tokens_name is not None and (tokens := _tokens(record, tokens_name)):
            offsets = _token_offsets(tokens, text)
            # Gold offsets point into the given text, so then it has to stay.
            if offsets is None and not (columns.spans and text):
                if text and not warned:
                    warned = True
                    log.warning(
                        "%s: the tokens are not all in the text. In such rows, offsets refer "
                        "to the tokens joined by spaces.",
                        record.where,
                    )
                text = " ".join(tokens)
                offsets = _token_offsets(tokens, text)
        yield Row(text, None, record.values, offsets, record.where)


def _text(value: object, where: str) -> str:
    if isinstance(value, list | dict | bytes):
        raise InputError(f"{where}: the text is {shown(value)}, which is not a string.")
    return as_text(value)


def _tokens(record: Record, name: str) -> list[str]:
    if is_empty(value := cell(record.values, name)):
        return []
    tokens = [_text(token, record.where) for token in as_list(value, record.where)]
    if "" in tokens:
        raise InputError(f"{record.where}: token {tokens.index('') + 1} is empty.")
    return tokens


def _token_offsets(tokens: list[str], text: str) -> Offsets | None:
    offsets = []
    end = 0
    for token in tokens:
        # Stepping over the space first keeps a token that is itself a space in its own place.
        spaced = end > 0 and text.startswith(" " + token, end)
        if (start := end + 1 if spaced else text.find(token, end)) < 0:
            return None
        end = start + len(token)
        offsets.append((start, end))
    return tuple(offsets)


def predicted_cell(record: Record, column: str, row: Row) -> object:
    """A prediction for `row`. Tags that come with tokens of their own are turned into offsets."""
    value, name = record.values.get(column), find_column(record.values, "tokens")
    if row.given_tokens is not None or not name or not is_list(value):
        return value
    if not any(map(is_tag, (tags := as_list(value, record.where))[:1])):
        return value
    if (offsets := _token_offsets(_tokens(record, name), row.text)) is None:
        raise InputError(f"{record.where}: its tokens are not those of the gold row's text.")
    return list(spans_from_tags(tags, offsets, record.where))


def _with_gold(source: str, rows: list[Row], columns: Columns, *, required: bool) -> list[Row]:
    """Either every row has gold or, unless it is required, none has."""
    name = columns.gold
    cells = [None if name is None else cell(row.columns, name) for row in rows]
    if bare := [row for row, value in zip(rows, cells, strict=True) if is_empty(value)]:
        if not required and len(bare) == len(rows):
            return rows
        if Path(source).is_dir():
            raise InputError(
                f"{bare[0].where}: the text has no gold. For spans, put its brat .ann file beside "
                "it, empty if it has none. For classes, sort the texts into a folder for each."
            )
        remedy = "Write [] if it has no spans" if columns.spans else "Label it"
        raise InputError(f"{bare[0].where}: {name!r} is empty. {remedy}, or remove the row.")
    if columns.spans:
        cells = repaired_offsets(source, rows, cells)
    pairs = zip(rows, cells, strict=True)
    return [replace(row, gold=_gold(value, row, columns)) for row, value in pairs]


def _gold(value: object, row: Row, columns: Columns) -> Value:
    if columns.tags:
        return spans_from_tags(as_list(value, row.where), row.tokens, row.where)
    if columns.spans:
        return parse_spans(value, row)
    return one_class(value, row.where)


def unify_labels(rows: Iterable[Row], known: Sequence[str] = ()) -> list[Row]:
    """Gives classes and span types that differ only in case the known or commonest spelling."""
    rows = list(rows)
    counts = Counter(label for row in rows for label in labels_of(row))
    best: dict[str, str] = {}
    for label in (*known, *sorted(counts, key=lambda label: (-counts[label], label))):
        best.setdefault(fold(label), label)
    changes = {old: new for old in counts.keys() - known if (new := best[fold(old)]) != old}
    for old, new in sorted(changes.items()):
        log.info("Read the label %r as %r (%d times).", old, new, counts[old])
    for label in sorted(counts.keys() - known - changes.keys()):
        if fold(label) in _NO_VALUE or (label.endswith(".") and fold(label[:-1]) in best):
            log.warning("Kept %r as a label of its own (%d times). Check it.", label, counts[label])
    return [_relabelled(row, changes) for row in rows] if changes else rows


def _relabelled(row: Row, changes: dict[str, str]) -> Row:
    if row.gold is None:
        return row
    if isinstance(row.gold, Labels):
        return replace(row, gold=Labels(dict.fromkeys(changes.get(x, x) for x in row.gold)))
    if isinstance(row.gold, str):
        return replace(row, gold=changes.get(row.gold, row.gold))
    spans = {span._replace(type=changes.get(span.type, span.type)) for span in spans_in(row.gold)}
    return replace(row, gold=tuple(sorted(spans)))


def labels_of(row: Row) -> list[str]:
    """The row's class or labels, or the type of each of its spans."""
    if isinstance(row.gold, Labels | Fields):
        return [*row.gold] if isinstance(row.gold, Labels) else []
    return [row.gold] if isinstance(row.gold, str) else [span.type for span in spans_in(row.gold)]
