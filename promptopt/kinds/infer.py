"""Works out a task's kind and labels from gold rows, for `init` and `score`."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from pydantic import ValidationError

from promptopt.data.column_names import listed
from promptopt.data.label_sets import labels_in
from promptopt.data.read import labels_of, unify_labels
from promptopt.data.rows import Fields, Labels, Row, codes_in, spans_in
from promptopt.data.tags import parse_spans
from promptopt.data.terminology.dictionary import Dictionary, store_dictionary
from promptopt.data.text import fold
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, LinkKind
from promptopt.kinds.classify import Classify, predicted_class
from promptopt.kinds.link.kind import Link
from promptopt.kinds.record.infer import Schema, fields_in
from promptopt.kinds.spans.kind import Spans
from promptopt.kinds.spec import MAX_LABELS, KindSpec, LinkSpec, parse_kind

log = logging.getLogger(__name__)

AMBIGUOUS_SHARE = 0.01
"""Past this share of spans whose phrase has two types in its text, one list is worth its tokens."""

_AFFIRMATIVE = ("1", "yes", "y", "true", "positive", "pos")
_NEGATIVE = ("0", "-1", "no", "n", "false", "negative", "neg", "none", "other")


def kind_spec(fields: Mapping[str, Any]) -> KindSpec:
    """Checks inferred fields, with a message that blames the labels and not a task file."""
    try:
        return parse_kind(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
        raise InputError(f"These labels make no task: {cause}.") from None


def infer_kind(
    rows: Sequence[Row],
    labels: Sequence[str] = (),
    positive: str | None = None,
    schema: Schema | None = None,
) -> dict[str, Any]:
    """The fields of a KindSpec for these gold rows. `labels` and `positive` override."""
    if isinstance(rows[0].gold, Fields):
        if labels or positive is not None:
            raise InputError("A record takes no --labels or --positive. State it with --schema.")
        return {"kind": "record", "fields": schema.fields if schema else fields_in(rows)}
    if schema:
        raise InputError("--schema states a record. Name its columns with --label-column alone.")
    if isinstance(rows[0].gold, Labels):
        if positive is not None:
            raise InputError("--positive names a class, and these rows have several labels.")
        return _infer_label_sets(rows, labels)
    classes = Counter(row.gold for row in rows if isinstance(row.gold, str))
    if classes:
        return _infer_classes(classes, list(labels), positive)
    if positive is not None:
        raise InputError("--positive names a class, and these rows have spans. Use --labels.")
    types = Counter(span.type for row in rows for span in spans_in(row.gold))
    if absent := [label for label in labels if label not in types]:
        raise InputError(f"No span has the type {absent[0]!r}. The types are: {', '.join(types)}")
    if not types and not labels:
        raise InputError("No row has a span, so there is nothing to learn or score.")
    return {"kind": "spans", "labels": list(labels) or [name for name, _ in types.most_common()]}


def _infer_label_sets(rows: Sequence[Row], labels: Sequence[str]) -> dict[str, Any]:
    """The commonest label comes first, so that a row's last label is its rarest."""
    counts = Counter(label for row in rows for label in labels_of(row))
    if not counts.keys() & (labels or counts.keys()):
        raise InputError("No row has any of the labels, so there is nothing to learn or score.")
    return {"kind": "multilabel", "labels": sorted(labels or counts, key=lambda x: (-counts[x], x))}


def infer_style(rows: Sequence[Row]) -> dict[str, str]:
    """Quotes listed under their types cannot say which occurrence of a phrase has which type."""
    spans = ambiguous = 0
    for row in rows:
        types: dict[str, list[str]] = {}
        for span in spans_in(row.gold):
            types.setdefault(fold(row.text[span.start : span.end]), []).append(span.type)
        spans += sum(map(len, types.values()))
        ambiguous += sum(len(own) for own in types.values() if len(set(own)) > 1)
    return {"style": "ordered"} if ambiguous > AMBIGUOUS_SHARE * spans else {}


def infer_nesting(rows: Sequence[Row]) -> dict[str, bool]:
    neighbours = (pair for row in rows for pair in pairwise(sorted(spans_in(row.gold))))
    return {"nested": True} if any(b.start < a.end for a, b in neighbours) else {}


def link_fields(dictionary: Dictionary, level: str | None, rows: Sequence[Row]) -> dict[str, Any]:
    """The fields of a KindSpec for this dictionary, which is kept on this machine from now on."""
    if level and not dictionary.preferred:
        raise InputError("--level needs a MedDRA folder, since only that has LLTs and PTs.")
    warn_of_unusable_codes(dictionary, level, rows)
    fields = {"kind": "link", "dictionary": store_dictionary(dictionary)}
    return fields | ({"level": level or "llt"} if dictionary.preferred else {})


