"""Distinct posts by term, and by any columns, in what a chain has labelled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from promptopt.data.cells import as_text, is_empty
from promptopt.data.column_names import cell, find_column, listed
from promptopt.data.columns import FileSample
from promptopt.data.records import Record, read_records
from promptopt.data.terminology.coded_posts import EVENTS, written_events
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.labelling.counting import Grouping, Tally, has_failed
from promptopt.results import DictionaryInfo, GroupCounts, PostCounts, SummarizeResult, TermCount

LEVELS = {"term": ("id", "term"), "pt": ("pt_id", "pt"), "soc": ("soc_id", "soc")}
ANY_EVENT, NO_TERM = "(any event)", "(no term)"

_FIGURES = ("id", "term", "posts", "labelled", "failed", "share")

type _IdAndName = tuple[str | None, str]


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
    head = FileSample(source, records)
    if not head.records:
        raise InputError(f"{source}: there are no rows to count.")
    if not find_column(head.names, EVENTS):
        raise InputError(
            f"{source}: no column {EVENTS!r}. `label` writes it for a spans task and a link task "
            "together."
        )
    grouping = Grouping(by, [record.values for record in head.records], source)
    by = [*grouping.periods]
    identity = [_column(head, distinct)] if distinct else _identity(head, by)
    groups: dict[tuple[str, ...], Tally[_IdAndName]] = defaultdict(Tally)
    whole, rows = Tally[_IdAndName](), 0
    for record in chain(head.records, records):
        rows += 1
        post, events = _post(record, identity, rows), _events(record)
        level = level or next(("pt" if "pt" in e else "term" for e in events or ()), None)
        terms = frozenset(_term(event, level or "term", record.where) for event in events or ())
        for tally in (whole, *(groups[key] for key in grouping.of(*record))):
            tally.add(None if events is None else terms, post)
    ranked = sorted(groups, key=lambda key: (-len(groups[key]), key))
    counted: list[GroupCounts] = [
        {"values": dict(zip(by, key, strict=True)), **_figures(groups[key])} for key in ranked
    ]
    total = _figures(whole)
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


def _figures(tally: Tally[_IdAndName]) -> PostCounts:
    """A post with any failed row is in no count: its events are unknown."""
    counts, labelled, failed, with_events = tally.counted()
    ranked = sorted(counts, key=lambda t: (t[0] is None, -counts[t], t[1], t[0]))
    return {
        "labelled": labelled,
        "failed": failed,
        "with_events": with_events,
        "terms": [{"id": t[0], "term": t[1], "posts": counts[t]} for t in ranked],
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


def _column(head: FileSample, name: str) -> str:
    if (found := find_column(head.names, name)) is None:
        raise InputError(
            f"{head.source}: no column {name!r}. The columns are {listed(head.names)}."
        )
    return found


def _identity(head: FileSample, by: Sequence[str]) -> list[str]:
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


def _events(record: Record) -> list[Mapping[str, Any]] | None:
    """None if the row failed."""
    if has_failed(record.values):
        return None
    return written_events(cell(record.values, EVENTS), record.where)


def _term(event: Mapping[str, Any], level: str, where: str) -> _IdAndName:
    code, name = LEVELS[level]
    if is_empty(event["id"]):
        return None, NO_TERM
    if is_empty(event.get(code)):
        raise InputError(
            f"{where}: the event has no {level}, which only MedDRA gives. Use --level term."
        )
    return as_text(event[code]), as_text(event.get(name))
