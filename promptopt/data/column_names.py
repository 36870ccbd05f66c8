"""The usual names of columns, and how to find a column whatever its case or spacing."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from promptopt.data.text import words

USUAL_NAMES = {
    "text": (
        *("text", "tweet", "sentence", "post", "body", "content", "message", "comment"),
        *("review", "document", "abstract", "utterance", "narrative", "note", "question"),
        "query",
    ),
    "label": (
        *("label", "labels", "category", "class", "target", "gold", "intent", "sentiment"),
        "cats",
    ),
    "spans": ("spans", "entities", "annotations"),
    "tokens": ("tokens", "words", "token", "word"),
    "tags": ("ner_tags", "tags", "ner", "bio_tags", "bio", "ner_labels", "tag", "ner_tag"),
    "id": ("id", "pmcid", "pmid", "uid", "uuid", "idx"),
    "mention": ("mention", "verbatim", "reported_term", "phrase"),
    "code": ("code", "codes", "concepts", "concept", "concept_id", "cui", "meddra_id", "term_id"),
}
"""By role. In each list, the first name wins over the rest."""


@lru_cache(maxsize=4096)
def _normalised(name: str) -> str:
    return "".join(words(name)) or name


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The name that equals `wanted`, or else differs from it only in case or spacing."""
    close = [name for name in names if _normalised(name) == _normalised(wanted)]
    return wanted if wanted in close else next(iter(close), None)


def cell(values: Mapping[str, Any], name: str) -> Any:
    return values[name] if name in values else values.get(find_column(values, name) or name)


def is_usual(name: str) -> bool:
    """`full_text` counts, but not `Some text`, which could be a title."""
    if len(name) >= 40:
        return False
    joined = " " not in name and name.lower().endswith("_text")
    return joined or any(find_column(usual, name) for usual in USUAL_NAMES.values())


def candidates(names: Iterable[str], role: str) -> list[str]:
    """The columns that fit a role best: `text`, or else `tweet`, or else `tweet_text`."""
    best, *others = map(_normalised, USUAL_NAMES[role])
    names = [name for name in names if not _normalised(name).startswith("predict")]
    return (
        [name for name in names if _normalised(name) == best]
        or [name for name in names if _normalised(name) in others]
        or [name for name in names if words(name)[-1:] == [best]]
    )


def listed(names: Iterable[str], most: int = 30) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
