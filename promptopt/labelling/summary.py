"""Distinct posts by term, and by any columns, in what a chain has labelled."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path
from typing import Any

from promptopt.data.cells import as_list, as_text, is_empty, is_list
from promptopt.data.column_names import cell, find_column, listed
from promptopt.data.columns import Head
from promptopt.data.records import Record, read_records
from promptopt.data.terminology.coded_posts import EVENTS, written_events
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.results import DictionaryInfo, GroupCounts, PostCounts, SummarizeResult, TermCount

LEVELS = {"term": ("id", "term"), "pt": ("pt_id", "pt"), "soc": ("soc_id", "soc")}
ANY_EVENT, NO_TERM = "(any event)", "(no term)"
MAX_GROUPS_A_ROW = 1000

_FIGURES = ("id", "term", "posts", "labelled", "failed", "share")

type Term = tuple[str | None, str]


@dataclass
class _Group:
    terms: dict[str, set[Term]] = field(default_factory=dict)
    """By post."""
    failed: set[str] = field(default_factory=set)

    def figures(self) -> PostCounts:
        """A post with any failed row is in no count: its events are unknown."""
        known = [terms for post, terms in self.terms.items() if post not in self.failed]
        counts = Counter(term for terms in known for term in terms)
        ranked = sorted(counts, key=lambda t: (t[0] is None, -counts[t], t[1], t[0]))
        return {
            "labelled": len(known),
            "failed": len(self.failed),
            "with_events": sum(map(bool, known)),
            "terms": [{"id": t[0], "term": t[1], "posts": counts[t]} for t in ranked],
        }


def summarize(
    source: str | Path,
    by: Sequence[str],
    level: str | None,
    distinct: str | None,
    dictionary: DictionaryInfo | None,
) -> SummarizeResult:
    if level not in (None, *LEVELS):
        raise InputError(f"--level must be one of {', '.join(LEVELS)}, not {level!r}.")
    records = read_records(source)
    head = Head(source, records)
    if not head.records:
        raise InputError(f"{source}: there are no rows to count.")
    if not find_column(head.names, EVENTS):
        raise InputError(
            f"{source}: no column {EVENTS!r}. `label` writes it for a spans task and a link task "
            "together."
        )
    by = list(dict.fromkeys(_column(head, name) for name in by))
    identity = [_column(head, distinct)] if distinct else _identity(head, by)
    groups: dict[tuple[str, ...], _Group] = defaultdict(_Group)
    whole, rows = _Group(), 0
    for record in chain(head.records, records):
        rows += 1
        post, events = _post(record, identity, rows), _events(record)
        level = level or next(("pt" if "pt" in e else "term" for e in events or ()), None)
        terms = {_term(event, level or "term", record.where) for event in events or ()}
        for group in (whole, *(groups[key] for key in _keys(record, by))):
            group.terms.setdefault(post, set()).update(terms)
            if events is None:
                group.failed.add(post)
    ranked = sorted(groups, key=lambda key: (-len(groups[key].terms), key))
    counted: list[GroupCounts] = [
        {"values": dict(zip(by, key, strict=True)), **groups[key].figures()} for key in ranked
    ]
    total = whole.figures()
    return {
        "dictionary": dictionary,
        "rows": rows,
        "distinct": identity,
        "level": level or "term",
        "by": by,
        **total,
        "groups": counted,
        "table": [*_flat(counted or [{"values": {}, **total}])],
    }


def _flat(groups: Sequence[GroupCounts]) -> Iterator[dict[str, Any]]:
    """A line for each group and term. Every group has one for any event, so none is absent."""
    for group in groups:
        values = group["values"]
        named = {f"by_{name}" if name in _FIGURES else name: v for name, v in values.items()}
        labelled, failed = group["labelled"], group["failed"]
        any_event: TermCount = {"id": None, "term": ANY_EVENT, "posts": group["with_events"]}
        for term in (any_event, *group["terms"]):
            share = round(term["posts"] / labelled, 6) if labelled else None
            yield {**named, **term, "labelled": labelled, "failed": failed, "share": share}


def _column(head: Head, name: str) -> str:
    if (found := find_column(head.names, name)) is None:
        raise InputError(
            f"{head.source}: no column {name!r}. The columns are {listed(head.names)}."
        )
    return found


def _identity(head: Head, by: Sequence[str]) -> list[str]:
    """Ids may repeat by accident, so rows are one post only if their texts agree too."""
    texts = head.free("text", {}) or head.free("tokens", {})
    if not texts:
        raise InputError(
            f"{head.source}: cannot tell which column holds the post. Name the column that tells "
            f"posts apart with --distinct. The columns are {listed(head.names)}."
        )
    return [*(name for name in head.free("id", {}) if name not in by), *texts]


def _post(record: Record, identity: Sequence[str], number: int) -> str:
    """Rows that leave the columns empty are not thereby one post."""
    values = [as_text(cell(record.values, name)).strip() for name in identity]
    return digest(repr(values if any(values) else number))


def _keys(record: Record, by: Sequence[str]) -> Iterable[tuple[str, ...]]:
    """A cell that lists several values, such as two drugs, counts under each."""
    each, size = [], 1
    for value in (cell(record.values, name) for name in by):
        items = as_list(value, record.where) if is_list(value) else [value]
        each.append({as_text(item).strip() for item in items} or {""})
        size *= len(each[-1])
    if size > MAX_GROUPS_A_ROW:
        raise InputError(f"{record.where}: the row falls in over {MAX_GROUPS_A_ROW:,} groups.")
    return product(*each) if by else ()


def _events(record: Record) -> list[Mapping[str, Any]] | None:
    """None if the row failed."""
    if as_text(cell(record.values, "prediction_status")).strip().lower() == "failed":
        return None
    return written_events(cell(record.values, EVENTS), record.where)


def _term(event: Mapping[str, Any], level: str, where: str) -> Term:
    code, name = LEVELS[level]
    if is_empty(event["id"]):
        return None, NO_TERM
    if is_empty(event.get(code)):
        raise InputError(
            f"{where}: the event has no {level}, which only MedDRA gives. Use --level term."
        )
    return as_text(event[code]), as_text(event.get(name))
