"""Finds train rows whose gold is probably wrong or inconsistent, for `audit`."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple, cast

from promptopt.data.phrase_index import is_term
from promptopt.data.rows import Row
from promptopt.data.text import duplicate_key, words
from promptopt.kinds.base import Kind, SupportsWindows
from promptopt.optimize.train_views import shown_row
from promptopt.program.render import as_json
from promptopt.results import AuditResult, ShownRow, SuspectRow, UsageReport
from promptopt.session import Session
from promptopt.stages.base import PredictContext
from promptopt.stages.train_pool import TrainPool
from promptopt.task.sampling import balanced

log = logging.getLogger(__name__)

USUAL_SHARE, USUAL_ROWS = 0.8, 4
"""A phrase has a usual treatment when this share of its rows, and at least this many, agree."""
NEIGHBOURS, AGREEING = 5, 4
CLASSIFIER_SURE, MODEL_SURE = 0.8, 0.9
MOST_SUSPECTS = 1000
"""Each costs a search of all train for its neighbours."""


class Sign(NamedTuple):
    """One check's reason to doubt a row's gold."""

    row: Row
    check: str
    strength: float
    why: str
    phrase: str = ""
    others: Sequence[Row] = ()
    """Rows to read beside it."""


async def audit(session: Session, limit: int, asked_rows: int) -> AuditResult:
    kind, (ranked, asked) = session.spec.build(), await suspects(session, asked_rows)
    result: AuditResult = {
        "task": session.task,
        "rows": len(session.dataset.train),
        "flagged": len(ranked),
        "counts": dict(Counter(c for found in ranked for c in {s.check: 1 for s in found})),
        "suspects": [_shown(kind, found) for found in ranked[:limit]],
    }
    return {**result, "asked": asked[0], **asked[1]} if asked else result


async def suspects(
    session: Session, asked_rows: int
) -> tuple[list[list[Sign]], tuple[int, UsageReport] | None]:
    """Each doubted row's signs, the strongest first, and the rows and usage of any model asked.

    Only rows that proposers may see are doubted, so that no dev or test text is shown.
    """
    kind, rows = session.spec.build(), session.dataset.train
    train_pool = TrainPool(rows, session.spec.data.columns.group)
    signs = [*duplicates(kind, rows), *unusual_phrases(kind, rows), *neighbours(kind, train_pool)]
    asked = None
    if asked_rows:
        more, count, used = await _ask_model(session, [sign.row for sign in signs], asked_rows)
        signs, asked = [*signs, *more], (count, used)
    by_row: dict[int, list[Sign]] = {}
    for sign in signs:
        by_row.setdefault(id(sign.row), []).append(sign)
    return sorted(by_row.values(), key=_weight, reverse=True), asked


def duplicates(kind: Kind, rows: Sequence[Row]) -> Iterator[Sign]:
    """Of copies with different gold, those outside the majority; all of them if there is none."""
    copies: dict[str, list[Row]] = {}
    for row in rows:
        copies.setdefault(duplicate_key(row.text), []).append(row)
    for group in (group for group in copies.values() if len(group) > 1):
        sides: dict[object, list[Row]] = {}
        for row in group:
            marked = sorted((words(phrase), label) for phrase, label in kind.mentions(row))
            sides.setdefault((kind.stratum(row.gold or ()), repr(marked)), []).append(row)
        ranked = sorted(sides.values(), key=len, reverse=True)
        for side in ranked if len(ranked) > 1 else ():
            rival = ranked[1] if side is ranked[0] else ranked[0]
            if len(rival) >= len(side):
                why = f"{len(rival)} of its {len(group) - 1} copies have {_gold(kind, rival[0])}"
                yield from (Sign(row, "duplicate", 1.0, why, others=rival) for row in side)


def unusual_phrases(kind: Kind, rows: Sequence[Row]) -> Iterator[Sign]:
    """Only where gold marks places in the text: one word seldom settles a whole row's class."""
    if not isinstance(kind, SupportsWindows):
        return
    for phrase, treated in _treated(kind, rows):
        # A phrase that overlaps some other span is neither marked nor passed over.
        treated = {how: r for how, r in treated.items() if how in (*kind.shown_labels, "unmarked")}
        total = sum(map(len, treated.values()))
        usual, most = max(treated.items(), key=lambda pair: len(pair[1]), default=("", []))
        if len(most) < max(USUAL_ROWS, USUAL_SHARE * total):
            continue
        for how, odd in treated.items():
            why = f"{as_json(phrase)} is {how} here, but {usual} in {len(most)} of {total} rows"
            strength = len(most) / (total + 1)
            yield from (Sign(r, "phrase", strength, why, phrase, most) for r in odd if how != usual)


