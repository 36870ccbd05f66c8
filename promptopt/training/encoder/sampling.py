"""Which examples an encoder sees, and in which batches. The whole plan is drawn from a seed."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched
from random import Random
from typing import NamedTuple

MOST_REPEATS = 4
"""The most draws of one example in an epoch, so that a few positives are not learnt by heart."""

NEGATIVES_PER_POSITIVE = 70 / 30
_SORTED_BATCHES = 16


class EncoderExample(NamedTuple):
    """A text to train on, with its class and language."""

    text: str
    target: int
    """The model's output. In a task with a negative class, that is zero."""
    language: str


def downsampled(examples: Sequence[EncoderExample], random: Random) -> list[EncoderExample]:
    """Every positive, and negatives at 70 to 30 within each language, as far as it has them."""
    positives = Counter(example.language for example in examples if example.target)
    room = {
        language: round(count * NEGATIVES_PER_POSITIVE) for language, count in positives.items()
    }
    kept = []
    for example in random.sample(examples, len(examples)):
        if not example.target:
            room[example.language] = room.get(example.language, 0) - 1
        if example.target or room[example.language] >= 0:
            kept.append(example)
    return kept


def balanced_epoch(examples: Sequence[EncoderExample], random: Random) -> list[int]:
    """As many draws as examples, even over each language's classes as far as MOST_REPEATS lets."""
    cells: dict[tuple[str, int], list[int]] = {}
    for index, example in enumerate(examples):
        cells.setdefault((example.language, example.target), []).append(index)
    drawn: list[int] = []
    for done, cell in enumerate(sorted(cells.values(), key=len)):
        even = (len(examples) - len(drawn)) // (len(cells) - done)
        whole, rest = divmod(min(even, MOST_REPEATS * len(cell)), len(cell))
        drawn += cell * whole + random.sample(cell, rest)
    return drawn


def batches(
    epoch: Sequence[int], lengths: Sequence[int], size: int, random: Random
) -> list[list[int]]:
    """Similar lengths go together to save padding. Sorting only in groups keeps them random."""
    order = random.sample(epoch, len(epoch))
    found: list[list[int]] = []
    for group in batched(order, size * _SORTED_BATCHES, strict=False):
        found += map(list, batched(sorted(group, key=lengths.__getitem__), size, strict=False))
    return random.sample(found, len(found))
