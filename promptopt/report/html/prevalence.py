"""The latest result of `prevalence`, as far as the page may show it."""

import json
from typing import Any

from promptopt.commands.prevalence import FORMAT, saved_path
from promptopt.errors import InputError
from promptopt.report.html.record import TaskRecords
from promptopt.util.files import check_format, read_text

MOST_LABELS = 50

_SHOWN = ("made", "version", "basis", "basis_rows", "rows", "by", "assumptions")


def prevalence(record: TaskRecords) -> dict[str, Any] | None:
    if not (path := saved_path(record.session)).exists():
        return None
    try:
        saved = json.loads(read_text(path))
        check_format(saved["format"], FORMAT, path)
        return _shown(saved, record)
    except (InputError, ValueError, LookupError, TypeError) as cause:
        record.lacks("The last result of `prevalence` cannot be read.", cause)
        return None


def _shown(saved: dict[str, Any], record: TaskRecords) -> dict[str, Any] | None:
    """Terms, and the values of any column but a date, are drawn from the corpus."""
    kind = record.session.spec.build()
    if not (record.text or kind.known_categories):
        return None
    groups = saved["groups"] if record.text or all(saved["by"].values()) else []
    empty = kind.categories(kind.nothing) if kind.nothing is not None else ()
    return {
        **{key: saved[key] for key in _SHOWN},
        "positive": next(
            (name for name in kind.known_categories if empty and name not in empty), None
        ),
        "estimates": saved["estimates"][:MOST_LABELS],
        "groups": [
            {"values": group["values"], "estimates": group["estimates"][:MOST_LABELS]}
            for group in groups
        ],
    }
