"""Seeded samples that take about as many rows of a rare label as of a common one."""

from collections.abc import Callable, Hashable, Iterable
from itertools import chain, zip_longest
from random import Random


def balanced[T](
    items: Iterable[T], stratum: Callable[[T], Hashable], random: Random, skip: int = 0
) -> list[T]:
    """All the items, shuffled and dealt in turn from each stratum. Take from the front.

    `skip` moves about that many to the back, evenly, so that a rare stratum comes round again.
    """
    strata: dict[Hashable, list[T]] = {}
    for item in items:
        strata.setdefault(stratum(item), []).append(item)
    piles = list(strata.values())
    random.shuffle(piles)
    for pile in piles:
        random.shuffle(pile)
        cut = -(-skip // len(piles)) % len(pile)
        pile[:] = pile[cut:] + pile[:cut]
    return [item for item in chain.from_iterable(zip_longest(*piles)) if item is not None]