def _treated(kind: Kind, rows: Sequence[Row]) -> Iterator[tuple[str, dict[str, list[Row]]]]:
    """Each term that the gold marks somewhere, with its rows by their treatment, in one pass."""
    spelt = {tuple(words(p)): p for row in rows for p, _ in kind.mentions(row) if is_term(p)}
    sizes = sorted({len(term) for term in spelt})
    treated: dict[tuple[str, ...], dict[str, list[Row]]] = {term: {} for term in spelt}
    for row in rows:
        said = words(row.text)
        runs = {tuple(said[at : at + size]) for size in sizes for at in range(len(said))}
        for term in runs & treated.keys():
            treated[term].setdefault(kind.treatment(row, spelt[term]), []).append(row)
    return ((spelt[term], found) for term, found in treated.items())


def neighbours(kind: Kind, train_pool: TrainPool) -> Iterator[Sign]:
    """Neighbours alone would doubt most rows of a rare label, so a classifier must agree."""
    doubted = sorted(_doubted(kind, train_pool.rows), key=lambda found: -found[2])[:MOST_SUSPECTS]
    if not doubted:
        return
    nearest = train_pool.nearest([row for row, _, _ in doubted], NEIGHBOURS, leave_out=True)
    for (row, other, chance), near in zip(doubted, nearest, strict=True):
        agreeing = [n for n in reversed(near) if kind.stratum(n.gold or ()) == other]
        if len(agreeing) >= AGREEING:
            label = other or (kind.example(row, kind.nothing or ()) or "no label")
            why = f"{len(agreeing)} of the {len(near)} rows most like it have {label}"
            yield Sign(row, "neighbours", chance, why, others=agreeing)


def _doubted(kind: Kind, rows: Sequence[Row]) -> Iterable[tuple[Row, str, float]]:
    """Rows to which a classifier that was trained without them confidently gives another label."""
    from promptopt.scoring.label_noise import FOLDS, cross_predict  # Slow to import.

    golds = [kind.stratum(row.gold or ()) for row in rows]
    common = {name for name, size in Counter(golds).items() if size >= FOLDS}
    if len(common) < 2:
        return []
    kept = [(row, gold) for row, gold in zip(rows, golds, strict=True) if gold in common]
    predicted = cross_predict([row.text for row, _ in kept], [gold for _, gold in kept])
    return [
        (row, label, probability)
        for (row, gold), (label, probability) in zip(kept, predicted, strict=True)
        if label != gold and probability >= CLASSIFIER_SURE
    ]


async def _ask_model(
    session: Session, suspects: Sequence[Row], count: int
) -> tuple[list[Sign], int, UsageReport]:
    """Asks about suspects first. An answer with no probability can only support another check."""
    pipeline, suspected = session.pipeline(session.working), {id(row): row for row in suspects}
    kind, rest = pipeline.kind, (row for row in session.dataset.train if id(row) not in suspected)
    sample = balanced(rest, lambda row: kind.stratum(row.gold or ()), Random(0))
    rows = pipeline.unseen([*suspected.values(), *sample])[:count]
    async with session.models() as models:
        context = PredictContext(
            models, session.model(session.working, session.unedited), on_train=True
        )
        predictions = await pipeline.predict(rows, context)
    if all(prediction.confidence is None for prediction in predictions):
        log.info("The answers have no probabilities, so they only support the other checks.")
    signs = []
    for row, prediction in zip(rows, predictions, strict=True):
        value, confidence = prediction.value, prediction.confidence
        sure = id(row) in suspected if confidence is None else confidence >= MODEL_SURE
        if value is not None and sure and kind.mistakes(row, value):
            why = f"the model gives {as_json(kind.example(row, value))}"
            why += "" if confidence is None else f", with probability {confidence:.2f}"
            signs.append(Sign(row, "model", confidence or 0.0, why))
    return signs, len(rows), models.report()


def _weight(signs: Sequence[Sign]) -> tuple[int, float]:
    return len({sign.check for sign in signs}), max(sign.strength for sign in signs)


def _gold(kind: Kind, row: Row) -> str:
    return as_json(kind.example(row, row.gold or ()))


def _shown(kind: Kind, signs: Sequence[Sign]) -> SuspectRow:
    row = signs[0].row
    return {
        "where": row.where,
        **cast(ShownRow, shown_row(kind, row, signs[0].phrase)),
        "signs": [
            {"check": s.check, "why": s.why, "compare": [other.where for other in s.others[:3]]}
            for s in signs
        ],
    }
