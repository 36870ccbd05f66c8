"""The interface of a task kind: the core that every kind has, and the optional parts.

Code outside this package never asks which kind it holds. It may ask whether a kind has an
optional part, with `isinstance` and one of the protocols below `Kind`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from promptopt.data.cells import as_text, to_json
from promptopt.data.rows import Row, Value
from promptopt.data.terminology.dictionary import Dictionary
from promptopt.errors import InputError
from promptopt.kinds.counts import Counts

UNASKED = "no model was asked"


class Unusable(ValueError):
    """An answer from which no label can be read without guessing."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """What a stage decided about one row."""

    value: Value | None
    """None when the row failed: a failure is never a label."""
    error: str = ""
    confidence: float | None = None
    probabilities: Mapping[str, float] | None = None
    dropped: int = 0
    """Parts of the answer that were thrown away, such as quotes absent from the text."""
    stage: str = ""
    """The stage that decided."""
    repeats: int = 0
    """Calls that had to be made again, whether now or when they were cached."""
    doubtful: bool = False
    """The stage found the row ambiguous, and `value` is only its fallback."""
    steps: tuple[Prediction, ...] = ()
    """The predictions of the inner stages that led to this one, in order."""

    @property
    def unasked(self) -> bool:
        """A placeholder from a dry run. Later stages assume the answer that costs most."""
        return self.error == UNASKED


class Mistake(NamedTuple):
    """One disagreement with the gold. Labels are named as the prompt names them."""

    category: str
    gold_label: str = ""
    predicted_label: str = ""
    gold_phrase: str = ""
    predicted_phrase: str = ""


class Question(NamedTuple):
    """A column of a review sheet, which a person fills in."""

    name: str
    hint: str
    """What to write in it."""
    choices: tuple[str, ...] = ()
    """Every possible answer, if there is a fixed list of them."""
    span_types: tuple[str, ...] = ()
    """If it holds spans, as `data.span_cells` writes them."""


class Kind(Protocol):
    """What a task predicts: how a value is asked for, read, scored, stored and written out.

    A kind subclasses this, and may keep the methods that have a body.
    """

    name: str
    labels: tuple[str, ...]
    """As the data names them."""
    shown_labels: tuple[str, ...]
    """The same labels as the prompt names them."""
    schema: Mapping[str, Any]
    """The JSON schema of a model's answer."""
    example_schema: Mapping[str, Any]
    """The JSON schema of an example's answer in a prompt program."""
    choices: tuple[str, ...]
    """Every possible answer, if there is a fixed list of them."""
    template_values: Mapping[str, Any]
    """The variables that this kind gives to a prompt's template."""
    default_metric: str
    default_recipe: str
    nothing: Value | None
    """The value that means "nothing found", if the kind has one."""

    def fit(self, row: Row) -> Row:
        """Reads the row's gold as one of this kind's values. Raises InputError if it is none."""

    def stratum(self, value: Value) -> str:
        """The label by which a row with this value is stratified; empty for "nothing found"."""

    def show(self, row: Row) -> str:
        """The row's text as the model reads it."""

    def answer_tokens(self, row: Row) -> int:
        """A limit on output tokens that any sensible answer fits."""

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        """The answer that stands for `value`, in the shape of `schema`."""

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        """A model's decoded answer as a prediction. Raises Unusable."""

    def example(self, row: Row, value: Value) -> Any:
        """The answer that stands for `value`, in the shape of `example_schema`."""

    def read_example(self, answer: Any, text: str) -> Value:
        """An example's answer, held strictly to `example_schema` and its text. Raises Unusable."""

    def counts(self, row: Row, value: Value | None) -> Counts:
        """The row's counts for each label. A failed row (value None) misses all its gold."""

    def failure_penalty(self, row: Row) -> Counts:
        """One false positive if the row has nothing to miss, so that failing never pays."""

    def metrics(self, counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
        """Every metric of summed counts. Leading axes, such as bootstrap draws, are kept."""

    def label_metrics(self, counts: Counts) -> dict[str, Counts]:
        """Metrics with one value for each label."""

    def mistakes(self, row: Row, value: Value) -> list[Mistake]: ...

    def output(self, value: Value | None) -> dict[str, Any]:
        """The predicted column that `label` writes."""

    def read_output(self, cell: object, row: Row) -> Value:
        """The prediction for `row` in one cell of a prediction file."""

    def dump(self, value: Value) -> Any:
        """The value in a form that `json.dumps` takes."""
        return value

    def load(self, stored: Any) -> Value:
        """The value again, from what `dump` gave after a round trip through JSON."""

    def mentions(self, row: Row) -> Iterator[tuple[str, str]]:
        """The phrases that the row's gold ties to a label, each with its shown label.

        Cue phrases are mined from these, so a kind that yields none gets no cue phrases.
        """
        yield from ()

    def labelled_ranges(self, row: Row) -> list[tuple[int, int]]:
        """The offsets of the parts of the text that the gold labels, if it labels parts."""
        return []

    def treatment(self, row: Row, phrase: str) -> str:
        """How the gold labels a phrase that occurs in the row, in words that many rows share."""
        return str(self.example(row, () if row.gold is None else row.gold))

    def constants(self, golds: Sequence[Value]) -> Sequence[Value | None]:
        """The answers that may score best if given for every row, whatever its text."""
        return []

    def categories(self, value: Value) -> frozenset[str]:
        """The names under which `prevalence` counts a row with this value."""
        return frozenset(filter(None, [self.stratum(value)]))

    @property
    def known_categories(self) -> tuple[str, ...]:
        """Every category, if they are few enough to list. Or else only those found are listed."""
        return ()

    @property
    def questions(self) -> tuple[Question, ...]:
        return (Question("answer", "Write the answer in JSON, as in the prompt's examples."),)

    def cells(self, row: Row, value: Value) -> dict[str, str]:
        """The value as a person would write it, by the name of each question."""
        return {"answer": to_json(self.example(row, value))}

    def read_cells(self, cells: Mapping[str, object], row: Row) -> Value:
        """The gold that a person has written, in cells that are not empty. Raises InputError."""
        try:
            return self.read_example(json.loads(as_text(cells["answer"])), row.text)
        except ValueError as fault:
            raise InputError(f"{row.where}: the answer cannot be read: {fault}") from None


@runtime_checkable
class SupportsWindows(Protocol):
    """A kind whose values can be cut to a window of the text, and put together again."""

    def cut(self, value: Value, start: int, end: int) -> Value: ...

    def join(self, parts: Sequence[tuple[int, int, Value]]) -> Value:
        """Each part is a window's start, where the next window starts, and its value."""


@runtime_checkable
class SupportsThreshold(Protocol):
    """A kind that can decide by a probability in place of the model's own answer."""

    def chance(self, prediction: Prediction) -> float | None:
        """The probability of the positive class, if there is one class to set it against."""

    def at_threshold(self, prediction: Prediction, threshold: float) -> Prediction: ...


@runtime_checkable
class LinkKind(Kind, Protocol):
    """A kind whose values are codes from a dictionary."""

    level: str | None
    """With MedDRA, the level at which codes are compared: `llt` or `pt`."""

    def dictionary(self) -> Dictionary: ...

    def concept(self, code: str) -> str:
        """Equal for the codes that score alike, such as the LLTs of one PT."""

    def accepts(self, gold: Value | None, code: str) -> bool: ...

    def ranking(self, keep: int) -> LinkKind:
        """For a prompt that gives back up to `keep` of a row's candidates, in order."""

    def naming(self) -> Kind:
        """For a prompt that names a term from memory."""

    def describing(self) -> Kind:
        """For a prompt that describes a phrase in one line."""

    def events(self) -> LinkKind:
        """For a chain that codes every span of a post, with the same dictionary and level."""


def closed_object(properties: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON schema in the strict form that providers ask for."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }
