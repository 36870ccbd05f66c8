"""Seeded, stratified splits that keep duplicates, near-duplicates and groups together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from promptopt.data.cells import canonical_label
from promptopt.data.columns import column_value
from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.read import labels_of
from promptopt.data.rows import Row
from promptopt.data.text import digest, duplicate_key
from promptopt.errors import InputError

_TRAIN = "train"


@dataclass
class _Unit:
    """Rows that must share a split."""

    keys: set[str] = field(default_factory=set)
    strata: Counter[str] = field(default_factory=Counter)


def make_splits(
    rows: Sequence[Row],
    shares: Mapping[str, float],
    *,
    group: str | None,
    seed: int,
    keep: Sequence[Row] = (),
) -> dict[str, list[str]]:
    """The sorted duplicate keys of each new split. Rows in none of them stay in train.

    So do the duplicates and near-duplicates of the rows in `keep`, with their groups.
    """
    if not shares:
        return {}
    if _TRAIN in shares or not (min(shares.values()) > 0 and sum(shares.values()) < 1):
        raise InputError(f"Split shares must be above 0 and leave some for train: {dict(shares)}.")
    units = _units(rows, group, keep)
    units.sort(key=lambda unit: digest(f"{seed}:{min(unit.keys)}"))
    keys = _assign(units, {_TRAIN: 1 - sum(shares.values()), **dict(sorted(shares.items()))})
    for split, members in keys.items():
        if not members:
            what = f"{group!r} groups" if group else "distinct texts"
            raise InputError(
                f"The {split} split would be empty: {len(rows)} rows make {len(units)} {what}, "
                "too few of each label to share out. Add rows, or give that split its own file."
            )
    return {split: sorted(keys[split]) for split in shares}


def _units(rows: Sequence[Row], group: str | None, keep: Sequence[Row]) -> list[_Unit]:
    keys = near_duplicate_keys([row.text for row in (*rows, *keep)])
    parent = {key: key for key in keys}
    keys, kept_keys = keys[: len(rows)], keys[len(rows) :]

    def root(key: str) -> str:
        while parent[key] != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    first_of_group: dict[str, str] = {}
    for row, key in zip(rows, keys, strict=True):
        if group and (name := canonical_label(column_value(row, group))):
            parent[root(key)] = root(first_of_group.setdefault(name, key))
    units: defaultdict[str, _Unit] = defaultdict(_Unit)
    for row, key in zip(rows, keys, strict=True):
        unit = units[root(key)]
        unit.keys.add(duplicate_key(row.text))
        unit.strata.update(set(labels_of(row)) or {""})
    kept = {*map(root, kept_keys)}
    return [unit for key, unit in units.items() if key not in kept]


def _assign(units: list[_Unit], shares: dict[str, float]) -> dict[str, list[str]]:
    """Assigns the rarest label's units first, each to the split furthest below its share."""
    totals: Counter[str] = Counter()
    for unit in units:
        totals.update(unit.strata)
    rank = {label: n for n, label in enumerate(sorted(totals, key=lambda s: (totals[s], s)))}
    by_rarest: defaultdict[str, list[_Unit]] = defaultdict(list)
    for unit in units:
        by_rarest[min(unit.strata, key=rank.__getitem__)].append(unit)

    keys: dict[str, list[str]] = {split: [] for split in shares}
    held: dict[str, Counter[str]] = {split: Counter() for split in shares}
    for label in rank:
        # Large units go first, so that small ones can even out what they leave.
        waiting = sorted(by_rarest[label], key=lambda unit: unit.strata[label])
        while waiting:
            lacking = [split for split in shares if not held[split][label]]
            choices = lacking[: len(waiting)] if len(waiting) <= len(lacking) else list(shares)
            unit = waiting.pop()
            fill = {s: (held[s][label] + unit.strata[label] / 2) / shares[s] for s in choices}
            split = min(fill, key=fill.__getitem__)
            keys[split] += unit.keys
            held[split].update(unit.strata)
    return keys
