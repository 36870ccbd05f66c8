"""How a record is asked for, read, scored and written. Its labels are the names of its fields."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from promptopt.data.cells import as_text
from promptopt.data.inputs import first_input
from promptopt.data.rows import Fields, Row, Value
from promptopt.data.text import byte_size, phrase_places, words
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Mistake, Prediction, Unusable
from promptopt.kinds.counts import Counts, micro_and_macro, precision_recall_f
from promptopt.kinds.label_set_corrector import LabelSetCorrector
from promptopt.kinds.record.fields import FieldMatch, RecordField, ValueOrigin, match
from promptopt.kinds.record.spec import FieldSpec

_EXACT, _RELAXED = slice(0, 3), slice(3, 6)
_ROOM_TO_QUOTE = 2000
_STRATUM_FIELDS = 3
"""With more, most rows would be alone in their stratum."""


class RecordKind(Kind):
    """The kind whose value has named fields, all of which one call answers."""

    name = "record"
    default_metric = "macro_f1"
    default_recipe = "prompt"
    choices: tuple[str, ...] = ()
    nothing: Value | None = None

    def __init__(self, fields: Mapping[str, FieldSpec]) -> None:
        self._whole = RecordField(FieldSpec(type="record", fields=dict(fields)))
        self._fields = self._whole.fields
        self.labels = self.shown_labels = tuple(fields)
        self.schema = self.example_schema = self._whole.form
        self.template_values: Mapping[str, Any] = {
            "labels": self.labels,
            "forms": {name: field.described for name, field in self._fields.items()},
        }

    def _read(self, value: Any, origin: ValueOrigin) -> Fields:
        try:
            return Fields.of(self._whole.parse(value, origin))
        except Unusable as fault:
            if origin.source == "answer":
                raise Unusable(f"the answer {fault}") from None
            whose = "gold" if origin.source == "gold" else "prediction"
            raise InputError(f"{origin.row.where}: the {whose} {fault}.") from None
        except InputError:
            if origin.source == "answer":
                raise Unusable("the answer has a field that cannot be read") from None
            raise

    def fit(self, row: Row) -> Row:
        if row.gold is None:
            return row
        return replace(row, gold=self._read(_record(row.gold), ValueOrigin(row, "gold")))

    def stratum(self, value: Value) -> str:
        record, marks = _record(value), []
        for name, field in list(self._fields.items())[:_STRATUM_FIELDS]:
            if field.items(own := record.get(name)):
                marks.append(f"{name}={own}" if field.spec.type == "class" else name)
        return ", ".join(marks)

    def show(self, row: Row) -> str:
        return row.text

    def answer_tokens(self, row: Row) -> int:
        to_quote = min(byte_size(first_input(row).text), _ROOM_TO_QUOTE)
        return 16 + self._whole.room + self._whole.quotes * to_quote

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        return dict(self._whole.answer(_record(value)))

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        if isinstance(answer, dict) and not answer.keys() & self._fields.keys():
            raise Unusable("the answer has none of the fields")
        return Prediction(self._read(answer, ValueOrigin(row, "answer")))

    def example(self, row: Row, value: Value) -> Any:
        return self.answer(row, value)

    def read_example(self, answer: Any, text: str) -> Value:
        if isinstance(answer, dict) and (unknown := answer.keys() - self._fields.keys()):
            raise Unusable(f"{min(map(str, unknown))!r} is not one of: {', '.join(self.labels)}")
        return self._read(answer, ValueOrigin(Row(text), "answer"))

    def _matches(self, row: Row, value: Value | None) -> Iterator[tuple[str, FieldMatch]]:
        gold, said = _record(row.gold), _record(value)
        for name, field in self._fields.items():
            yield name, match(field, gold.get(name), said.get(name))

    def counts(self, row: Row, value: Value | None) -> Counts:
        matches = (found for _, found in self._matches(row, value))
        lines = [(m.exact, m.said, m.gold, m.credit, m.said, m.gold) for m in matches]
        return np.array(lines, dtype=np.float64)

    def failure_penalty(self, row: Row) -> Counts:
        """For each field that has nothing to miss."""
        counts = np.zeros((len(self.labels), 6))
        counts[:, 1::3] = self.counts(row, None)[:, 2::3] == 0
        return counts

    def metrics(self, counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
        relaxed = micro_and_macro(counts[..., _RELAXED], beta)["macro_f1"]
        return {**micro_and_macro(counts[..., _EXACT], beta), "relaxed_f1": relaxed}

    def label_metrics(self, counts: Counts) -> dict[str, Counts]:
        return {
            **precision_recall_f(counts[..., _EXACT]),
            "relaxed_f1": precision_recall_f(counts[..., _RELAXED])["f1"],
            "support": counts[..., -1],
        }

    def mistakes(self, row: Row, value: Value) -> list[Mistake]:
        found = []
        for name, matched in self._matches(row, value):
            shown = self._fields[name].shown
            for gold, said in matched.wrong:
                if said is None:
                    found.append(Mistake("false_negative", name, "", shown(gold)))
                elif gold is None:
                    found.append(Mistake("false_positive", "", name, "", shown(said)))
                else:
                    found.append(Mistake("wrong_value", name, name, shown(gold), shown(said)))
        return found

    def mentions(self, row: Row) -> Iterator[tuple[str, str]]:
        for name, value in _record(row.gold).items():
            phrases = self._fields[name].phrases(value)
            yield from ((phrase, name) for phrase in phrases if phrase_places(row.text, phrase))

    def treatment(self, row: Row, phrase: str) -> str:
        wanted, found = words(phrase), "unmarked"
        for own, name in self.mentions(row):
            if words(own) == wanted:
                return name
            if phrase_places(own, phrase):
                found = f"inside a longer {name}"
        return found

    def constants(self, golds: Sequence[Value]) -> list[Value]:
        """Each field's commonest value, with every boolean false and then true."""
        records = [*map(_record, golds)]
        usual = {
            name: json.loads(Counter(json.dumps(r[name]) for r in records).most_common(1)[0][0])
            for name in self.labels
        }
        booleans = [name for name, own in self._fields.items() if own.spec.type == "boolean"]
        return [Fields.of(usual | dict.fromkeys(booleans, flag)) for flag in (False, True)]

    def load(self, stored: Any) -> Value:
        return Fields(stored)

    def output(self, value: Value | None) -> dict[str, Any]:
        return {"predicted_record": None if value is None else _record(value)}

    def read_output(self, cell: object, row: Row) -> Value:
        return self._read(cell, ValueOrigin(row, "output"))

    def categories(self, value: Value) -> frozenset[str]:
        """`FIELD=CLASS` for each class, and the name of each other field that is true or filled."""
        found: set[str] = set()
        for name, own in _record(value).items():
            if self._fields[name].spec.type in ("class", "classes"):
                found.update(f"{name}={label}" for label in self._fields[name].items(own))
            elif own is not False and self._fields[name].items(own):
                found.add(name)
        return frozenset(found)

    @property
    def known_categories(self) -> tuple[str, ...]:
        return tuple(x for name in self.labels for x in self._categories_of(name))

    def _categories_of(self, name: str) -> list[str]:
        spec = self._fields[name].spec
        return [f"{name}={x}" for x in spec.labels] if spec.type in ("class", "classes") else [name]


