"""Reads several labels for a row: from a list, a joined cell, or a column for each label."""

from collections.abc import Collection, Mapping

from promptopt.data.cells import (
    as_list,
    as_text,
    canonical_label,
    decoded,
    is_empty,
    shown,
)
from promptopt.data.rows import Labels
from promptopt.errors import InputError

SEPARATORS = "|;,#"
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}


def flag(value: object) -> bool | None:
    """What a yes/no cell says. None if it is empty or says something else."""
    return _FLAGS.get(canonical_label(value).casefold())


def are_flags(cells: Collection[object]) -> bool:
    said = {flag(cell) for cell in cells if not is_empty(cell)}
    return bool(said) and None not in said


def is_label_object(value: object) -> bool:
    """Label Studio's `{"choices": [...]}`, or spaCy's score for each label."""
    return isinstance(value, Mapping) and (
        "choices" in value
        or all(isinstance(v, int | float) and 0 <= v <= 1 for v in value.values())
    )


def labels_in(value: object, separator: str | None, where: str) -> Labels:
    """The labels in one cell, each once. An empty cell has none."""
    held = decoded(value, where)
    if is_label_object(held):
        held = held["choices"] if "choices" in held else [k for k in held if held[k] > 0.5]
        held = as_list(held, where) if isinstance(held, list) else [held]
    elif not isinstance(held, list | Mapping):
        held = as_text(held).split(separator) if separator else [held]
    if isinstance(held, Mapping) or any(isinstance(part, list | Mapping) for part in held):
        raise InputError(f"{where}: {shown(value)} is not a list of labels.")
    return Labels(dict.fromkeys(canonical_label(part) for part in held if not is_empty(part)))


def flagged(cells: Mapping[str, object], where: str) -> Labels:
    """The names of the columns that say yes. An empty cell says no."""
    for name, value in cells.items():
        if flag(value) is None and not is_empty(value):
            raise InputError(f"{where}: {name!r} is {shown(value)}, which is neither yes nor no.")
    return Labels(name for name, value in cells.items() if flag(value))


def evident_separator(
    cells: Collection[str], separators: str, whole: Collection[str] = ()
) -> str | None:
    """One that joins labels which also stand alone. A label in `whole` is never taken apart."""
    for separator in separators:
        for cell in cells:
            parts = [canonical_label(part) for part in cell.split(separator)]
            # A class's own name often has a comma, and seldom a bar or a semicolon.
            enough = any if separator in "|;" else all
            if len(parts) > 1 and cell not in whole and enough(part in cells for part in parts):
                return separator
    return None


def likely_separator(cells: Collection[str]) -> str | None:
    """For cells that are known to hold several labels."""
    present = (separator for separator in SEPARATORS if any(separator in cell for cell in cells))
    return evident_separator(cells, f"{SEPARATORS}+/& ") or next(present, None)
