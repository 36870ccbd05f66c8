"""Gold that is more than one class or one list of spans: several labels, or a record of fields."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptopt.data import label_sets
from promptopt.data.cells import canonical_label, decoded, is_empty, is_list, one_class, shown
from promptopt.data.column_names import candidates, cell, find_column, listed
from promptopt.data.columns import Columns, infer_columns
from promptopt.data.layouts.registry import read_texts
from promptopt.data.notes import collect_notes, note
from promptopt.data.records import Record
from promptopt.data.rows import Fields, Row, Value
from promptopt.errors import InputError, suggestion

PREDICTED = "\0predicted"
"""A name that no file's own column has."""


def infer_gold_columns(
    source: str | Path,
    given: Columns,
    named: Sequence[str] = (),
    *,
    roles: tuple[str, ...] = (),
    labels: Collection[str] = (),
    fields: Sequence[str] = (),
) -> Columns:
    """As `infer_columns`, but the gold may be compound.

    `named` are the user's label columns, `roles` those of the kind that they asked for, `labels`
    those that they listed, and `fields` those of their schema.
    """
    as_labels, as_record = "labels" in roles, "fields" in roles
    single = given.model_copy(update={"label": named[0]}) if named else given
    if given.gold or (roles and not (as_labels or as_record)):
        if len(named) > 1:
            raise InputError("Several label columns make a multilabel or a record task.")
        return infer_columns(source, single, gold_roles=roles or ("label", "spans", "tags"))
    if len(named) > 1 or as_record:
        table = _Table(source, given)
        gold = table.as_record(named, fields) if as_record else table.several(named, as_labels)
        return table.with_gold(gold)
    try:
        plain = infer_columns(source, single)
    except InputError as fault:
        with suppress(InputError):
            if not named and (gold := (table := _Table(source, given)).unnamed(as_labels)):
                return table.with_gold(gold)
        raise fault from None
    if not plain.label:
        return plain
    gold = _Table(source, plain).one(plain.label, as_labels, labels)
    return plain.model_copy(update={"label": None, **gold}) if gold else plain


class _Table:
    """A whole file by column, since one cell with two labels decides what all the others mean."""

    def __init__(self, source: str | Path, given: Columns) -> None:
        self._source, self._given = source, given
        with collect_notes():  # They are made again when the rows are read.
            records = read_texts(source, labelled=True, gold=given.gold)
            # A partly labelled file may hold a whole corpus, which says nothing about the gold.
            self._records = [
                r for r in records if not (given.label and is_empty(r.values.get(given.label)))
            ]
        self._names = list(dict.fromkeys(name for r in self._records for name in r.values))

    def with_gold(self, gold: Mapping[str, Any]) -> Columns:
        inputs = self._inputs()
        columns = inputs.model_copy(update=gold)
        if both := set(inputs.names) & set(columns.gold_names) - {inputs.group}:
            raise InputError(
                f"{self._source}: {listed(both)} cannot be both gold and an input. Name the text "
                "with --text-column."
            )
        return columns

    def one(self, name: str, as_labels: bool, labels: Collection[str]) -> dict[str, Any]:
        """The roles for one label column, or none if it holds one class a row."""
        cells = self._filled(name)
        if self._holds_objects(name) and not as_labels:
            return {"record": name}
        texts = {canonical_label(c) for c in cells if not is_list(c) and not isinstance(c, Mapping)}
        if as_labels:
            return {"labels": name, "separator": label_sets.likely_separator(texts)}
        separator = label_sets.evident_separator(texts, label_sets.SEPARATORS, labels)
        if separator or not all(map(_is_one_class, cells)):
            note(f"{self._source}: {name!r} has rows with several labels, or with none.")
            return {"labels": name, "separator": separator}
        return {}

    def several(self, named: Sequence[str], as_labels: bool) -> dict[str, Any]:
        names = self._spelt(named)
        one_hot = as_labels or all(label_sets.are_flags(self._filled(name)) for name in names)
        return {"one_hot" if one_hot else "fields": names}

    def as_record(self, named: Sequence[str], fields: Sequence[str]) -> dict[str, Any]:
        lone = self._spelt(named) or candidates(self._names, "label")
        in_columns = any(find_column(self._names, name) for name in fields)
        if len(lone) == 1 and not in_columns and self._holds_objects(lone[0]):
            return {"record": lone[0]}
        if not (names := self._spelt(fields or named) or self._others()):
            raise InputError(f"{self._source}: there is no column to make a field of.")
        return {"fields": names}

    def unnamed(self, as_labels: bool) -> dict[str, Any]:
        """Where no column has a usual name for gold, only its content can show that it is gold."""
        usual = ("label", "spans", "tags", "mention")
        if any(candidates(self._names, r) for r in usual) or find_column(self._names, "mentions"):
            return {}
        others = self._others()
        types = {type(value) for name in others for value in self._filled(name)}
        flags = tuple(name for name in others if label_sets.are_flags(self._filled(name)))
        if len(flags) > 1 and (as_labels or list not in types):
            return {"one_hot": flags}
        return {"fields": others} if types & {list, bool} and not as_labels else {}

    def _inputs(self) -> Columns:
        found = infer_columns(self._source, self._given, labelled=False)
        return found.model_copy(update={"tokens": self._given.tokens}) if found.text else found

    def _others(self) -> tuple[str, ...]:
        inputs = self._inputs().names
        return tuple(n for n in self._names if n and n not in inputs and self._filled(n))

    def _spelt(self, names: Sequence[str]) -> tuple[str, ...]:
        if absent := [name for name in names if not find_column(self._names, name)]:
            raise InputError(
                f"{self._source}: no column {absent[0]!r}{suggestion(absent[0], self._names)}. "
                f"The columns are {listed(self._names)}."
            )
        return tuple(dict.fromkeys(find_column(self._names, name) or name for name in names))

    def _filled(self, name: str) -> list[Any]:
        return [value for r in self._records if not is_empty(value := r.values.get(name))]

    def _holds_objects(self, name: str) -> bool:
        with suppress(InputError):  # Reading the row reports it.
            values = (decoded(value, "") for value in self._filled(name))
            return any(isinstance(v, Mapping) and not label_sets.is_label_object(v) for v in values)
        return False


