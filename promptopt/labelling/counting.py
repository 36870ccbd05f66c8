"""Counts labelled rows by group and by what they hold, for `summarize` and `prevalence`."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import product
from typing import Any, NamedTuple

from promptopt.data.cells import as_list, as_text, canonical_label, is_list, shown
from promptopt.data.column_names import cell, find_column, listed
from promptopt.errors import InputError

MAX_GROUPS_A_ROW = 1000
PERIODS = {"day": 10, "month": 7, "year": 4}
"""How much of an ISO date names each."""

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ].*)?")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{4}(?: .*)?")
_TWITTER = re.compile(r"\w{3} (\w{3} \d\d) [\d:]{8} [+-]\d{4} (\d{4})")
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3}|\.\d+)?")


class Counted[Found](NamedTuple):
    """The totals of a `Tally`. `with_any` counts the rows that hold at least one thing."""

    found: Counter[Found]
    answered: int
    failed: int
    with_any: int


class Tally[Found: Hashable]:
    """How many rows, or distinct posts, hold each thing."""

    def __init__(self) -> None:
        self._rows: Counter[frozenset[Found] | None] = Counter()
        self._posts: dict[str, frozenset[Found] | None] = {}

    def add(self, found: frozenset[Found] | None, post: str | None = None) -> None:
        """None is a failed row. Rows of one `post` count once, and fail if any of them does."""
        if post is None:
            self._rows[found] += 1
        else:
            earlier = self._posts.get(post, frozenset())
            self._posts[post] = None if found is None or earlier is None else earlier | found

    def __len__(self) -> int:
        return self._rows.total() + len(self._posts)

    def counted(self) -> Counted[Found]:
        outcomes = self._rows + Counter(self._posts.values())
        failed, found = outcomes.pop(None, 0), Counter[Found]()
        for things, times in outcomes.items():
            found.update(dict.fromkeys(things or (), times))
        return Counted(found, outcomes.total(), failed, outcomes.total() - outcomes[frozenset()])


def has_failed(values: Mapping[str, Any]) -> bool:
    return as_text(cell(values, "prediction_status")).strip().lower() == "failed"


class Grouping:
    """The groups that a row falls in. Each of `by` is a column, or `COLUMN:PERIOD` for dates.

    With `dates_by`, a column that plainly holds dates is cut to that period unasked.
    """

    def __init__(
        self,
        by: Sequence[str],
        head: Sequence[Mapping[str, Any]],
        source: object,
        dates_by: str = "",
    ) -> None:
        names = list(dict.fromkeys(name for values in head for name in values))
        self.periods: dict[str, str] = {}
        """By column. Empty where its values are taken as they stand."""
        for given in by:
            name, _, period = given.rpartition(":")
            if period not in PERIODS or find_column(names, given):
                name, period = given, ""
            if (column := find_column(names, name)) is None:
                raise InputError(f"{source}: no column {name!r}. The columns are {listed(names)}.")
            cells = [text for values in head if (text := as_text(values.get(column)).strip())]
            dated = bool(cells) and all(map(_looks_like_a_date, cells))
            self.periods[column] = period or (dates_by if dated else "")

    def of(self, values: Mapping[str, Any], where: str) -> Iterable[tuple[str, ...]]:
        """A cell that lists several values, such as two drugs, counts under each."""
        each, size = [], 1
        for name, period in self.periods.items():
            value = cell(values, name)
            items = as_list(value, where) if is_list(value) else [value]
            texts = {as_text(item).strip() for item in items} or {""}
            if period:
                texts = {text and _iso_date(text, where)[: PERIODS[period]] for text in texts}
            each.append(texts)
            size *= len(texts)
        if size > MAX_GROUPS_A_ROW:
            raise InputError(f"{where}: the row falls in over {MAX_GROUPS_A_ROW:,} groups.")
        return product(*each) if each else ()


def _looks_like_a_date(text: str) -> bool:
    return any(form.fullmatch(text) for form in (_YEAR_FIRST, _YEAR_LAST, _TWITTER))


def _iso_date(text: str, where: str) -> str:
    """The day as written, with no change of time zone. Unix time is read in UTC."""
    try:
        if found := _YEAR_FIRST.fullmatch(text):
            return date(*map(int, found.groups())).isoformat()
        if found := _TWITTER.fullmatch(text):
            return date.strptime(" ".join(found.groups()), "%b %d %Y").isoformat()
        if found := _UNIX_TIME.fullmatch(canonical_label(text)):
            return datetime.fromtimestamp(int(found[1]), UTC).date().isoformat()
    except ValueError:
        pass
    fault = "could have its day or its month first" if _YEAR_LAST.fullmatch(text) else "is no date"
    raise InputError(f"{where}: {shown(text)} {fault}. Write dates as in 2026-03-31.")
