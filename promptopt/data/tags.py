"""Converts between spans and one tag for each token."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from promptopt.data.cells import as_list, is_empty, shown
from promptopt.data.offsets import span_from_item
from promptopt.data.rows import Row, Span
from promptopt.data.text import Offsets
from promptopt.errors import InputError

_TAG = re.compile(r"O|[BIESLUM][-_]\S.*|[BIES]")
_AS_BIOES = {"L": "E", "U": "S", "M": "I"}
_FEATURES = re.compile(r"\w\w+=")
_TAG_IN_FEATURES = re.compile(r"(?:^|\|)(?:ner?|name)=([^|]+)", re.IGNORECASE)
_UNTYPED = "entity"
"""The type of a span whose tags are a bare B and I."""


def is_tag(tag: object) -> bool:
    return isinstance(tag, str) and _TAG.fullmatch(tag.strip()) is not None


type TagSpelling = Callable[[str], str]
"""Rewrites a file's tag in the usual way, as B-ADR."""


def tag_spelling(column: Sequence[str]) -> TagSpelling | None:
    """For a column with one value for each token. None if it holds no tags."""
    respelt = [*map(_respelt, column)]
    # Without a single entity, a column of underscores or of features is just that.
    is_marked = any(tag != "O" and is_tag(tag) for tag in respelt) or "O" in column
    return _respelt if is_marked and _are_tags(respelt) else None


def bare_type_spelling(column: Sequence[str]) -> TagSpelling | None:
    """For a column that marks tokens with O or with a type alone, such as ADR."""
    if 3 * column.count("O") <= len(column) or any(map(str.isdigit, column)):
        return None
    return lambda tag: tag if tag == "O" or "-" in tag[1:2] else f"I-{tag}"


def _are_tags(column: Sequence[str]) -> bool:
    """A few may be mistyped."""
    others = [value for value in column if value != "O"]
    tags = list(filter(is_tag, others))
    # Letters alone may be words, and mistakes in a column of tags are fewer than its tags.
    is_marked = len(others) < len(column) or any(len(tag) > 1 for tag in tags)
    return is_marked and 2 * len(tags) >= len(others)


def _respelt(tag: str) -> str:
    """Reads `_` and `o` as O, and `b-ADR`, `ADR-B` and CoNLL-U's `NER=B-ADR` as B-ADR."""
    if is_tag(tag):
        return tag
    if _FEATURES.match(tag):
        return found[1] if (found := _TAG_IN_FEATURES.search(tag)) else "O"
    if tag in ("_", "o"):
        return "O"
    if tag[:2] in ("b-", "i-", "e-", "s-"):
        return tag[0].upper() + tag[1:]
    return f"{tag[-1]}-{tag[:-2]}" if tag[-2:] in ("-B", "-I", "-E", "-S") else tag


def check_tag(tag: object, where: str) -> None:
    if not is_tag(tag):
        remedy = "Replace tag numbers with their names" if str(tag).isdigit() else "Write tags"
        raise InputError(f"{where}: {shown(tag)} is not a tag. {remedy}, as O, B-TYPE or I-TYPE.")


def spans_from_tags(tags: Sequence[str], tokens: Offsets, where: str = "tags") -> tuple[Span, ...]:
    """Reads BIO, IO, BIOES, BILOU and BMES. An `I-` with no open span of its type starts one."""
    if len(tags) != len(tokens):
        raise InputError(f"{where}: there are {len(tags)} tags for {len(tokens)} tokens.")
    for tag in tags:
        check_tag(tag, where)
    from seqeval.metrics.sequence_labeling import get_entities

    bioes = [
        tag if tag == "O" else f"{_AS_BIOES.get(tag[0], tag[0])}-{tag[2:] or _UNTYPED}"
        for tag in map(str.strip, tags)
    ]
    return tuple(
        Span(tokens[first][0], tokens[last][1], kind) for kind, first, last in get_entities(bioes)
    )


def tags_from_spans(spans: Iterable[Span], tokens: Offsets) -> list[str]:
    """BIO tags. A span takes each token that it touches, unless an earlier span has it."""
    starts, ends = [start for start, _ in tokens], [end for _, end in tokens]
    tags = ["O"] * len(tokens)
    free = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.type)):
        first, stop = max(free, bisect_right(ends, span.start)), bisect_left(starts, span.end)
        if first < stop:
            tags[first:stop] = [f"B-{span.type}"] + [f"I-{span.type}"] * (stop - first - 1)
            free = stop
    return tags


def parse_spans(value: object, row: Row) -> tuple[Span, ...]:
    """The spans in a cell that holds either offsets into `row.text`, or a tag for each token."""
    if is_empty(value):
        raise InputError(f"{row.where}: the spans are missing. Write [] for a row that has none.")
    items = as_list(value, row.where)
    if items and isinstance(items[0], str | int):
        check_tag(items[0], row.where)
        return spans_from_tags(items, row.tokens, row.where)
    return tuple(sorted({span_from_item(item, row.text, row.where) for item in items}))


def tokens_for(row: Row, spans: Iterable[Span]) -> Offsets:
    """The file's own tokens, or else ours, cut so that no span starts or ends inside one."""
    if row.given_tokens is not None:
        return row.given_tokens
    edges = sorted({edge for span in spans for edge in (span.start, span.end)})
    tokens: list[tuple[int, int]] = []
    for start, end in row.tokens:
        tokens += pairwise(
            [start, *edges[bisect_right(edges, start) : bisect_left(edges, end)], end]
        )
    return tuple(tokens)
