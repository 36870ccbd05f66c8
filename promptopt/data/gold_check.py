"""Checks that gold, once read, looks like what an annotator would mean.

A file in a layout that no reader knows can still be read without error, and wrongly. These checks
look at the rows alone, so they hold for any format. Their messages give places, and quote no text,
since the rows may be held out.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from promptopt.data.cells import as_text
from promptopt.data.column_names import listed
from promptopt.data.read import labels_of
from promptopt.data.rows import Row, spans_in
from promptopt.data.tags import is_tag
from promptopt.data.text import cuts_word
from promptopt.errors import InputError

log = logging.getLogger(__name__)

MANY_CUT_WORDS = 0.1
"""Up to this share of spans may well end inside a word on purpose, as in "headache|s"."""

MANY_CONFLICTS = 0.02
"""Up to this share of texts with two labels are slips, and say nothing about the layout."""

_SEPARATORS = re.compile(r"\s*[,;|#+/&]\s*")
_LIST_SEPARATORS = re.compile(r"[,;|#]")


def refuse_misread_gold(rows: Sequence[Row], *, labels: Collection[str], text_named: bool) -> None:
    """Refuses what is almost surely misread, unless the user has named those labels or columns."""
    if not text_named and 10 * sum(any(map(str.isalpha, row.text)) for row in rows) < len(rows):
        raise InputError(
            f"{rows[0].where}: the texts have no letters, so they may be ids or token numbers. "
            "Name the column of texts with --text-column or --tokens-column."
        )
    for row, label, is_sure in _joined_labels(rows):
        if is_sure and label not in labels and not (labels and spans_in(row.gold)):
            raise InputError(
                f"{row.where}: the label {label!r} joins several labels, and this task takes one "
                "for each row or token. Keep one, or give --kind multilabel. If it is a label of "
                "its own, rename it, or list every label with --labels."
            )


def warn_of_doubtful_gold(rows: Sequence[Row]) -> None:
    for row, label, _ in _joined_labels(rows):
        log.warning("%s: read %r as one label, though it holds another.", row.where, label)
        break
    _warn_of_cut_words(rows)
    _warn_of_conflicts(rows)


def _joined_labels(rows: Sequence[Row]) -> Iterator[tuple[Row, str, bool]]:
    """Each label that holds other labels, its first row, and whether it holds nothing else."""
    first = {label: row for row in reversed(rows) for label in labels_of(row)}
    for label, row in sorted(first.items()):
        for parts in (_SEPARATORS.split(label), label.split()):
            tags = [part for part in parts if is_tag(part) and len(part) > 1]
            known = [part in first or part in tags for part in parts]
            if len(parts) > 1 and (all(known) or (any(known) and _LIST_SEPARATORS.search(label))):
                yield row, label, all(known) or bool(tags)
                break


def _warn_of_cut_words(rows: Sequence[Row]) -> None:
    spans = [(row, span) for row in rows for span in spans_in(row.gold)]
    cut = [row for row, span in spans if any(cuts_word(row.text, at) for at in span[:2])]
    if len(cut) > MANY_CUT_WORDS * len(spans):
        log.warning(
            "%s of %s spans start or end inside a word, the first at %s. Check that the offsets "
            "count the characters of this very text, and not tokens or an earlier version of it.",
            f"{len(cut):,}",
            f"{len(spans):,}",
            cut[0].where,
        )


def _warn_of_conflicts(rows: Sequence[Row]) -> None:
    first: dict[str, Row] = {}
    conflicts: dict[str, tuple[Row, Row]] = {}
    for row in rows:
        if (earlier := first.setdefault(row.text, row)).gold != row.gold:
            conflicts.setdefault(row.text, (earlier, row))
    if not conflicts:
        return
    pairs = list(conflicts.values())
    differing = Counter(
        name
        for one, other in pairs
        for name, value in one.columns.items()
        if as_text(value) != as_text(other.columns.get(name))
    )
    always = [name for name, count in differing.items() if count == len(pairs)]
    one, other = pairs[0]
    message = (
        f"{len(pairs):,} of {len(first):,} texts stand in several rows with different labels, such "
        f"as {one.where} and {other.where}."
    )
    if len(pairs) > MANY_CONFLICTS * len(first):
        message += f" Those rows differ in {listed(always)}." if always else ""
        message += (
            " Every row is scored. If annotators disagree, keep one row for each text. If the "
            "label depends on another column, make it an input by repeating --text-column."
        )
    log.warning("%s", message)