def warn_of_unusable_codes(dictionary: Dictionary, level: str | None, rows: Sequence[Row]) -> None:
    """Logs the gold codes that no prediction can match. Raises InputError if none can."""
    codes = [[dictionary.spelling(code) for code in codes_in(row.gold)] for row in rows if row.gold]
    meant = [[term for code in own for term in dictionary.meant_by(code)] for own in codes]
    if unknown := [own[0] for own, terms in zip(codes, meant, strict=True) if not terms]:
        shown = listed(dict.fromkeys(unknown), 5)
        if len(unknown) == len(codes):
            raise InputError(f"No gold code is in the dictionary. The gold has {shown}.")
        log.warning("%d mentions have a code that the dictionary lacks: %s.", len(unknown), shown)
    retired = sum(bool(terms) and not any(term.current for term in terms) for terms in meant)
    if retired and level != "pt":
        log.warning(
            "%d mentions are coded to a non-current term, which is never proposed. With "
            "--level pt, they can be right.",
            retired,
        )


def _infer_classes(
    classes: Counter[str], labels: list[str], positive: str | None
) -> dict[str, Any]:
    labels = labels or sorted(classes)
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"The label column has {len(labels):,} values, over the limit of {MAX_LABELS:,}. "
            "If it is the wrong column, name the right one with --label-column."
        )
    fields: dict[str, Any] = {"kind": "classify", "labels": labels}
    if positive is None and len(labels) == 2:
        positive = min(
            labels,
            key=lambda x: (x.lower() not in _AFFIRMATIVE, x.lower() in _NEGATIVE, classes[x]),
        )
    if positive is not None:
        spelt = {label.casefold(): label for label in labels} | {x: x for x in labels}
        fields["positive"] = spelt.get(positive) or spelt.get(positive.casefold(), positive)
    if set(labels) == {"0", "1"}:
        fields["names"] = {"0": "no", "1": "yes"}
    return fields


def link_for_scoring(
    dictionary: Dictionary | None, level: str | None, gold: Sequence[Row]
) -> LinkKind:
    """With no dictionary, a prediction is right only if it has a gold id itself."""
    if dictionary:
        spec = kind_spec(link_fields(dictionary, level, gold))
        assert isinstance(spec, LinkSpec)
        return spec.build()
    if level:
        raise InputError("--level needs the MedDRA folder. Name it with --terms.")
    log.info("Ids are compared as they stand. With --terms, a term's other ids count too.")
    return Link(None)


def kind_for_scoring(
    gold: Sequence[Row],
    answers: Sequence[tuple[object, Row]],
    labels: Sequence[str],
    positive: str | None,
) -> Kind:
    """The kind for a gold file and a prediction file's cells, each with its gold row.

    A label that only the predictions use still counts against them.
    """
    if isinstance(gold[0].gold, Fields):
        return kind_spec(infer_kind(gold, labels, positive)).build()
    if isinstance(gold[0].gold, Labels):
        said = [Row("", labels_in(cell, None, row.where)) for cell, row in answers]
        both = unify_labels([*gold, *said], [*{x for row in gold for x in labels_of(row)}])
        return kind_spec(infer_kind(both, labels, positive)).build()
    classes = isinstance(gold[0].gold, str)
    read = predicted_class if classes else parse_spans
    predicted = [Row("", read(cell, row)) for cell, row in answers]
    own = sorted({label for row in gold for label in labels_of(row)})
    used = {label for row in unify_labels(predicted, own) for label in labels_of(row)}
    if absent := set(labels).difference(own, used):
        log.warning("Neither file has the label %s.", listed(sorted(absent)))
    if not labels and used.difference(own):
        log.warning("No gold row has the predicted label %s.", listed(sorted(used.difference(own))))
    every = list(labels) or own + sorted(used.difference(own))
    if not classes:
        return Spans(every or ["span"])
    # The gold alone says which class is positive, unless it holds only one.
    known = list(labels) or (own if len(own) > 1 else every)
    if len(known) == 1 and known[0].lower() in _AFFIRMATIVE:
        positive = positive or known[0]
    positive = infer_kind(gold, known, positive).get("positive")
    if positive is not None and positive not in every:
        raise InputError(f"{positive!r} is not one of the labels: {', '.join(every)}")
    return Classify(every, positive, {})
