"""Which labelled rows are most worth a person's time."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from promptopt.data.cells import as_text
from promptopt.data.column_names import cell
from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.rows import Row, Value
from promptopt.data.text import digest
from promptopt.kinds.base import Kind
from promptopt.kinds.counts import Counts
from promptopt.labelling.labelled import Labelled, LabelledFile
from promptopt.review.second_opinion import SecondOpinion
from promptopt.review.sheet import Listed

SHORTLIST = 10_000
"""Only so many rows are compared with train and with one another, however long the file."""
LIKENESS = 1.0
"""A row's worth falls by this share of its cosine with the most similar row already chosen."""
SHOWN_FROM = 0.3
"""A sign this strong is given as a reason."""

WEIGHTS = {
    "the labeller is unsure": 1.0,
    "versions disagree": 1.0,
    "the labeller failed": 0.5,
    "similar train rows have another label": 0.5,
    "a rare label": 0.5,
}


class _Candidate(NamedTuple):
    """A row that might be listed, with the signs that its label is wrong."""

    labelled: Labelled
    unsure: float | None
    disputed: bool


def random_rows(rows: Iterable[Labelled], count: int, seed: int) -> list[Listed]:
    """A simple random sample in random order, so that its first rows are one too."""
    dice = Random(seed)
    return [Listed(n, row) for n, row, _ in heapq.nsmallest(count, rows, lambda _: dice.random())]


def hard_rows(
    file: LabelledFile,
    others: Sequence[LabelledFile],
    train: Sequence[Row],
    known: Sequence[Row],
    count: int,
    seed: int,
) -> list[Listed]:
    """The best first. Copies of one another, and of the `known` rows, are left out."""
    kind = file.kind
    sizes = Counter(kind.stratum(row.gold or ()) for row in train)
    rarity = {name: max(0.0, 1 - size * len(sizes) / len(train)) for name, size in sizes.items()}
    candidates = _distinct(_shortlist(file, others, rarity, max(SHORTLIST, 2 * count), seed), known)
    if not candidates:
        return []
    opinion = SecondOpinion(kind, train, [candidate.labelled.row for candidate in candidates])
    signs = np.array(
        [
            _signs(file, candidate, chances, rarity)
            for candidate, chances in zip(candidates, opinion.chances(), strict=True)
        ]
    )
    worth = signs @ np.array([*WEIGHTS.values()]) + 1e-6
    return [
        Listed(*candidates[at].labelled, _reason(signs[at]))
        for at in _varied(worth, opinion.features, count)
    ]


def _shortlist(
    file: LabelledFile,
    others: Sequence[LabelledFile],
    rarity: Mapping[str, float],
    size: int,
    seed: int,
) -> list[_Candidate]:
    """A weighted random sample, by the signs that the file itself gives."""
    kind, dice = file.kind, Random(seed)
    elsewhere = [{digest(row.text): value for _, row, value in other} for other in others]

    def candidate(labelled: Labelled) -> _Candidate:
        _, row, value = labelled
        rivals = [*file.earlier_values(row), *(said.get(digest(row.text)) for said in elsewhere)]
        disputed = value is not None and any(_differ(kind, row, value, other) for other in rivals)
        return _Candidate(labelled, _doubt(row), disputed)

    def priority(found: _Candidate) -> float:
        value = found.labelled.value
        rare = 0.5 if value is None else rarity.get(kind.stratum(value), 1.0)
        return dice.expovariate(0.02 + (found.unsure or 0) + found.disputed + rare / 2)

    return heapq.nsmallest(size, map(candidate, file), priority)


def _differ(kind: Kind, row: Row, value: Value, other: Value | None) -> bool:
    return other not in (None, value) and kind.cells(row, other or ()) != kind.cells(row, value)


def _doubt(row: Row) -> float | None:
    """From 0, to 1 where the labeller's answer is no likelier than not."""
    try:
        confidence = float(as_text(cell(row.columns, "prediction_confidence")))
    except ValueError:
        return None
    return min(1.0, 2 * (1 - confidence)) if 0 <= confidence <= 1 else None


def _distinct(candidates: list[_Candidate], known: Sequence[Row]) -> list[_Candidate]:
    keys = near_duplicate_keys(
        [row.text for row in (*known, *(c.labelled.row for c in candidates))]
    )
    taken, first = set(keys[: len(known)]), dict[str, _Candidate]()
    for key, candidate in zip(keys[len(known) :], candidates, strict=True):
        first.setdefault(key, candidate)
    return [candidate for key, candidate in first.items() if key not in taken]


def _signs(
    file: LabelledFile,
    candidate: _Candidate,
    chances: Mapping[str, float],
    rarity: Mapping[str, float],
) -> list[float]:
    """Each from 0 to 1, in the order of WEIGHTS."""
    value = candidate.labelled.value
    said = None if value is None else file.kind.stratum(value)
    unsure = candidate.unsure
    if unsure is None:
        unsure = 0.0 if file.has_predictions else min(1, 2 * (1 - max(chances.values(), default=1)))
    contrary = 1 - chances.get(said, 0) if chances and said is not None else 0.0
    rare = sum(chance * rarity[name] for name, chance in chances.items())
    if said is not None:
        rare = (rare + rarity.get(said, 1.0)) / 2
    return [unsure, candidate.disputed, said is None and file.has_predictions, contrary, rare]


def _reason(signs: Counts) -> str:
    named = (name for name, sign in zip(WEIGHTS, signs, strict=True) if sign >= SHOWN_FROM)
    return "; ".join(named) or "unlike the other rows"


def _varied(worth: Counts, features: Any, count: int) -> list[int]:
    """Maximal marginal relevance: each choice lowers the worth of the rows that are like it."""
    chosen: list[int] = []
    likeness, by_feature = np.zeros(len(worth)), features.T.tocsr()
    for _ in range(min(count, len(worth))):
        left = worth * (1 - LIKENESS * likeness)
        left[chosen] = -np.inf
        chosen.append(best := int(left.argmax()))
        likeness = np.maximum(likeness, (features[[best]] @ by_feature).toarray()[0])
    return chosen
