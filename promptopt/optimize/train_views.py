"""Read-only views of train, for the analyst and for `errors`. Each is bounded in size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Any

from promptopt.data.phrase_index import PhraseIndex, is_term
from promptopt.data.rows import Row
from promptopt.data.text import digest, phrase_places, words
from promptopt.errors import InputError
from promptopt.gate.contamination import content_words
from promptopt.kinds.base import Kind, Mistake
from promptopt.optimize.error_report import (
    SHOWN_CHARACTERS,
    Case,
    ErrorReport,
    excerpt,
    room_for,
    shown_case,
)
from promptopt.task.sampling import balanced

COUNTED_ROWS = 500
"""A phrase in more rows than this is estimated from an even sample of them."""
TREATMENTS = 5
HABITS = 12
EDGE_WORDS = 6


@dataclass(frozen=True)
class Concordance:
    """How train's gold treats a phrase."""

    kind: Kind
    corpus: PhraseIndex

    def search(self, phrase: str, page: int, size: int) -> dict[str, Any]:
        """Rows with the phrase, taken in turn from each way of labelling it, to contrast them."""
        if not words(phrase):
            raise InputError("Search for a phrase with at least one word.")
        total, treated = self._treated(phrase)
        listed, paging = _page(balanced(treated, lambda pair: pair[1], Random(0)), page, size)
        return {
            "phrase": phrase,
            "rows": total,
            "treatments": _tally(total, treated),
            **paging,
            "matches": [
                {**shown_row(self.kind, row, phrase), "treatment": how} for row, how in listed
            ],
        }

    def browse(self, label: str, page: int, size: int) -> dict[str, Any]:
        """Train's rows with their gold, rare labels first. A blank label matches any."""
        if label and label not in (labels := self.kind.shown_labels):
            raise InputError(f"No label {label!r}. The labels are: {', '.join(labels)}.")

        def stratum(row: Row) -> str:
            return self.kind.stratum(row.gold or ())

        def has_label(row: Row) -> bool:
            return label in ("", stratum(row)) or any(
                label == x for _, x in self.kind.mentions(row)
            )

        rows = balanced(filter(has_label, self.corpus.rows), stratum, Random(0))
        listed, paging = _page(rows, page, size)
        return {"rows": len(rows), **paging, "matches": [shown_row(self.kind, r) for r in listed]}

    def treatments(self, phrase: str) -> dict[str, int]:
        return _tally(*self._treated(phrase))

    def shares(self) -> defaultdict[str, float]:
        """Of train's rows, by label. A sample that is even over the labels hides these."""
        shares, rows = defaultdict[str, float](float), self.corpus.rows
        for gold, count in Counter(row.gold for row in rows).items():
            shares[self.kind.stratum(gold or ())] += count / len(rows)
        return shares

    def _treated(self, phrase: str) -> tuple[int, list[tuple[Row, str]]]:
        rows = list(self.corpus.holding(words(phrase)))
        counted = rows[:: len(rows) // COUNTED_ROWS + 1]
        return len(rows), [(row, self.kind.treatment(row, phrase)) for row in counted]


@dataclass(frozen=True)
class ErrorView:
    """An error report, with what the rest of train says about each mistake."""

    report: ErrorReport
    train: Concordance

    def errors(self, category: str, label: str, page: int, size: int) -> dict[str, Any]:
        """The wrong rows with a mistake of this category and label. A blank matches any."""
        if label and label not in (labels := self.train.kind.shown_labels):
            raise InputError(f"No label {label!r}. The labels are: {', '.join(labels)}.")
        seen = sorted({mistake.category for mistake in self.report.mistakes})
        if category and category not in seen:
            raise InputError(
                f"No error here has the category {category!r}. "
                f"The categories found are: {', '.join(seen) or 'none'}."
            )

        def wanted(mistake: Mistake) -> bool:
            labels = ("", mistake.gold_label, mistake.predicted_label)
            return category in ("", mistake.category) and label in labels

        cases = [
            case._replace(mistakes=sorted(case.mistakes, key=wanted, reverse=True))
            for case in self.report.cases
            if any(map(wanted, case.mistakes))
        ]
        listed, paging = _page(cases, page, size)
        shown = [self.shown(case, room_for(size)) for case in listed]
        return {"matching": len(cases), **paging, "errors": shown}

    def shown(self, case: Case, size: int = SHOWN_CHARACTERS) -> dict[str, Any]:
        """With each mistake, how train labels its phrase, which shows if the gold is unusual."""
        shown = shown_case(self.train.kind, case, size)
        for said, mistake in zip(shown["mistakes"], case.mistakes, strict=False):
            if is_term(phrase := mistake.gold_phrase or mistake.predicted_phrase):
                found = self.train.treatments(phrase)
                said |= {"train": found} if sum(found.values()) > 1 else {}
        return shown

    def habits(self) -> dict[str, Any]:
        """What recurs across the errors, which no single page shows."""
        rows = Counter(pair for case in self.report.cases for pair in self._suspects(case))
        recurring = islice(_recurring_phrases(rows), HABITS)
        shares = self.train.shares()
        stratum = self.train.kind.stratum
        sampled = Counter(stratum(row.gold or ()) for row in self.report.evaluation.rows)
        wrong = Counter(stratum(case.row.gold or ()) for case in self.report.cases)
        return {
            "by_gold": [
                {"gold": gold, "wrong": count, "rows": sampled[gold], "share": shares[gold]}
                for gold, count in wrong.most_common(HABITS)
            ],
            "recurring": [
                {"category": c, "phrase": p, "count": count, "train": self.train.treatments(p)}
                for (c, p), count in recurring
            ],
            "edges": _edges(self.report.mistakes),
        }

    def _suspects(self, case: Case) -> list[tuple[str, str]]:
        """The phrases that the mistakes name, and their words; or else those of the row's gold."""
        found: list[tuple[str, str]] = []
        for mistake in (m for m in case.mistakes if m.category not in ("boundary", "unusable")):
            if named := mistake.gold_phrase or mistake.predicted_phrase:
                phrases = [named, *(word for word in content_words(words(named)) if len(word) > 1)]
            else:
                phrases = [phrase for phrase, _ in self.train.kind.mentions(case.row)]
            found += [(mistake.category, p.lower()) for p in phrases if is_term(p)]
        return list(dict.fromkeys(found))


def shown_row(
    kind: Kind, row: Row, phrase: str = "", size: int = SHOWN_CHARACTERS
) -> dict[str, Any]:
    spelt = next((row.text[start:end] for start, end in phrase_places(row.text, phrase)), "")
    return {
        "row": digest(row.text),
        "text": excerpt(row.text, spelt, size),
        "gold": kind.example(row, row.gold or ()),
    }


def _recurring_phrases(rows: Counter[tuple[str, str]]) -> Iterator[tuple[tuple[str, str], int]]:
    """Those that recur, the commonest first, less words that are only part of a listed phrase."""
    told: set[tuple[str, str, int]] = set()
    for (category, phrase), count in rows.most_common():
        if count > 1 and (category, phrase, count) not in told:
            told.update((category, word, count) for word in words(phrase))
            yield (category, phrase), count


def _edges(mistakes: Sequence[Mistake]) -> list[dict[str, Any]]:
    """Boundary mistakes by the way they are off, each with the commonest words at that edge."""
    found: dict[str, Counter[str]] = {}
    for mistake in (m for m in mistakes if m.category == "boundary"):
        for way, word in _overhangs(words(mistake.gold_phrase), words(mistake.predicted_phrase)):
            found.setdefault(way, Counter())[word] += 1
    return [
        {"way": way, "count": seen.total(), "words": dict(seen.most_common(EDGE_WORDS))}
        for way, seen in sorted(found.items(), key=lambda pair: -pair[1].total())
    ]


def _overhangs(gold: list[str], given: list[str]) -> Iterator[tuple[str, str]]:
    """At each edge, the word next to the shared part that only one of the two spans holds."""
    for step, extra, lacking in (
        (1, "starts too early", "starts too late"),
        (-1, "ends too late", "ends too early"),
    ):
        wanted, said = gold[::step], given[::step]
        if not wanted or not said or wanted[0] == said[0]:
            continue
        if wanted[0] in said:
            yield extra, said[said.index(wanted[0]) - 1]
        elif said[0] in wanted:
            yield lacking, wanted[wanted.index(said[0]) - 1]


def _tally(total: int, treated: Sequence[tuple[Row, str]]) -> dict[str, int]:
    """Scaled up to the `total`, of which `treated` may be a sample."""
    counts = Counter(how for _, how in treated).most_common()
    if rare := counts[TREATMENTS:]:
        counts[TREATMENTS:] = [("(all others)", sum(count for _, count in rare))]
    return {how: round(count * total / len(treated)) for how, count in counts}


def _page[T](items: Sequence[T], page: int, size: int) -> tuple[Sequence[T], dict[str, int]]:
    if size < 1:
        raise InputError(f"A page must hold at least one row, not {size}.")
    pages = max(1, -(-len(items) // size))
    if not 1 <= page <= pages:
        raise InputError(f"There is no page {page}. The last is {pages}.")
    return items[(page - 1) * size : page * size], {"page": page, "pages": pages}
