"""Reads spans from a model's answer: quotes, token indices, or BIO tags."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from promptopt.data.rows import Row, Span
from promptopt.data.tags import spans_from_tags
from promptopt.data.text import fold, words
from promptopt.kinds.base import Prediction, Unusable
from promptopt.kinds.spans.align import align, snap, without_overlaps

MIN_OVERLAP = 0.3
"""Indices are believed when their words and the quoted words overlap by more than this."""

_LIST_KEYS = ("entities", "spans", "tags")
_TAG = re.compile(r"O|[BI]-.+")


class _Claim(NamedTuple):
    quote: str
    label: str | None
    """None for a type that the task does not have."""
    indices: Any = None


def read_spans(answer: Any, row: Row, labels: Sequence[str], *, indexed: bool) -> Prediction:
    known = {fold(label): label for label in labels} | {label: label for label in labels}
    if isinstance(answer, dict) and len(answer) == 1:
        [(key, inner)] = answer.items()
        if fold(key) in _LIST_KEYS and fold(key) not in known:
            answer = inner
    if _is_tags(answer, row):
        found = spans_from_tags(answer, row.tokens)
        offered, spans = len(found), [span for span in found if span.type in labels]
    else:
        claims = list(_claims(answer, known, labels[0] if len(labels) == 1 else None))
        offered, spans = len(claims), _place(claims, row, indexed, isinstance(answer, list))
    if row.given_tokens is not None:
        spans = list(snap(spans, row.given_tokens))
    kept = without_overlaps(span for span in spans if words(row.text[span.start : span.end]))
    return Prediction(kept, dropped=offered - len(kept))


def _is_tags(answer: Any, row: Row) -> bool:
    if not isinstance(answer, list) or not answer:
        return False
    if not all(isinstance(tag, str) and _TAG.fullmatch(tag) for tag in answer):
        return False
    if all(tag != "O" and tag in row.text for tag in answer):  # Such as "B-cell lymphoma".
        return False
    if len(answer) != len(row.tokens):
        raise Unusable("the answer's tags do not match the tokens in number")
    return True


def _claims(answer: Any, known: dict[str, str], only_label: str | None) -> Iterator[_Claim]:
    def label_of(name: Any) -> str | None:
        return known.get(str(name)) or known.get(fold(str(name)))

    if isinstance(answer, list):
        for entry in answer:
            named = entry.get("type", entry.get("label")) if isinstance(entry, dict) else None
            if named is None and only_label is None:
                raise Unusable("the answer gives spans without their types")
            yield _claim(entry, only_label if named is None else label_of(named))
    elif isinstance(answer, dict) and any(map(label_of, answer)):
        for name, entries in answer.items():
            if isinstance(entries, list):
                yield from (_claim(entry, label_of(name)) for entry in entries)
            elif label_of(name):
                raise Unusable(f"the answer has no list for {label_of(name)}")
    else:
        raise Unusable("the answer holds no list of spans")


def _claim(entry: Any, label: str | None) -> _Claim:
    if isinstance(entry, str):
        return _Claim(entry, label)
    if isinstance(entry, dict) and isinstance(quote := entry.get("text", entry.get("span")), str):
        return _Claim(quote, label, entry.get("indices"))
    raise Unusable("the answer lists something that is not a span")


def _place(claims: Sequence[_Claim], row: Row, indexed: bool, one_list: bool) -> list[Span]:
    quotes, spans = [], []
    for quote, label, indices in claims:
        if label is None:
            continue
        if not indexed or indices is None:
            quotes.append((quote, label))
        elif place := _indexed(quote, indices, row):
            spans.append(Span(*place, label))
    return spans + align(row.text, quotes, one_list=one_list)


def _indexed(quote: str, indices: Any, row: Row) -> tuple[int, int] | None:
    tokens = row.tokens
    if not isinstance(indices, list) or not indices:
        return None
    if not all(isinstance(index, int) and 0 <= index < len(tokens) for index in indices):
        return None
    start, end = tokens[min(indices)][0], tokens[max(indices)][1]
    quoted, pointed = Counter(words(quote)), Counter(words(row.text[start:end]))
    overlap = (quoted & pointed).total() / max(quoted.total(), pointed.total(), 1)
    return (start, end) if overlap > MIN_OVERLAP else None
