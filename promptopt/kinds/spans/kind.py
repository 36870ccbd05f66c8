"""How spans are asked for, read, scored and written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from promptopt.data import span_cells
from promptopt.data.cells import as_text, is_list
from promptopt.data.inputs import first_input
from promptopt.data.rows import Row, Span, Value
from promptopt.data.tags import parse_spans
from promptopt.data.text import byte_size, fold, phrase_places, words
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Mistake, Prediction, Question, Unusable, closed_object
from promptopt.kinds.counts import Counts, precision_recall_f
from promptopt.kinds.spans.align import align, settled, token_range
from promptopt.kinds.spans.answers import read_spans
from promptopt.kinds.spans.corrector import SpanCorrector
from promptopt.kinds.spans.metrics import RELAXED, STRICT, span_counts, span_mistakes

_QUOTE = {"type": "string"}
_INDEXED = closed_object(
    {"text": _QUOTE, "indices": {"type": "array", "items": {"type": "integer"}}}
)


class Spans(Kind):
    """The kind whose value is a text's typed spans, in order."""

    name = "spans"
    default_metric = "strict_f1"
    default_recipe = "windows"
    choices: tuple[str, ...] = ()
    nothing: Value | None = ()

    def __init__(
        self,
        labels: Sequence[str],
        *,
        indexed: bool = False,
        ordered: bool = False,
        nested: bool = False,
    ) -> None:
        """Spans are listed under their types, unless `ordered` puts all in one list."""
        self.labels = self.shown_labels = tuple(labels)
        self.indexed, self.ordered, self.nested = indexed, ordered, nested
        self._marked: _Marked | None = None
        self.example_schema: Mapping[str, Any] = self._lists_of(_QUOTE)
        self.schema: Mapping[str, Any] = self._lists_of(_INDEXED if indexed else _QUOTE)
        if ordered:
            typed = closed_object({"text": _QUOTE, "type": {**_QUOTE, "enum": list(labels)}})
            self.example_schema = {"type": "array", "items": typed}
            self.schema = closed_object({"spans": self.example_schema})
        self.template_values: Mapping[str, Any] = {
            "labels": self.labels,
            "indexed": indexed,
            "ordered": ordered,
            "nested": nested,
        }

    def _lists_of(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        return closed_object({label: {"type": "array", "items": entry} for label in self.labels})

    def fit(self, row: Row) -> Row:
        if isinstance(row.gold, str):
            raise InputError(f"{row.where}: this task takes spans, but the row has a class label")
        if row.gold is None:
            return row
        return replace(row, gold=self._own(_spans(row.gold)))

    def _own(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        return tuple(sorted({span for span in spans if span.type in self.labels}))

    def stratum(self, value: Value) -> str:
        return min((span.type for span in _spans(value)), key=self.labels[::-1].index, default="")

    def show(self, row: Row) -> str:
        if not self.indexed:
            return row.text
        return " ".join(f"[{i}]{row.text[start:end]}" for i, (start, end) in enumerate(row.tokens))

    def answer_tokens(self, row: Row) -> int:
        keys = sum(6 + len(label.encode()) // 2 for label in self.labels)
        size = byte_size(first_input(row).text)
        return 16 + keys + size * (4 if self.indexed or self.ordered else 1) // 2

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        if self.ordered:
            return {"spans": self.example(row, value)}
        answer: dict[str, list[Any]] = {label: [] for label in self.labels}
        for span in _spans(value):
            entry: Any = row.text[span.start : span.end]
            if self.indexed:
                entry = {"text": entry, "indices": [*token_range(span.start, span.end, row.tokens)]}
            answer[span.type].append(entry)
        return answer

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        if self.ordered and isinstance(answer, dict):
            answer = answer.get("spans", answer)
        return read_spans(
            answer, first_input(row), self.labels, indexed=self.indexed, nested=self.nested
        )

    def example(self, row: Row, value: Value) -> Any:
        mentions = self.mentions(replace(row, gold=value))
        if self.ordered:
            return [{"text": quote, "type": label} for quote, label in mentions]
        quotes: dict[str, list[str]] = {}
        for quote, label in mentions:
            quotes.setdefault(label, []).append(quote)
        return quotes

    def read_example(self, answer: Any, text: str) -> Value:
        """Either form serves in any style, so that examples survive a change of style."""
        quotes = _example_quotes(answer)
        if quotes is None or any(label not in self.labels for _, label in quotes):
            shape = "list spans, each with a text and a type"
            shape = shape if self.ordered else "map types to lists of quotes"
            raise Unusable(f"its answer must {shape}; the types are {', '.join(self.labels)}")
        spans = align(text, quotes, one_list=isinstance(answer, list), nested=self.nested)
        if len(spans) < len(quotes):
            raise Unusable("each quote in its answer must have a place of its own in its text")
        return tuple(spans)

    def counts(self, row: Row, value: Value | None) -> Counts:
        return span_counts(row, _spans(row.gold), _spans(value), self.labels)

    def failure_penalty(self, row: Row) -> Counts:
        counts = np.zeros((len(self.labels), 6))
        if not row.gold:
            counts[0, STRICT] = counts[0, RELAXED] = (0, 1, 0)
        return counts

    def metrics(self, counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
        return _strict_and_relaxed(counts.sum(axis=-2), beta)

    def label_metrics(self, counts: Counts) -> dict[str, Counts]:
        return {**_strict_and_relaxed(counts, 1.0), "support": counts[..., STRICT][..., -1]}

    def mistakes(self, row: Row, value: Value) -> list[Mistake]:
        return span_mistakes(row.text, _spans(row.gold), _spans(value))

    def mentions(self, row: Row) -> Iterator[tuple[str, str]]:
        return ((row.text[span.start : span.end], span.type) for span in _spans(row.gold))

    def labelled_ranges(self, row: Row) -> list[tuple[int, int]]:
        return [(span.start, span.end) for span in _spans(row.gold)]

    def treatment(self, row: Row, phrase: str) -> str:
        marked = self._marked
        if marked is None or marked.row is not row:  # A long row is asked about many phrases.
            marked = self._marked = _Marked(row)
        if exact := marked.types.get(tuple(words(phrase))):
            return exact
        found = {}
        for start, end in phrase_places(row.text, phrase):
            for span in filter(None, map(marked.covering.get, range(start, end))):
                if span.start <= start and end <= span.end:
                    found[0] = f"inside a longer {span.type}"
                else:
                    found[1] = f"partly {span.type}"
        return found[min(found)] if found else "unmarked"

    def load(self, stored: Any) -> Value:
        return tuple(Span(*span) for span in stored)

    def output(self, value: Value | None) -> dict[str, Any]:
        return {"predicted_spans": value}

    def read_output(self, cell: object, row: Row) -> Value:
        spelt = {fold(label): label for label in self.labels}
        spans = parse_spans(cell, row)
        return self._own([s._replace(type=spelt.get(fold(s.type), s.type)) for s in spans])

    def corrector(self, train: Sequence[Row]) -> SpanCorrector:
        return SpanCorrector(self.labels, train)

    def is_right(self, row: Row, part: Span) -> bool:
        return part in _spans(row.gold)

    def corrected(
        self, said: Prediction, chances: Mapping[Span, float], threshold: float
    ) -> Prediction:
        """Of the spans that reach the threshold and overlap, the likeliest stands.

        In a task with nested spans, those that the model gave may overlap each other.
        """
        given = set(_spans(said.value)) if self.nested else set()
        kept: list[Span] = []
        taken: set[int] = set()
        taken_by_others: set[int] = set()
        likely = (span for span, chance in chances.items() if chance >= threshold)
        for span in sorted(likely, key=chances.__getitem__, reverse=True):
            characters = range(span.start, span.end)
            if (taken_by_others if span in given else taken).isdisjoint(characters):
                kept.append(span)
                taken.update(characters)
                taken_by_others.update(() if span in given else characters)
        return replace(said, value=tuple(sorted(kept)))

    def categories(self, value: Value) -> frozenset[str]:
        return frozenset(span.type for span in _spans(value))

    @property
    def known_categories(self) -> tuple[str, ...]:
        return self.labels

    @property
    def questions(self) -> tuple[Question, ...]:
        form = f"as TYPE: PHRASE ({', '.join(self.labels)})" if self.labels[1:] else "from the text"
        hint = f"Write each phrase {form}, with | between them, or write none."
        return (Question("spans", hint, span_types=self.labels),)

    def cells(self, row: Row, value: Value) -> dict[str, str]:
        return {"spans": span_cells.write_spans(_spans(value), row.text, self.labels)}

    def read_cells(self, cells: Mapping[str, object], row: Row) -> Value:
        if is_list(cells["spans"]):  # Offsets or tags, from a program and not from a person.
            return self.read_output(cells["spans"], row)
        return span_cells.read_spans(
            as_text(cells["spans"]), first_input(row).text, self.labels, row.where
        )

    def cut(self, value: Value, start: int, end: int) -> Value:
        return tuple(_shift(s, -start) for s in _spans(value) if start <= s.start and s.end <= end)

    def join(self, parts: Sequence[tuple[int, int, Value]]) -> Value:
        spans = (
            _shift(span, start)
            for start, stop, value in parts
            for span in _spans(value)
            if start + span.start < stop
        )
        return settled(spans, nested=self.nested)


def _spans(value: Value | None) -> tuple[Span, ...]:
    return cast(tuple[Span, ...], value or ())


class _Marked:
    """A row's gold, by phrase and by character. Where spans nest, the widest covers."""

    def __init__(self, row: Row) -> None:
        self.row, spans = row, _spans(row.gold)
        self.types = {tuple(words(row.text[s.start : s.end])): s.type for s in reversed(spans)}
        by_width = sorted(spans, key=lambda span: span.end - span.start)
        self.covering = {at: span for span in by_width for at in range(span.start, span.end)}


def _example_quotes(answer: Any) -> list[tuple[str, str]] | None:
    if isinstance(answer, dict) and all(isinstance(own, list) for own in answer.values()):
        return [(str(quote), str(label)) for label in answer for quote in answer[label]]
    if isinstance(answer, list) and all(
        isinstance(entry, dict) and entry.keys() == {"text", "type"} for entry in answer
    ):
        return [(str(entry["text"]), str(entry["type"])) for entry in answer]
    return None


def _shift(span: Span, by: int) -> Span:
    return Span(span.start + by, span.end + by, span.type)


def _strict_and_relaxed(counts: Counts, beta: float) -> dict[str, Counts]:
    return {
        f"{mode}_{name}": values
        for mode, part in (("strict", STRICT), ("relaxed", RELAXED))
        for name, values in precision_recall_f(counts[..., part], beta).items()
    }
