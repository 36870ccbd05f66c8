"""Shows how rows were understood, so that a user can see a misreading at once."""

from collections.abc import Collection, Sequence

from promptopt.data.cells import is_list
from promptopt.data.column_names import find_column
from promptopt.data.phrase_index import length
from promptopt.data.read import labels_of
from promptopt.data.rows import Row, spans_in
from promptopt.data.terminology.mentions import CLOSE, OPEN
from promptopt.data.text import words

PREVIEW_ROWS = 3
_BEFORE, _SHOWN = 50, 140
"""The most characters shown before the first span, and in all."""


def preview_rows(rows: Sequence[Row]) -> list[Row]:
    """A few rows, with different labels where there are any. Those with spans come first."""
    first: dict[frozenset[str], Row] = {}
    for row in rows:
        first.setdefault(frozenset(labels_of(row)), row)
    varied = sorted(first.values(), key=lambda row: not row.gold)
    return [*varied, *(row for row in rows[: 2 * PREVIEW_ROWS] if row not in varied)][:PREVIEW_ROWS]


def marked_text(row: Row) -> str:
    """On one line, with each span as ⟦rash|symptom⟧, and cut to the part round the first."""
    text, spans = row.text, spans_in(row.gold)
    start = max(0, (spans[0].start if spans else text.find(OPEN)) - _BEFORE)
    end = max(start + _SHOWN, spans[0].end if spans else 0)
    shown = [span for span in spans if span.end <= end]
    marks = [(s.start, 1, OPEN) for s in shown] + [(s.end, 0, f"|{s.type}{CLOSE}") for s in shown]
    parts, at = ["…"] * (start > 0), start
    for place, _, mark in sorted(marks):
        parts += text[at:place], mark
        at = place
    return " ".join("".join([*parts, text[at:end], "…" * (end < len(text))]).split())


def class_or_codes(row: Row) -> str:
    """The gold that is not marked in the text."""
    parts = [row.gold] if isinstance(row.gold, str) else row.gold or ()
    shown = ", ".join(part for part in parts if isinstance(part, str))
    return shown[: 2 * _SHOWN] + "…" * (len(shown) > 2 * _SHOWN)


def unused_columns(rows: Sequence[Row], used: Collection[str]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row.columns)
    return [name for name in names if not find_column(used, name)]


def holds_text(rows: Sequence[Row], name: str) -> bool:
    """Whether a column holds words that differ from row to row, as a title does."""
    cells = [cell for row in rows[:1000] if isinstance(cell := row.columns.get(name), str)]
    texts = [cell for cell in cells if cell.strip() and not is_list(cell)]
    wordy = {text for text in texts if length([w for w in words(text) if w.isalpha()]) >= 2}
    return 4 * len(wordy) > len(texts) and any(" " in text or not text.isascii() for text in wordy)
