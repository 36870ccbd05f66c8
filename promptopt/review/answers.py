"""A sheet as people return it: partly filled, sorted anew, and saved by another program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from promptopt.data.cells import as_text, is_empty
from promptopt.data.column_names import cell, find_column, listed
from promptopt.data.columns import Columns
from promptopt.data.read import read_rows
from promptopt.data.records import InMemory, Record, format_of_name, read_records
from promptopt.data.rows import Row
from promptopt.data.text import duplicate_key, fold
from promptopt.errors import InputError
from promptopt.kinds.base import Kind
from promptopt.results import SkippedRow
from promptopt.review.files import Original
from promptopt.review.label_studio import DISPUTED, read_export
from promptopt.review.sheet import AGREE, ID, SUGGESTED, TEXT, RowId

UNANSWERED = "not filled in"


class SheetAnswer(NamedTuple):
    """One row of a sheet that a person has answered."""

    row: Row
    """With the person's answer as its gold, and its place in the sheet as `where`."""
    id: RowId | None
    """None if `review` did not list the row."""
    drawn_from: str


@dataclass
class SheetAnswers:
    """What a sheet holds: the rows that were answered, and those skipped with their reasons."""

    given: list[SheetAnswer] = field(default_factory=list)
    skipped: list[SkippedRow] = field(default_factory=list)

    def skip(self, where: str, reason: str) -> None:
        self.skipped.append({"where": where, "reason": reason.removeprefix(f"{where}: ")})


def read_answers(
    source: str | Path, kind: Kind, columns: Columns, known: Mapping[RowId, Original]
) -> SheetAnswers:
    """A row that cannot be understood is skipped with its reason, and never guessed at."""
    records = _records(source, kind)
    reader = _Reader(kind, columns, known, _answer_columns(source, records, kind, columns), records)
    answers = SheetAnswers()
    for record in records:
        try:
            answers.given.append(reader.answer(record))
        except InputError as fault:
            answers.skip(record.where, str(fault))
    if not any(answer.id for answer in answers.given):
        answers.given = _with_lost_ids(answers.given, known)
    return answers


def _with_lost_ids(given: list[SheetAnswer], known: Mapping[RowId, Original]) -> list[SheetAnswer]:
    """If most rows were on a sheet, this is that sheet with its id column deleted."""
    by_key = {id.key: id for id in known}
    ids = [by_key.get(duplicate_key(answer.row.text)) for answer in given]
    if 2 * ids.count(None) >= len(ids):
        return given
    return [
        SheetAnswer(answer.row, id, known[id].drawn_from) if id else answer
        for answer, id in zip(given, ids, strict=True)
    ]


def _records(source: str | Path, kind: Kind) -> list[Record]:
    is_json = not isinstance(source, InMemory) and format_of_name(Path(source)) == "json"
    exported = read_export(Path(source), kind.questions) if is_json else None
    if not (records := exported or list(read_records(source))):
        raise InputError(f"{source}: the sheet has no rows.")
    return records


def _answer_columns(
    source: str | Path, records: list[Record], kind: Kind, columns: Columns
) -> dict[str, str]:
    """By question. A file that `review` did not write may name its gold as the task's data does."""
    names = list(dict.fromkeys(name for record in records for name in record.values))
    own = columns.gold if len(kind.questions) == 1 else None
    found = {}
    for question in kind.questions:
        if not (name := find_column(names, question.name) or find_column(names, own or "\0")):
            raise InputError(
                f"{source}: no column {question.name!r}, which holds the answers. The columns are "
                f"{listed(names)}."
            )
        found[question.name] = name
    return found


def _id_of(record: Record) -> RowId | None:
    return RowId.parse(cell(record.values, ID))


class _Reader:
    """Reads the rows of one sheet, and matches each to the row that `review` listed."""

    def __init__(
        self,
        kind: Kind,
        columns: Columns,
        known: Mapping[RowId, Original],
        answer_columns: Mapping[str, str],
        records: list[Record],
    ) -> None:
        self._kind, self._columns, self._answer_columns = kind, columns, answer_columns
        self._known = known
        self._by_key = {(id.purpose, id.key): id for id in known}
        claims = [(_id_of(record), self._seen_key(record)) for record in records]
        self._intact = {id for id, key in claims if id and id.key == key}
        self._ids_moved = any(
            id and id.key != key and (id.purpose, key) in self._by_key for id, key in claims
        )

    def answer(self, record: Record) -> SheetAnswer:
        cells = self._cells(record)
        row, id = self._identified(record)
        drawn_from = self._known[id].drawn_from if id and id in self._known else ""
        row = replace(row, where=record.where)
        return SheetAnswer(replace(row, gold=self._kind.read_cells(cells, row)), id, drawn_from)

    def _cells(self, record: Record) -> dict[str, object]:
        values, where = record
        cells = {question: values.get(name) for question, name in self._answer_columns.items()}
        if all(map(is_empty, cells.values())):
            raise InputError(UNANSWERED)
        if values.get(DISPUTED):
            raise InputError("its annotators disagree")
        for question in self._kind.questions:
            agrees = fold(as_text(cells[question.name])).strip() == AGREE
            if agrees and AGREE not in map(fold, question.choices):
                cells[question.name] = cell(values, SUGGESTED + question.name)
            if is_empty(cells[question.name]):
                fault = "has no suggestion to accept" if agrees else "is empty"
                raise InputError(f"{where}: {question.name!r} {fault}.")
        return cells

    def _identified(self, record: Record) -> tuple[Row, RowId | None]:
        """The person answered for the text that they saw, so that counts for more than the id."""
        id, key = _id_of(record), self._seen_key(record)
        if id and id.key != key:
            if own := self._by_key.get((id.purpose, key)):  # The ids were left out of a sort.
                id = own
            elif self._ids_moved or id in self._intact or id not in self._known:
                # Otherwise the text was garbled, and the id says what it was.
                raise InputError(f"its text is not that of its {ID}")
        return self._known[id].row if id and id in self._known else self._row(record), id

    def _seen_key(self, record: Record) -> str:
        """Empty if the row's text cannot be read."""
        try:
            return duplicate_key(self._row(record).text)
        except InputError:
            return ""

    def _row(self, record: Record) -> Row:
        source = InMemory(record.where)
        ours = (ID, TEXT, *self._answer_columns.values())
        values = {name: v for name, v in record.values.items() if name not in ours}
        source.records = [Record(values, record.where)]
        [row] = read_rows(source, self._columns, gold="ignored")
        if not row.text.strip():
            raise InputError("its text is empty")
        return row