def _is_one_class(value: object) -> bool:
    try:
        one_class(value, "")
    except InputError:
        return False
    return True


def with_compound_gold(source: str, rows: list[Row], own: Columns) -> list[Row]:
    """An empty row has nothing to find, unless the file has its own way to say that, such as `[]`.

    Then the row is unlabelled, as it is if every row is empty.
    """
    names = list(dict.fromkeys(name for row in rows for name in row.columns))
    if own.labels and not find_column(names, own.labels):
        own = own.model_copy(update={"labels": next(iter(candidates(names, "label")), own.labels)})
    cells = [[cell(row.columns, name) for name in own.gold_names] for row in rows]
    if all(empty := [all(map(is_empty, line)) for line in cells]):
        return rows
    if absent := [name for name in own.gold_names if not find_column(names, name)]:
        raise InputError(f"{source}: no column {absent[0]!r}. The columns are {listed(names)}.")
    says_none = bool(own.record) or any(
        (is_list(value) and not decoded(value, row.where))
        or (not own.labels and label_sets.flag(value) is False)
        for row, line in zip(rows, cells, strict=True)
        for value in line
    )
    if any(empty) and not says_none:
        note(f"{source}: read {sum(empty):,} rows with empty gold as having nothing to find.")
    return [
        row if bare and says_none else replace(row, gold=_gold(row, own))
        for row, bare in zip(rows, empty, strict=True)
    ]


def _gold(row: Row, columns: Columns) -> Value:
    cells = {name: cell(row.columns, name) for name in columns.gold_names}
    if columns.labels:
        return label_sets.labels_in(cells[columns.labels], columns.separator, row.where)
    if columns.one_hot:
        return label_sets.flagged(cells, row.where)
    if not columns.record:
        return Fields.of(cells)
    if not isinstance(record := decoded(cells[columns.record], row.where), Mapping):
        raise InputError(f"{row.where}: {columns.record!r} is {shown(record)}, and not an object.")
    return Fields.of(record)


def compound_cells(source: str, records: Sequence[Record], gold: Columns) -> list[Record]:
    """A prediction file's records, each with its whole prediction added under `PREDICTED`.

    That is read from the column which `label` writes, or else from columns named as the gold's.
    """
    names = list(dict.fromkeys(name for record in records for name in record.values))
    as_record = bool(gold.record or gold.fields)
    if own := find_column(names, wanted := "predicted_record" if as_record else "predicted_labels"):
        gold = Columns(record=own) if as_record else Columns(labels=own, separator=gold.separator)
    elif any(name.startswith("predict") for name in names) or not all(
        find_column(names, name) for name in gold.gold_names
    ):
        raise InputError(
            f"{source}: cannot tell which column holds the predictions. Name it {wanted}. The "
            f"columns are {listed(names)}."
        )

    def predicted(values: Mapping[str, Any], where: str) -> object:
        if gold.record:
            return cell(values, gold.record)
        return _gold(Row("", columns=values, where=where), gold)

    return [Record({**r.values, PREDICTED: predicted(*r)}, r.where) for r in records]
