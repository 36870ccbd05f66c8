"""Notes on what reading left out or converted. `init` lists them; other commands log them."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(message: str) -> None:
    if (notes := _collected.get()) is None:
        log.info("%s", message)
    elif message not in notes:  # A file is read once for its columns, and again for its rows.
        notes.append(message)


def note_left_out(source: str, counts: Counter[str]) -> None:
    """The keys are plural nouns, such as "relations"."""
    if parts := [f"{what} ({count:,})" for what, count in counts.items() if count]:
        note(f"{source}: left out {', '.join(parts)}.")


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """The notes made in this block go to the list, and are not logged."""
    notes: list[str] = []
    with _collected.set(notes):
        yield notes
