"""Scores a prediction file from any tool against a gold file."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from promptopt.data.cells import as_list, as_text, canonical_label, is_list
from promptopt.data.column_names import candidates, listed
from promptopt.data.columns import Columns, column_value, find_column, infer_columns
from promptopt.data.compound_gold import PREDICTED, compound_cells, infer_gold_columns
from promptopt.data.gold_check import warn_of_doubtful_gold
from promptopt.data.layouts.registry import read_texts
from promptopt.data.offsets import repaired_offsets
from promptopt.data.read import predicted_cell, read_rows, unify_labels
from promptopt.data.records import Record
from promptopt.data.rows import Row
from promptopt.data.tags import is_tag
from promptopt.data.terminology.coded_mentions import (
    MENTION_ID,
    has_codes,
    infer_link_columns,
    renumbered,
)
from promptopt.data.terminology.coded_posts import EVENTS, coded_posts
from promptopt.data.terminology.read import read_dictionary
from promptopt.data.text import fold, words
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction
from promptopt.kinds.infer import kind_for_scoring, link_for_scoring
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer, is_excluded, note_unmatched

log = logging.getLogger(__name__)

_PREDICTED = re.compile(r"predict|(?<![a-z])preds?(?![a-z])")
_TERMS = "predicted_terms"
_ABOUT = re.compile(r"^previous|status|error|confidence|stage|prob|score")


def score_file(
    gold: str | Path,
    predictions: str | Path,
    *,
    columns: Columns,
    labels: Sequence[str],
    positive: str | None,
    objective: str | None,
    exclude: Mapping[str, Sequence[str]],
    terms: str | None = None,
    level: str | None = None,
    span_types: Sequence[str] = (),
    label_columns: Sequence[str] = (),
) -> Evaluation:
    named = columns.gold or next(iter(label_columns), None)
    records = list(read_texts(predictions, labelled=True, gold=named, tokens=columns.tokens))
    names = list(dict.fromkeys(name for record in records for name in record.values))
    labels, positive = [*map(canonical_label, labels)], positive and canonical_label(positive)
    events = find_column(names, EVENTS)
    coded = terms or level or columns.mention or columns.code or find_column(names, _TERMS)
    if events:
        columns = infer_columns(gold, columns.model_copy(update={"mention": None}), labelled=False)
        rows = list(coded_posts(gold, columns, tuple(span_types)))
    elif span_types:
        raise InputError(f"--span-types has no use here, since {predictions} holds no events.")
    elif coded or (_may_hold_codes(names) and has_codes(gold)):
        columns = infer_link_columns(gold, columns).model_copy(update={"group": None})
        rows = list(read_rows(gold, columns))
    else:
        # The predictions can show what the gold holds, where a small gold file would not.
        roles: tuple[str, ...] = ("fields",) if find_column(names, "predicted_record") else ()
        roles = ("labels",) if _holds_lists(records, "predicted_labels") else roles
        columns = infer_gold_columns(gold, columns, label_columns, roles=roles, labels=labels)
        rows = unify_labels(read_rows(gold, columns), labels)
    warn_of_doubtful_gold(rows)
    if len(rows) != len(records):
        raise InputError(f"{predictions} has {len(records):,} rows, and the gold {len(rows):,}.")
    if columns.is_compound:
        records, column = compound_cells(str(predictions), records, columns), PREDICTED
    else:
        column = events or _prediction_column(names, columns, predictions)
    note_unmatched(rows, exclude)
    # Each prediction is read against its gold row's text, and blamed on its own line.
    pairs = [
        (record, replace(row, where=record.where))
        for row, record in zip(rows, _in_order(rows, records, names, columns), strict=True)
        if not is_excluded(row, exclude)
    ]
    if not pairs:
        raise InputError("Every row is excluded, so there is nothing to score.")
    failed, scored = [_failed(record) for record, _ in pairs], [row for _, row in pairs]
    cells = [None if _failed(own) else predicted_cell(own, column, row) for own, row in pairs]
    if not events and (columns.spans or columns.tags):
        cells = repaired_offsets(str(predictions), scored, cells)
    answers = [(cells[at], row) for at, row in enumerate(scored) if not failed[at]]
    if events or columns.code:
        link = link_for_scoring(read_dictionary(terms) if terms else None, level, rows)
        kind: Kind = link.events() if events else link
    else:
        kind = kind_for_scoring(rows, answers, labels, positive)
    scorer = Scorer(kind, [kind.fit(row) for row in scored], objective)
    values = [
        Prediction(None, "failed") if failed[at] else Prediction(kind.read_output(cells[at], row))
        for at, row in enumerate(scored)
    ]
    return Evaluation(scorer, values)


def _holds_lists(records: Sequence[Record], name: str) -> bool:
    """Other tools also give this name to a column of single classes, or of tags."""
    cells = (record.values.get(name) for record in records)
    lists = [as_list(cell, "") for cell in cells if is_list(cell)]
    return bool(lists) and not any(is_tag(item) for own in lists for item in own[:1])


def _may_hold_codes(names: list[str]) -> bool:
    """A gold file with codes may also be scored on its spans or classes."""
    of_mentions = candidates(names, "mention") and not find_column(names, "predicted_label")
    return bool(of_mentions or find_column(names, "preds"))


def _prediction_column(names: list[str], gold: Columns, source: str | Path) -> str:
    """One named as a prediction, or else as the gold is."""
    named = [n for n in names if _PREDICTED.search(fold(n)) and not _ABOUT.search(fold(n))]
    own = ["predicted_label"] if gold.label else ["predicted_spans", "predicted_ner_tags"]
    own = [_TERMS] if gold.code else own
    if column := next(filter(None, (find_column(names, name) for name in own)), None):
        return column
    if len(named) == 1:
        return named[0]
    roles = ["label"] if gold.label else ["code"] if gold.code else ["tags", "spans"]
    alike = [find_column(names, gold.gold or ""), *(n for r in roles for n in candidates(names, r))]
    if named or not (column := next(filter(None, alike), None)):
        raise InputError(
            f"{source}: cannot tell which column holds the predictions. Name it {own[0]}. "
            f"The columns are {listed(names)}."
        )
    log.info("%s: read the column %r as the predictions.", source, column)
    return column


def _failed(record: Record) -> bool:
    return fold(_cell(record, "prediction_status") or "") == "failed"


def _cell(record: Record, name: str) -> str | None:
    found = name if name in record.values else find_column(record.values, name)
    return None if found is None else as_text(record.values[found]).strip()


def _in_order(
    rows: list[Row], records: list[Record], names: list[str], gold: Columns
) -> list[Record]:
    """Rows pair by position. Ids only reorder them when both files hold the same unique ids."""
    if gold.id and (name := _twin(names, gold.id, "id")):
        given = [canonical_label(_cell(record, name)) for record in records]
        wanted = [canonical_label(column_value(row, gold.id)) for row in rows]
        if gold.id == MENTION_ID and set(given) == {renumbered(key, 1) for key in wanted}:
            wanted = [renumbered(key, 1) for key in wanted]
        if strangers := set(given) - set(wanted):
            record = next(r for r, key in zip(records, given, strict=True) if key in strangers)
            raise InputError(f"{record.where}: no gold row has the id {_cell(record, name)!r}.")
        if len(set(given)) == len(given):
            by_id = dict(zip(given, records, strict=True))
            records, given = [by_id[key] for key in wanted], wanted
        _require_same(name, zip(given, wanted, strict=True), rows, records)
    for role in ("text", "tokens", "mention"):
        if (own := getattr(gold, role)) and (name := _twin(names, own, role)):
            # Two formats may spell one list of tokens differently, so only words are compared.
            said = (words(_cell(record, name) or "") for record in records)
            meant = (words(column_value(row, own)) for row in rows)
            _require_same(name, zip(said, meant, strict=True), rows, records)
    return records


def _twin(names: list[str], gold_name: str, role: str) -> str | None:
    """The prediction file's column for a role: named as the gold's, or else its only usual one."""
    usual = candidates(names, role)
    return find_column(names, gold_name) or (usual[0] if len(usual) == 1 else None)


def _require_same(
    name: str, pairs: Iterable[tuple[object, object]], rows: list[Row], records: list[Record]
) -> None:
    for (given, wanted), row, record in zip(pairs, rows, records, strict=True):
        if given != wanted:
            raise InputError(
                f"{record.where}: its {name} differs from that of {row.where}. Predictions "
                "must be in the gold's order, unless both files have the same unique ids."
            )
