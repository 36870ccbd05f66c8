"""A post's spans, each coded to a term. Only a chain of tasks gives these: no prompt asks for them.

The gold is the codes of all the post's terms, and a score counts (post, term) pairs.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from promptopt.data.cells import as_text
from promptopt.data.column_names import find_column
from promptopt.data.rows import Event, Row, Value, codes_in
from promptopt.data.span_cells import NONE, SEPARATOR
from promptopt.data.terminology.coded_posts import EVENTS, written_events
from promptopt.kinds.base import Kind, Question
from promptopt.kinds.counts import Counts, precision_recall_f
from promptopt.kinds.link.kind import Link

ANY_TERM = "(any term)"


def events_in(value: Value | None) -> list[Event]:
    return [part for part in value or () if isinstance(part, Event)]


def kind_of_output(kind: Kind, names: Iterable[str]) -> Kind:
    """For a file with these columns: `kind`, or the chain's if a chain that ends in it wrote it."""
    return kind.events() if isinstance(kind, Link) and find_column(names, EVENTS) else kind


def _codes(value: Value) -> list[str]:
    """Of gold, which is codes, or of a prediction, which is events."""
    codes = (part.code if isinstance(part, Event) else str(part) for part in value)
    return list(dict.fromkeys(filter(None, codes)))


class Events(Link):
    """Scores and writes the coded spans of a whole post."""

    name = "events"
    default_metric = "f1"

    def counts(self, row: Row, value: Value | None) -> Counts:
        """A term counts once in a post, however many spans name it. Offsets play no part."""
        gold = {self.concept(code): code for code in codes_in(row.gold)}
        said = {self.concept(e.code): e.code for e in events_in(value) if e.code is not None}
        # Through other ids, one term can answer to two codes, or two terms to one.
        right = sum(self.accepts(row.gold, code) for code in said.values())
        found = sum(any(self.accepts((g,), c) for c in said.values()) for g in gold.values())
        return np.array([[min(right, found), len(said), len(gold)]], float)

    def failure_penalty(self, row: Row) -> Counts:
        return np.array([[0, not row.gold, 0]], float)

    def metrics(self, counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
        return precision_recall_f(counts.sum(axis=-2), beta)

    def label_metrics(self, counts: Counts) -> dict[str, Counts]:
        return {**precision_recall_f(counts), "support": counts[..., -1]}

    def load(self, stored: Any) -> Value:
        return tuple(Event(*event) for event in stored)

    def output(self, value: Value | None) -> dict[str, Any]:
        events = None if value is None else [*map(self._shown, events_in(value))]
        return {EVENTS: events}

    def read_output(self, cell: object, row: Row) -> Value:
        """Only the codes are scored, so only they are read."""
        codes = (as_text(event["id"]).strip() for event in written_events(cell, row.where))
        return tuple(Event(0, 0, "", code, None) for code in self._spelt([*filter(None, codes)]))

    def categories(self, value: Value) -> frozenset[str]:
        names = [*map(self._concept_name, _codes(value))]
        return frozenset([*names, ANY_TERM] if names else [])

    @property
    def questions(self) -> tuple[Question, ...]:
        hint = "Write each term's name or id, with | between them, or write none."
        return (Question("terms", hint),)

    def cells(self, row: Row, value: Value) -> dict[str, str]:
        return {"terms": SEPARATOR.join(map(self._written, _codes(value))) or NONE}

    def _shown(self, event: Event) -> dict[str, Any]:
        dictionary = self.dictionary()
        if event.code is None:
            term: dict[str, Any] = dict.fromkeys(dictionary.entry(dictionary.current[0].id))
        else:
            term = dictionary.entry(event.code)
        span = {"start": event.start, "end": event.end, "type": event.type}
        return {**span, **term, "confidence": event.confidence}
