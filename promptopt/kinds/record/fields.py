"""The types of field: how each is asked for, read and compared.

A field's value is plain JSON. To be scored, it is taken apart into items, and a predicted item is
right if it equals a gold one that no other has taken.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from promptopt.data.cells import as_text, canonical_label, decoded, is_empty, to_json
from promptopt.data.column_names import find_column
from promptopt.data.inputs import first_input
from promptopt.data.label_sets import SEPARATORS, flag, labels_in
from promptopt.data.offsets import span_values
from promptopt.data.rows import Row, spans_in
from promptopt.data.tags import parse_spans
from promptopt.data.text import byte_size, fold, words
from promptopt.kinds.base import Unusable, closed_object
from promptopt.kinds.record.spec import FieldSpec
from promptopt.kinds.spans.answers import read_spans

_ROOM_FOR_ITEMS = 4


class ValueOrigin(NamedTuple):
    """Where a value comes from, which decides how strictly it is read."""

    row: Row
    source: Literal["gold", "answer", "output"]
    """A prediction file's `output` may hold a class or a null that the task has no place for."""


class Field:
    """A field that holds one value."""

    form: Mapping[str, Any]
    """The JSON schema of a value that is not null."""
    words: str
    """The same, for the prompt."""
    room = 8
    """The tokens that a value takes, apart from what it quotes."""
    quotes = False

    def __init__(self, spec: FieldSpec) -> None:
        self.spec = spec

    @property
    def schema(self) -> Mapping[str, Any]:
        return {"anyOf": [self.form, {"type": "null"}]} if self.spec.optional else self.form

    @property
    def described(self) -> str:
        return self.words + ", or null" * self.spec.optional

    def read(self, value: Any, origin: ValueOrigin) -> Any:
        """Raises Unusable, with words that follow the field's name."""
        if not is_empty(value):
            return self.parse(value, origin)
        if self.spec.optional or origin.source == "output":
            return None
        raise Unusable("is empty")

    def parse(self, value: Any, origin: ValueOrigin) -> Any:
        raise NotImplementedError

    def answer(self, value: Any) -> Any:
        """As a model should give it."""
        return value

    def items(self, value: Any) -> list[Any]:
        return [] if value is None else [value]

    def key(self, item: Any) -> Hashable:
        """Equal for two items that count as the same."""
        return to_json(item)

    def likeness(self, gold: Any, said: Any) -> float:
        """From 0 to 1, for two items whose keys differ."""
        return 0.0

    def shown(self, item: Any) -> str:
        return as_text(item)

    def phrases(self, value: Any) -> Iterator[str]:
        """What it may have taken from the text."""
        yield from ()


class ClassField(Field):
    """One of a list of labels."""

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec)
        self.form = {"type": "string", "enum": list(spec.labels)}
        self.words = f"one of {to_json(spec.labels)}"
        self.room = 4 + max(map(byte_size, spec.labels))
        self._known = {fold(x): x for x in spec.labels} | {x: x for x in spec.labels}

    def parse(self, value: Any, origin: ValueOrigin) -> str:
        label = canonical_label(value)
        if known := self._known.get(label) or self._known.get(fold(label)):
            return known
        if origin.source == "output":
            return label
        raise Unusable(f"is not one of: {', '.join(self.spec.labels)}")


class BooleanField(Field):
    """True or false. As with a positive class, it is scored on finding the true ones."""

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec)
        self.form, self.words = {"type": "boolean"}, "true or false"

    def read(self, value: Any, origin: ValueOrigin) -> Any:
        unticked = is_empty(value) and origin.source == "gold" and not self.spec.optional
        return False if unticked else super().read(value, origin)

    def parse(self, value: Any, origin: ValueOrigin) -> bool:
        if (said := flag(value)) is None:
            raise Unusable("is neither true nor false")
        return said

    def items(self, value: Any) -> list[Any]:
        """Where null is a third answer, false is something to get right too."""
        return super().items(value) if value or self.spec.optional else []


class NumberField(Field):
    """A number, which must be exactly the gold's."""

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec)
        self.form = {"type": spec.type}
        self.words = "a whole number" if spec.type == "integer" else "a number"

    def parse(self, value: Any, origin: ValueOrigin) -> float:
        if (number := as_number(value)) is None:
            raise Unusable("is not a number")
        return number


