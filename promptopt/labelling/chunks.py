"""The rows that still need a label, in chunks that are asked and saved as one."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from promptopt.data.rows import Row
from promptopt.labelling.input import SpooledInput
from promptopt.labelling.journal import Journal

CHUNK_ROWS = 64
CHUNK_CHARACTERS = 500_000


@dataclass
class Chunk:
    """Rows that are predicted and saved together. `attempt` counts their earlier failures."""

    attempt: int
    numbers: list[int] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    copies: list[int] = field(default_factory=list)
    """The input rows that each stands for, duplicates included."""
    characters: int = 0


def waiting_chunks(source: SpooledInput, journal: Journal, pack: int) -> Iterator[Chunk]:
    """A chunk is saved whole, so a resumed job cuts the rest at the same places.

    Its packs are then the same requests as before, and the answer cache replays them.
    """
    size = -(-CHUNK_ROWS // pack) * pack
    filling: dict[int, Chunk] = {}
    for page in source.pages():
        for number, (attempt, copies) in journal.waiting(page).items():
            if (chunk := filling.get(attempt)) is None:
                chunk = filling[attempt] = Chunk(attempt)
            row = source.seen(page[number - page[0].number].row)
            chunk.numbers.append(number)
            chunk.rows.append(row)
            chunk.copies.append(copies)
            chunk.characters += len(row.text)
            if len(chunk.rows) == size or chunk.characters >= CHUNK_CHARACTERS:
                yield filling.pop(attempt)
    yield from filling.values()
