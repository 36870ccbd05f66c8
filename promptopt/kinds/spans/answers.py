"""Reads spans from a model's answer: quotes, token indices, or BIO tags."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from promptopt.data.rows import Row, Span
from promptopt.data.tags import spans_from_tags
from promptopt.data.text import fold, words
from promptopt.kinds.base import Prediction, Unusable
from promptopt.kinds.spans.align import align, settled, snap

MIN_OVERLAP = 0.3
"""Indices are believed when their words and the quoted words overlap by more than this."""

_LIST_KEYS = ("entities", "spans", "tags")
_NUMBER = re.compile(r"[0-9]*\.?[0-9]+")
_TAG = re.compile(r"O|[BI]-.+")


class _OfferedSpan(NamedTuple):
    """A span as the model gave it, before it is found in the text."""

    quote: str
    label: str | None
    """None for a type that the task does not have."""
    indices: Any = None


def read_spans(
    answer: Any, row: Row, labels: Sequence[str], *, indexed: bool, nested: bool = False
) -> Prediction:
    known = {fold(label): label for label in labels} | {label: label for label in labels}
    if isinstance(answer, dict) and len(answer) == 1:
        [(key, inner)] = answer.items()
        if fold(key) in _LIST_KEYS and fold(key) not in known:
            answer = inner
    if _is_tags(answer, row):
        found = spans_from_tags(answer, row.tokens)
        offered, spans = len(found), [span for span in found if span.type in labels]
    else:
        given = list(_offered(answer, row.text, known, labels))
        offered, spans = len(given), _place(given, row, indexed, isinstance(answer, list), nested)
    if row.given_tokens is not None:
        spans = list(snap(spans, row.given_tokens))
    kept = settled((s for s in spans if words(row.text[s.start : s.end])), nested=nested)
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


def _offered(
    answer: Any, text: str, known: dict[str, str], labels: Sequence[str]
) -> Iterator[_OfferedSpan]:
    def label_of(name: Any) -> str | None:
        return known.get(str(name)) or known.get(fold(str(name)))

    if isinstance(answer, list):
        for entry in answer:
            named = entry.get("type", entry.get("label")) if isinstance(entry, dict) else None
            if named is None and len(labels) != 1:
                raise Unusable("the answer gives spans without their types")
            yield _span(entry, labels[0] if named is None else label_of(named), text)
    elif isinstance(answer, dict) and any(map(label_of, answer)):
        # A null means "none of this type" if every type is named, or another one has a value.
        answered = set(labels) <= set(map(label_of, answer)) or any(
            value not in (None, "") and label_of(name) for name, value in answer.items()
        )
        for name, entries in answer.items():
            label = label_of(name)
            if isinstance(entries, list):
                yield from (_span(entry, label, text) for entry in entries if entry is not None)
            elif not label or (answered and entries in (None, "")):
                continue
            elif (quote := _quote(entries, text)) and fold(quote) in fold(text):
                yield _OfferedSpan(quote, label)  # One quote, without a list around it.
            else:
                raise Unusable(f"the answer has no list for {label}")
    else:
        raise Unusable("the answer holds no list of spans")


def _span(entry: Any, label: str | None, text: str) -> _OfferedSpan:
    fields = entry if isinstance(entry, dict) else {"text": entry}
    if (quote := _quote(fields.get("text", fields.get("span")), text)) is None:
        raise Unusable("the answer lists something that is not a span")
    return _OfferedSpan(quote, label, fields.get("indices"))


def _quote(value: Any, text: str) -> str | None:
    """A number is spelt as the text spells it, since JSON reads 2.50 as 2.5."""
    if type(value) not in (int, float):
        return value if isinstance(value, str) else None
    if spelling := next((n for n in _NUMBER.findall(text) if float(n) == value), None):
        return str(spelling)
    # A number that the text lacks may be an offset or a count, so it is no sign of "none".
    raise Unusable("the answer lists a number that is not in the text")


def _place(
    offered: Sequence[_OfferedSpan], row: Row, indexed: bool, one_list: bool, nested: bool
) -> list[Span]:
    quotes, spans = [], []
    for quote, label, indices in offered:
        if label is None:
            continue
        if not indexed or indices is None:
            quotes.append((quote, label))
        elif place := _indexed(quote, indices, row):
            spans.append(Span(*place, label))
    return spans + align(row.text, quotes, one_list=one_list, nested=nested)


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
