"""An order for rows in which the first few, however many are taken, make a good sample."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from math import sqrt


def rare_first[T](items: Sequence[T], stratum: Callable[[T], Hashable]) -> list[T]:
    """Deals from each stratum at a pace that grows as the square root of its size.

    A rare label then gets more of a sample than its share, though less than an equal part. Items
    of one stratum keep their order.
    """
    strata = [stratum(item) for item in items]
    sizes, dealt, turns = Counter(strata), Counter[Hashable](), []
    for name in strata:
        turns.append((dealt[name] + 0.5) / sqrt(sizes[name]))
        dealt[name] += 1
    return [items[at] for at in sorted(range(len(items)), key=turns.__getitem__)]
