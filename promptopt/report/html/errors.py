"""The rows that some version got wrong, and what it said of them."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from promptopt.data.rows import spans_in
from promptopt.data.terminology.mentions import Mention
from promptopt.kinds.base import LinkKind, Mistake
from promptopt.report.html.passes import Pass, Said, Split
from promptopt.report.html.pool import Pool
from promptopt.stages.languages import language_column, language_of


class Errors:
    """Of one split. Rows are named by their number, from 1."""

    def __init__(self, split: Split, *, text: bool) -> None:
        self._split, self._text = split, text
        self._language = language_column(split.rows)
        self._coded = isinstance(split.kind, LinkKind)
        self.rows: dict[int, dict[str, Any]] = {}
        self.pool = Pool()

    def of(self, made: Pass) -> list[int]:
        wrong = ((index, made.said[index]) for index in self._split.wrong(made.said))
        return [self.pool.place(key, self._error, *key) for key in wrong]

    def include(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number not in self.rows:
                self.rows[number] = self._row(number - 1)

    def _row(self, index: int) -> dict[str, Any]:
        row = self._split.rows[index]
        gold = self._split.kind.example(row, row.gold or ())
        shown: dict[str, Any] = {
            "language": language_of(row, self._language),
            "label": self._label(gold) if isinstance(gold, str) else "",
        }
        if not self._text:
            return shown
        shown |= {"text": row.text, "where": PurePath(row.where).name, "spans": spans_in(row.gold)}
        if self._coded:
            mention = Mention.of(row.text)
            start = len(mention.before)
            shown |= {"text": mention.passage, "mention": (start, start + len(mention.phrase))}
        return shown

    def _error(self, index: int, said: Said) -> dict[str, Any]:
        self.include([index + 1])
        mistakes = map(self._mistake, self._split.mistakes(index, said))
        shown = {"row": index + 1, "stage": said.stage, "mistakes": list(mistakes)}
        return shown | {"spans": spans_in(said.value), "fault": said.error} if self._text else shown

    def _mistake(self, mistake: Mistake) -> Mistake:
        if self._text:
            return mistake
        labels = self._label(mistake.gold_label), self._label(mistake.predicted_label)
        return Mistake(mistake.category, *labels)

    def _label(self, name: str) -> str:
        """A dictionary term is no label of the task's, and is often the mention word for word."""
        return name if self._text or name in self._split.kind.shown_labels else ""
