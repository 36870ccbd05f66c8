"""A row of a corpus, whichever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from promptopt.data.text import Offsets, tokenize


class Span(NamedTuple):
    """Character offsets into the untouched text; `end` is exclusive."""

    start: int
    end: int
    type: str


Value = str | tuple[Span, ...]
"""What a row is labelled with: a class, or its spans in order."""


@dataclass(frozen=True, slots=True)
class Row:
    text: str
    gold: Value | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The file's own columns, named and valued exactly as given."""
    given_tokens: Offsets | None = None
    """Where each token lies in `text`, when the file came tokenised."""
    where: str = ""
    """File and line, for messages."""

    @property
    def tokens(self) -> Offsets:
        return tokenize(self.text) if self.given_tokens is None else self.given_tokens
