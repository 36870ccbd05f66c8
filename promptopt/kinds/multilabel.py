"""The kind of task that gives each row any number of labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from promptopt.data import span_cells
from promptopt.data.cells import as_text, canonical_label, is_list
from promptopt.data.column_names import find_column, listed
from promptopt.data.label_sets import labels_in
from promptopt.data.rows import Labels, Row, Value
from promptopt.data.text import byte_size, fold
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Mistake, Prediction, Question, Unusable, closed_object
from promptopt.kinds.classify import content_phrases
from promptopt.kinds.counts import Counts, micro_and_macro, precision_recall_f
from promptopt.kinds.label_set_corrector import LabelSetCorrector

_USUAL_LABELS = 16
"""An answer has room for this many. One that needs more is asked for again."""


class MultiLabel(Kind):
    """The kind whose value is a set of labels, in the task's order: the commonest first."""

    name = "multilabel"
    default_metric = "micro_f1"
    default_recipe = "prompt"
    choices: tuple[str, ...] = ()
    nothing: Value | None = ()

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = self.shown_labels = tuple(labels)
        one = {"type": "string", "enum": list(labels)}
        self.example_schema: Mapping[str, Any] = {"type": "array", "items": one}
        self.schema: Mapping[str, Any] = closed_object({"labels": self.example_schema})
        self.template_values: Mapping[str, Any] = {"labels": self.labels}
        self._index = {label: at for at, label in enumerate(labels)}
        self._by_spelling = {fold(label): label for label in labels}
        self._room = 16 + sum(sorted(3 + byte_size(x) // 2 for x in labels)[-_USUAL_LABELS:])

    def _known(self, label: str) -> str | None:
        return label if label in self._index else self._by_spelling.get(fold(label))

    def _own(self, labels: Iterable[str]) -> Labels:
        """Less those that are not the task's."""
        return Labels(sorted({*filter(None, map(self._known, labels))}, key=self.labels.index))

    def fit(self, row: Row) -> Row:
        return row if row.gold is None else replace(row, gold=self._own(_labels(row.gold)))

    def stratum(self, value: Value) -> str:
        return _labels(value)[-1] if value else ""

    def show(self, row: Row) -> str:
        return row.text

    def answer_tokens(self, row: Row) -> int:
        return self._room

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        return {"labels": self.example(row, value)}

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        if isinstance(answer, dict):
            answer = answer.get(find_column(list(answer), "labels") or "")
        if isinstance(answer, str) and answer.strip():
            answer = [answer] if self._known(answer) else answer.split(",")
        if not isinstance(answer, list):
            raise Unusable("the answer holds no list of labels")
        said = [*map(canonical_label, answer)]
        if said and not self._own(said):
            raise Unusable("the answer has none of the labels")
        return Prediction(self._own(said), dropped=sum(not self._known(x) for x in said))

    def example(self, row: Row, value: Value) -> Any:
        return list(_labels(value))

    def read_example(self, answer: Any, text: str) -> Value:
        if not isinstance(answer, list) or not all(self._known(canonical_label(x)) for x in answer):
            raise Unusable(f"its answer must be a list of: {', '.join(self.labels)}")
        return self._own(map(canonical_label, answer))

    def counts(self, row: Row, value: Value | None) -> Counts:
        counts, gold, said = np.zeros((len(self.labels), 3)), _labels(row.gold), _labels(value)
        for label in {*gold, *said}:
            counts[self._index[label]] = (
                label in gold and label in said,
                label in said,
                label in gold,
            )
        return counts

    def failure_penalty(self, row: Row) -> Counts:
        counts = np.zeros((len(self.labels), 3))
        counts[0, 1] = not row.gold
        return counts

    def metrics(self, counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
        return micro_and_macro(counts, beta)

    def label_metrics(self, counts: Counts) -> dict[str, Counts]:
        return {**precision_recall_f(counts), "support": counts[..., -1]}

    def mistakes(self, row: Row, value: Value) -> list[Mistake]:
        missed = [label for label in _labels(row.gold) if label not in _labels(value)]
        spare = [label for label in _labels(value) if label not in _labels(row.gold)]
        if len(missed) == len(spare) == 1:
            return [Mistake("confusion", *missed, *spare)]
        return [
            *(Mistake("false_negative", label) for label in missed),
            *(Mistake("false_positive", "", label) for label in spare),
        ]

    def mentions(self, row: Row) -> Iterator[tuple[str, str]]:
        return ((p, label) for p in content_phrases(row.text) for label in _labels(row.gold))

    def treatment(self, row: Row, phrase: str) -> str:
        return ", ".join(_labels(row.gold)) or "unmarked"

    def constants(self, golds: Sequence[Value]) -> list[Value]:
        counted = Counter(label for gold in golds for label in _labels(gold)).most_common(5)
        commonest = [label for label, _ in counted]
        return [self._own(commonest[:size]) for size in range(1, len(commonest) + 1)]

    def corrector(self, train: Sequence[Row]) -> LabelSetCorrector:
        return LabelSetCorrector(self.labels, self.categories, train)

    def is_right(self, row: Row, part: str) -> bool:
        return part in _labels(row.gold)

    def corrected(
        self, said: Prediction, chances: Mapping[str, float], threshold: float
    ) -> Prediction:
        return replace(said, value=self._own(x for x in chances if chances[x] >= threshold))

    def load(self, stored: Any) -> Value:
        return Labels(stored)

    def output(self, value: Value | None) -> dict[str, Any]:
        return {"predicted_labels": None if value is None else list(value)}

    def read_output(self, cell: object, row: Row) -> Value:
        return self._own(labels_in(cell, None, row.where))

    def categories(self, value: Value) -> frozenset[str]:
        return frozenset(_labels(value))

    @property
    def known_categories(self) -> tuple[str, ...]:
        return self.labels

    @property
    def questions(self) -> tuple[Question, ...]:
        hint = f"Write any of {listed(self.labels, 8)}, with | between them, or {self._none}."
        return (Question("labels", hint),)

    @property
    def _none(self) -> str:
        return "[]" if self._known(span_cells.NONE) else span_cells.NONE

    def cells(self, row: Row, value: Value) -> dict[str, str]:
        return {"labels": span_cells.SEPARATOR.join(_labels(value)) or self._none}

    def read_cells(self, cells: Mapping[str, object], row: Row) -> Value:
        cell = cells["labels"]
        if fold(text := as_text(cell).strip()) == self._none:
            return Labels()
        separators = (s for s in "|\n;," if s in text and not (is_list(cell) or self._known(text)))
        said = labels_in(cell, next(separators, None), row.where)
        if unknown := [label for label in said if not self._known(label)]:
            raise InputError(
                f"{row.where}: the label {unknown[0]!r} is not one of the task's: "
                f"{', '.join(self.labels)}"
            )
        return self._own(said)


def _labels(value: Value | None) -> tuple[str, ...]:
    return cast(tuple[str, ...], value or ())
