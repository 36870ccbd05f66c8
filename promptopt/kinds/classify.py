"""The kind of task that gives each row one class, out of two or many."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from promptopt.data.cells import canonical_label, is_empty, is_list
from promptopt.data.column_names import listed
from promptopt.data.columns import find_column
from promptopt.data.rows import Row, Value
from promptopt.data.text import fold, words
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Mistake, Prediction, Question, Unusable, closed_object
from promptopt.kinds.class_corrector import ClassCorrector
from promptopt.kinds.counts import Counts, precision_recall_f, ratio
from promptopt.kinds.stop_words import STOP_WORDS

CORRECT, PREDICTED, GOLD = range(3)


class Classify(Kind):
    """The kind whose value is one of a fixed list of labels."""

    name = "classify"
    default_recipe = "prompt"

    def __init__(
        self, labels: Sequence[str], positive: str | None, names: Mapping[str, str]
    ) -> None:
        self.labels = tuple(labels)
        self.positive = positive
        self.shown_labels = self.choices = tuple(names.get(label, label) for label in labels)
        self.example_schema: Mapping[str, Any] = {"type": "string", "enum": list(self.choices)}
        self.schema: Mapping[str, Any] = closed_object({"label": self.example_schema})
        self.template_values: Mapping[str, Any] = {"labels": self.shown_labels}
        self.default_metric = "f1" if positive else "macro_f1"
        others = [label for label in labels if label != positive]
        self.nothing: Value | None = others[0] if positive and len(others) == 1 else None
        self._index: dict[Value | None, int] = {label: i for i, label in enumerate(labels)}
        self._by_shown = dict(zip(self.shown_labels, labels, strict=True))
        self._by_spelling: dict[str, set[str]] = {}
        for spelling, label in [*self._by_shown.items(), *zip(labels, labels, strict=True)]:
            self._by_spelling.setdefault(_plain(spelling), set()).add(label)

    def fit(self, row: Row) -> Row:
        if row.gold is None or row.gold in self._index:
            return row
        if not isinstance(row.gold, str):
            raise InputError(f"{row.where}: this task takes one class a row, but the row has spans")
        return replace(row, gold=self._known(row.gold, row.where))

    def _known(self, label: str, where: str) -> str:
        if label in self._index:
            return label
        if len(found := self._by_spelling.get(_plain(label), set())) != 1:
            raise InputError(
                f"{where}: the label {label!r} is not one of the task's: {', '.join(self.labels)}"
            )
        return next(iter(found))

    def _shown(self, value: Value | None) -> str:
        return self.shown_labels[self._index[value]]

    def stratum(self, value: Value) -> str:
        return "" if value == self.nothing else self._shown(value)

    def show(self, row: Row) -> str:
        return row.text

    def answer_tokens(self, row: Row) -> int:
        return 16 + max(len(label.encode()) for label in self.choices)

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        return {"label": self._shown(value)}

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        label = self._label_in(answer)
        if not probabilities:
            return Prediction(label)
        chances = {self._by_shown[shown]: chance for shown, chance in probabilities.items()}
        return Prediction(label, confidence=chances.get(label), probabilities=chances)

    def chance(self, prediction: Prediction) -> float | None:
        if self.positive is None or self.nothing is None or not prediction.probabilities:
            return None
        return prediction.probabilities.get(self.positive)

    def at_threshold(self, prediction: Prediction, threshold: float) -> Prediction:
        if (chance := self.chance(prediction)) is None:
            return prediction
        if chance >= threshold:
            return replace(prediction, value=self.positive, confidence=chance)
        return replace(prediction, value=self.nothing, confidence=1 - chance)

    def corrector(self, train: Sequence[Row]) -> ClassCorrector:
        return ClassCorrector(self.labels, train)

    def is_right(self, row: Row, part: str) -> bool:
        return part == row.gold

    def corrected(
        self, said: Prediction, chances: Mapping[str, float], threshold: float
    ) -> Prediction:
        """The threshold is the positive class's. Among more than two, the likeliest wins."""
        total = sum(chances.values()) or 1
        shares = {label: chances.get(label, 0) / total for label in self.labels}
        label = max(shares, key=shares.__getitem__)
        likeliest = replace(said, value=label, confidence=shares[label], probabilities=shares)
        return self.at_threshold(likeliest, threshold)

    def _label_in(self, answer: Any) -> str:
        if isinstance(answer, dict):
            answer = answer.get(find_column(list(answer), "label") or "")
        if isinstance(answer, list) and len(answer) == 1:
            answer = answer[0]
        if not isinstance(answer, str | int | float):
            raise Unusable("the answer holds no label")
        if (said := canonical_label(answer)) in self._by_shown:
            return self._by_shown[said]
        said = _plain(_plain(said).removeprefix("label:").removeprefix("answer:"))
        if len(found := self._by_spelling.get(said, set())) != 1:
            raise Unusable("the answer is not one of the labels")
        return next(iter(found))

    def example(self, row: Row, value: Value) -> Any:
        return self._shown(value)

    def read_example(self, answer: Any, text: str) -> Value:
        try:
            return self._label_in(answer)
        except Unusable:
            raise Unusable(f"its answer must be one of: {', '.join(self.choices)}") from None

    def counts(self, row: Row, value: Value | None) -> Counts:
        counts = np.zeros((len(self.labels), 3))
        counts[self._index[row.gold], GOLD] = 1
        if value is not None:
            counts[self._index[value], PREDICTED] = 1
            counts[self._index[value], CORRECT] = value == row.gold
        return counts

    def failure_penalty(self, row: Row) -> Counts:
        counts = np.zeros((len(self.labels), 3))
        if self.positive and row.gold != self.positive:
            counts[self._index[self.positive], PREDICTED] = 1
        return counts

    def metrics(self, counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
        """Precision, recall and F1 are the positive class's, or else means over the classes."""
        each = precision_recall_f(counts, beta)
        seen = (counts.sum(axis=-1) > 0).sum(axis=-1)
        means = {name: ratio(values.sum(axis=-1), seen) for name, values in each.items()}
        main = means
        if self.positive:
            main = {name: values[..., self._index[self.positive]] for name, values in each.items()}
        total = counts.sum(axis=-2)
        accuracy = ratio(total[..., CORRECT], total[..., GOLD])
        return {**main, "macro_f1": means["f1"], "accuracy": accuracy}

    def label_metrics(self, counts: Counts) -> dict[str, Counts]:
        return {**precision_recall_f(counts), "support": counts[..., GOLD]}

    def mistakes(self, row: Row, value: Value) -> list[Mistake]:
        if value == row.gold:
            return []
        category = "confusion"
        if self.positive in (row.gold, value):
            category = "false_positive" if value == self.positive else "false_negative"
        return [Mistake(category, self._shown(row.gold), self._shown(value))]

    def mentions(self, row: Row) -> Iterator[tuple[str, str]]:
        label = self._shown(row.gold)
        return ((phrase, label) for phrase in content_phrases(row.text))

    def constants(self, golds: Sequence[Value]) -> list[Value]:
        return [label for label, _ in Counter(golds).most_common(5)]

    def load(self, stored: Any) -> Value:
        return str(stored)

    def output(self, value: Value | None) -> dict[str, Any]:
        return {"predicted_label": value}

    def read_output(self, cell: object, row: Row) -> Value:
        return self._known(predicted_class(cell, row), row.where)

    def categories(self, value: Value) -> frozenset[str]:
        return frozenset([str(value)])

    @property
    def known_categories(self) -> tuple[str, ...]:
        return self.labels

    @property
    def questions(self) -> tuple[Question, ...]:
        return (Question("label", f"Write one of {listed(self.labels, 8)}.", self.labels),)

    def cells(self, row: Row, value: Value) -> dict[str, str]:
        return {"label": str(value)}

    def read_cells(self, cells: Mapping[str, object], row: Row) -> Value:
        return self._known(canonical_label(cells["label"]), row.where)


def content_phrases(text: str) -> Iterator[str]:
    """Its words and pairs of words, less those with a stop word or a number."""
    found = words(text)
    for phrase in [(word,) for word in found if len(word) > 2] + list(pairwise(found)):
        if not any(word in STOP_WORDS or word.isdigit() for word in phrase):
            yield ("" if all(len(word) == 1 for word in phrase) else " ").join(phrase)


def predicted_class(cell: object, row: Row) -> str:
    if is_empty(cell):
        raise InputError(f"{row.where}: the prediction is empty.")
    if is_list(cell):
        raise InputError(f"{row.where}: the gold has classes, but the prediction is a list.")
    return canonical_label(cell)


def _plain(label: str) -> str:
    return " ".join(fold(label).replace("_", " ").split()).strip(" .!*`'\"。")
