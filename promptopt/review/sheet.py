"""What a sheet holds, whatever its file format."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, cast

from promptopt.data.cells import as_text
from promptopt.data.column_names import find_column
from promptopt.data.columns import Columns
from promptopt.data.rows import Row, Value
from promptopt.data.text import duplicate_key
from promptopt.data.writers.columns import kept_as
from promptopt.kinds.base import Kind

ID, TEXT, WHY, SUGGESTED = "review_id", "review_text", "review_reason", "suggested_"
AGREE = "ok"
"""In an answer's cell, it accepts the suggestion beside it."""

type Purpose = Literal["random", "hard", "doubted"]

_ID = re.compile(r"(random|hard|doubted)-(\d{1,12})-([0-9a-f]{16})")


class RowId(NamedTuple):
    """Names a row in a form that no spreadsheet takes for a number or a date."""

    purpose: Purpose
    number: int
    """The row's place in the file that it came from."""
    key: str
    """Its text's duplicate key."""

    def __str__(self) -> str:
        return "-".join(map(str, self))

    @classmethod
    def parse(cls, cell: object) -> Self | None:
        found = _ID.fullmatch(as_text(cell).strip().lower())
        return cls(cast(Purpose, found[1]), int(found[2]), found[3]) if found else None


class Listed(NamedTuple):
    """A row chosen for a sheet."""

    number: int
    row: Row
    suggestion: Value | None = None
    reason: str = ""


@dataclass(frozen=True)
class Sheet:
    """The rows that a person is to check, and the columns that they are shown in."""

    kind: Kind
    columns: Columns
    purpose: Purpose
    rows: Sequence[Listed]

    def id_of(self, listed: Listed) -> RowId:
        return RowId(self.purpose, listed.number, duplicate_key(listed.row.text))

    def inputs(self, row: Row) -> dict[str, Any]:
        """The row's own columns, less any that hold or would be taken for an answer."""
        answers = [*self.columns.gold_names, *(question.name for question in self.kind.questions)]
        taken = [ID, TEXT, WHY, *answers, *(SUGGESTED + name for name in answers)]
        return {
            name: value
            for name, value in row.columns.items()
            if kept_as(name) == name and not find_column(filter(None, taken), name)
        }

    def suggested(self, listed: Listed) -> Mapping[str, str]:
        if listed.suggestion is None:
            return {}
        return self.kind.cells(listed.row, listed.suggestion)

    def table(self) -> list[dict[str, Any]]:
        """Answers start empty, so that a row which nobody looked at never becomes gold."""
        inputs = [self.inputs(listed.row) for listed in self.rows]
        names = _union(inputs)
        # Tokens, or a mention and its passage, are hard to read from the columns alone.
        show_text = any(
            listed.row.text not in map(as_text, own.values())
            for listed, own in zip(self.rows, inputs, strict=True)
        )
        lines = []
        for listed, own in zip(self.rows, inputs, strict=True):
            line = {ID: str(self.id_of(listed)), **{name: own.get(name) for name in names}}
            line |= {TEXT: listed.row.text} if show_text else {}
            for name in (question.name for question in self.kind.questions):
                if self.purpose != "random":
                    line[SUGGESTED + name] = self.suggested(listed).get(name)
                line[name] = None
            lines.append(line if self.purpose == "random" else line | {WHY: listed.reason})
        return lines


def _union(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))
