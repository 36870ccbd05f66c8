"""Defines a row of a corpus and its gold, whichever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from promptopt.data.cells import to_json
from promptopt.data.text import Offsets, tokenize


class Span(NamedTuple):
    """Character offsets into the untouched text; `end` is exclusive."""

    start: int
    end: int
    type: str


type Codes = tuple[str, ...]
"""Ids in a dictionary. As gold, any one is right; as a prediction, the likeliest comes first."""


class Event(NamedTuple):
    """A span with the code of its term, which is None if no term fits."""

    start: int
    end: int
    type: str
    code: str | None
    confidence: float | None


class Labels(tuple[str, ...]):
    """The labels of a row that may have any number of them."""

    __slots__ = ()


class Fields(str):
    """A record, as JSON text. Like any other value, it can then be hashed, compared and stored."""

    __slots__ = ()

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Fields:
        return cls(to_json(record))


type Value = str | tuple[Span, ...] | Codes | tuple[Event, ...]
"""What a row is labelled with: a class or `Fields`, its spans in order, its `Labels` or a mention's
codes, or its events."""


def spans_in(value: Value | None) -> tuple[Span, ...]:
    return tuple(part for part in value or () if isinstance(part, Span))


def codes_in(value: Value | None) -> Codes:
    return cast(Codes, value or ())


@dataclass(frozen=True, slots=True)
class Row:
    """One text, with its gold if it has any."""

    text: str
    gold: Value | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The file's own columns, named and valued exactly as given."""
    given_tokens: Offsets | None = None
    """Where each token lies in `text`, when the file came tokenised."""
    where: str = ""
    """File and line, for messages."""
    candidates: Codes = ()
    """The terms that a re-ranker is to put in order."""

    @property
    def tokens(self) -> Offsets:
        return tokenize(self.text) if self.given_tokens is None else self.given_tokens