class TextField(Field):
    """A short text. Case, spacing and punctuation at its ends are ignored."""

    room, quotes = 32, True

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec)
        self.form, self.words = {"type": "string"}, "a short text"

    def parse(self, value: Any, origin: ValueOrigin) -> str:
        if isinstance(value, list | Mapping):
            raise Unusable("is not a text")
        return as_text(value).strip()

    def key(self, item: Any) -> Hashable:
        return " ".join(fold(item).split()).strip(" .,;:!?'\"。、")

    def likeness(self, gold: Any, said: Any) -> float:
        ours, theirs = Counter(words(gold)), Counter(words(said))
        return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)

    def phrases(self, value: Any) -> Iterator[str]:
        yield from self.items(value)


class RecordField(Field):
    """Named fields. It is right as a whole if each of them is."""

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec)
        self.fields = {name: field_of(own) for name, own in spec.fields.items()}
        self.form = closed_object({name: own.schema for name, own in self.fields.items()})
        parts = (f"{to_json(name)} ({own.described})" for name, own in self.fields.items())
        self.words = f"an object with {', '.join(parts)}"
        self.room = sum(4 + byte_size(name) // 2 + own.room for name, own in self.fields.items())
        self.quotes = any(own.quotes for own in self.fields.values())

    def parse(self, value: Any, origin: ValueOrigin) -> dict[str, Any]:
        if not isinstance(value := decoded(value, origin.row.where), Mapping):
            raise Unusable("is not an object")
        record, names = {}, [*map(str, value)]
        for name, field in self.fields.items():
            key = find_column(names, name)
            if key is None and origin.source == "answer" and not field.spec.optional:
                raise Unusable(f"lacks {name!r}")
            try:
                record[name] = field.read(value.get(key), origin)
            except Unusable as fault:
                raise Unusable(f"has the field {name!r}, which {fault}") from None
        return record

    def answer(self, value: Any) -> Any:
        return value and {name: own.answer(value[name]) for name, own in self.fields.items()}

    def key(self, item: Any) -> Hashable:
        return tuple(
            frozenset(Counter(map(own.key, own.items(item[name]))).items())
            for name, own in self.fields.items()
        )

    def likeness(self, gold: Any, said: Any) -> float:
        """The mean over the fields that either one fills."""
        matches = [match(own, gold[name], said[name]) for name, own in self.fields.items()]
        shares = [2 * m.credit / (m.gold + m.said) for m in matches if m.gold + m.said]
        return sum(shares) / max(len(shares), 1)

    def shown(self, item: Any) -> str:
        return "; ".join(
            f"{name}: {', '.join(map(own.shown, own.items(item[name]))) or 'none'}"
            for name, own in self.fields.items()
        )

    def phrases(self, value: Any) -> Iterator[str]:
        for name, own in self.fields.items() if value else ():
            yield from own.phrases(value[name])


class ListField(Field):
    """Any number of classes, texts or records, in any order."""

    def __init__(self, spec: FieldSpec, item: Field) -> None:
        super().__init__(spec.model_copy(update={"optional": False}))  # An empty list says "none".
        self._item = item
        self.form = {"type": "array", "items": item.form}
        self.words = f"a list, in which each item is {item.words}"
        self.room, self.quotes = _ROOM_FOR_ITEMS * item.room, item.quotes

    def read(self, value: Any, origin: ValueOrigin) -> list[Any]:
        value = decoded(value, origin.row.where)
        if isinstance(value, str) and self.spec.type == "classes" and value not in self.spec.labels:
            separator = next((each for each in SEPARATORS if each in value), None)
            value = list(labels_in(value, separator, origin.row.where))
        given = value if isinstance(value, list) else [value]
        items = [self._item.parse(item, origin) for item in given if not is_empty(item)]
        return list(dict.fromkeys(items)) if self.spec.type == "classes" else items

    def answer(self, value: Any) -> Any:
        return [*map(self._item.answer, value)]

    def items(self, value: Any) -> list[Any]:
        return list(value or ())

    def key(self, item: Any) -> Hashable:
        return self._item.key(item)

    def likeness(self, gold: Any, said: Any) -> float:
        return self._item.likeness(gold, said)

    def shown(self, item: Any) -> str:
        return self._item.shown(item)

    def phrases(self, value: Any) -> Iterator[str]:
        for item in value:
            yield from self._item.phrases(item)


class SpansField(Field):
    """Typed spans of the text. A model quotes them, and files give their offsets."""

    room, quotes = 64, True

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__(spec.model_copy(update={"optional": False}))
        types = {"type": "string", "enum": list(spec.labels)}
        span = closed_object({"text": {"type": "string"}, "type": types})
        self.form = {"type": "array", "items": span}
        self.words = (
            'a list of phrases in the order of the text, each with its "text", copied exactly, '
            f'and its "type", one of {to_json(spec.labels)}'
        )

    def read(self, value: Any, origin: ValueOrigin) -> list[Any]:
        row, labels = first_input(origin.row), self.spec.labels
        if is_empty(value):
            return []
        if origin.source != "answer":
            spans = [s for s in parse_spans(value, row) if s.type in labels]
        elif isinstance(value, list):
            spans = list(spans_in(read_spans(value, row, labels, indexed=False, nested=True).value))
        else:
            raise Unusable("is not a list of spans")
        return [span_values(span, row.text) for span in spans]

    def answer(self, value: Any) -> Any:
        return [{"text": span["text"], "type": span["type"]} for span in value]

    def items(self, value: Any) -> list[Any]:
        return list(value or ())

    def likeness(self, gold: Any, said: Any) -> float:
        shared = min(gold["end"], said["end"]) - max(gold["start"], said["start"])
        sizes = len(gold["text"]) + len(said["text"])
        return float(2 * max(shared, 0) / sizes) if gold["type"] == said["type"] else 0.0

    def shown(self, item: Any) -> str:
        return f"{item['type']}: {item['text']}" if self.spec.labels[1:] else str(item["text"])

    def phrases(self, value: Any) -> Iterator[str]:
        return (span["text"] for span in value)


_SINGLE: dict[str, type[Field]] = {
    "class": ClassField,
    "boolean": BooleanField,
    "integer": NumberField,
    "number": NumberField,
    "text": TextField,
    "spans": SpansField,
    "record": RecordField,
}
LISTS = {"classes": "class", "texts": "text", "records": "record"}
"""The type of each list's items."""


def field_of(spec: FieldSpec) -> Field:
    if spec.type in LISTS:
        return ListField(spec, _SINGLE[LISTS[spec.type]](spec))
    return _SINGLE[spec.type](spec)


def as_number(value: object) -> float | None:
    """A whole number is an int, so that `5` and `5.0` are written alike."""
    text = as_text(value).strip()
    try:
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None
    if isinstance(number, float) and (not math.isfinite(number) or "_" in text):
        return None
    return int(number) if number.is_integer() else number


class FieldMatch(NamedTuple):
    """One field of one row, with its predicted items paired one to one with its gold items."""

    gold: int
    said: int
    exact: int
    credit: float
    """With part of a point for each pair that is only alike."""
    wrong: list[tuple[Any, Any]]
    """The pairs that are not exact, as gold and prediction. None stands for no partner."""


def match(field: Field, gold: Any, said: Any) -> FieldMatch:
    wanted, given = field.items(gold), field.items(said)
    missed, spare = _without(field, wanted, given), _without(field, given, wanted)
    exact = len(wanted) - len(missed)
    pairs, credit = _likest(field, missed, spare)
    wrong = [(item, spare[pairs[at]] if at in pairs else None) for at, item in enumerate(missed)]
    wrong += [(None, item) for at, item in enumerate(spare) if at not in pairs.values()]
    return FieldMatch(len(wanted), len(given), exact, exact + credit, wrong)


def _without(field: Field, items: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """The items that are left once each of the others has taken one that equals it."""
    unused, left = Counter(map(field.key, others)), []
    for item in items:
        unused[key := field.key(item)] -= 1
        if unused[key] < 0:
            left.append(item)
    return left


def _likest(field: Field, gold: Sequence[Any], said: Sequence[Any]) -> tuple[dict[int, int], float]:
    """The pairing with the greatest total likeness, and that total. Two lone items always pair."""
    if not (gold and said):
        return {}, 0.0
    table = [[field.likeness(one, other) for other in said] for one in gold]
    if len(gold) == len(said) == 1:
        return {0: 0}, table[0][0]
    from scipy.optimize import linear_sum_assignment

    ours, theirs = linear_sum_assignment(table, maximize=True)
    pairs = {int(a): int(b) for a, b in zip(ours, theirs, strict=True) if table[a][b]}
    return pairs, sum(table[a][b] for a, b in pairs.items())