class CorrectableRecord(RecordKind):
    """A record with classes or booleans, which alone can be corrected from train."""

    def __init__(self, fields: Mapping[str, FieldSpec]) -> None:
        super().__init__(fields)
        self._choices = [name for name, spec in fields.items() if _is_choice(spec)]

    def corrector(self, train: Sequence[Row]) -> LabelSetCorrector:
        labels = [label for name in self._choices for label in self._categories_of(name)]
        return LabelSetCorrector(labels, self.categories, train)

    def is_right(self, row: Row, part: str) -> bool:
        return part in self.categories(row.gold or ())

    def corrected(
        self, said: Prediction, chances: Mapping[str, float], threshold: float
    ) -> Prediction:
        record = _record(said.value)
        for name in self._choices:
            spec = self._fields[name].spec
            own = {label: chances.get(f"{name}={label}", 0) for label in spec.labels}
            if spec.type == "boolean":
                record[name] = chances.get(name, 0) >= threshold
            elif spec.type == "classes":
                record[name] = [label for label in own if own[label] >= threshold]
            elif spec.optional and max(own.values()) < threshold:
                record[name] = None
            elif any(own.values()):
                record[name] = max(own, key=own.__getitem__)
        return replace(said, value=Fields.of(record))


def record_kind(fields: Mapping[str, FieldSpec]) -> RecordKind:
    return (CorrectableRecord if any(map(_is_choice, fields.values())) else RecordKind)(fields)


def _is_choice(spec: FieldSpec) -> bool:
    return spec.type in ("class", "classes") or (spec.type == "boolean" and not spec.optional)


def _record(value: Value | None) -> dict[str, Any]:
    """A failed row has no fields."""
    return dict(json.loads(as_text(value))) if value else {}
