"""A post's spans, each coded to a term. Only a chain of tasks gives these: no prompt asks for them.

The gold is the codes of all the post's terms, and a score counts (post, term) pairs.
"""

from typing import Any

import numpy as np

from promptopt.data.cells import as_text
from promptopt.data.rows import Event, Row, Value, codes_in
from promptopt.data.terminology.coded_posts import EVENTS, written_events
from promptopt.kinds.counts import Counts, precision_recall_f
from promptopt.kinds.link.kind import Link


def events_in(value: Value | None) -> list[Event]:
    return [part for part in value or () if isinstance(part, Event)]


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

    def _shown(self, event: Event) -> dict[str, Any]:
        dictionary = self.dictionary()
        if event.code is None:
            term: dict[str, Any] = dict.fromkeys(dictionary.entry(dictionary.current[0].id))
        else:
            term = dictionary.entry(event.code)
        span = {"start": event.start, "end": event.end, "type": event.type}
        return {**span, **term, "confidence": event.confidence}
