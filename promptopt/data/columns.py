"""Decides which of a file's columns hold the text, the gold and the id."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from promptopt.data.cells import as_list, as_text, canonical_label, is_empty, is_list
from promptopt.data.column_names import candidates, find_column, listed
from promptopt.data.layouts.registry import SAMPLE_RECORDS, read_texts
from promptopt.data.records import Record
from promptopt.data.rows import Row
from promptopt.data.tags import is_tag
from promptopt.errors import InputError, suggestion

__all__ = ["Columns", "FileSample", "column_value", "find_column", "infer_columns"]

log = logging.getLogger(__name__)

_GOLD_ROLES = ("label", "spans", "tags")
_SINGLE = ("numbers", "values")
_YES_NO = ({"0", "1"}, {"true", "false"}, {"yes", "no"}, {"", "1"})


class Columns(BaseModel):
    """The name of the column that plays each role."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: str | None = None
    more_text: tuple[str, ...] | None = None
    """The inputs after the first."""
    label: str | None = None
    spans: str | None = None
    tokens: str | None = None
    tags: str | None = None
    mention: str | None = None
    """Where this is set, each row is a mention, and `text` is what stands around it."""
    code: str | None = None
    id: str | None = None
    group: str | None = None
    labels: str | None = None
    """Any number of labels: a list, or a cell that `separator` joins."""
    separator: str | None = None
    one_hot: tuple[str, ...] | None = None
    """A yes/no column for each label."""
    record: str | None = None
    """An object with a record's fields."""
    fields: tuple[str, ...] | None = None
    """A column for each of a record's fields."""

    @property
    def gold(self) -> str | None:
        """The gold's column, if it has just one."""
        return self.label or self.spans or self.tags or self.code or self.labels or self.record

    @property
    def gold_names(self) -> tuple[str, ...]:
        return (self.gold,) if self.gold else self.one_hot or self.fields or ()

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs, if there are several."""
        return (self.text or "text", *self.more_text) if self.more_text else ()

    @property
    def is_compound(self) -> bool:
        """Whether the gold is several labels or a record."""
        return any((self.labels, self.one_hot, self.record, self.fields))

    @property
    def names(self) -> list[str]:
        """Every column that has a role."""
        roles = self.model_dump(exclude_none=True, exclude={"separator"}).values()
        return [name for own in roles for name in ([own] if isinstance(own, str) else own)]


def column_value(row: Row, name: str) -> str:
    found = name if name in row.columns else find_column(row.columns, name)
    if found is None:
        raise InputError(f"{row.where}: no column {name!r}. The columns are {listed(row.columns)}.")
    return as_text(row.columns[found]).strip()


def infer_columns(
    source: str | Path,
    given: Columns = Columns(),  # noqa: B008 (frozen)
    *,
    labelled: bool = True,
    gold_roles: tuple[str, ...] = _GOLD_ROLES,
) -> Columns:
    """Fills in what `given` leaves unset, and spells every name as the file does."""
    head = FileSample(
        source, read_texts(source, labelled=labelled, gold=given.gold, tokens=given.tokens)
    )
    if not head.records:
        raise InputError(f"{source}: the file has no rows.")
    found, more_text = {}, head.take_inputs(given.more_text or ())
    for role, name in given.model_dump(exclude_none=True, exclude={"more_text"}).items():
        if (column := find_column(head.names, name)) is None:
            raise head.error(f"no column {name!r}{suggestion(name, head.names)}", role)
        found[role] = column
    if sum(role in found for role in _GOLD_ROLES) > 1:
        raise InputError("Give only one of --label-column, --spans-column and --tags-column.")
    roles = gold_roles if labelled else ()
    columns = head.complete(found, roles, need_gold=labelled, want_tokens=not labelled)
    return columns.model_copy(update={"more_text": more_text or None})


class FileSample:
    """The first records of a file, from which its columns are inferred."""

    def __init__(self, source: str | Path, records: Iterator[Record]) -> None:
        self.source = source
        self.records = list(islice(records, SAMPLE_RECORDS))
        self.names = list(dict.fromkeys(name for r in self.records for name in r.values))

    def error(self, cause: str, *roles: str) -> InputError:
        options = " or ".join(f"--{role}-column" for role in roles)
        return InputError(
            f"{self.source}: {cause}. The columns are {listed(self.names)}. "
            f"Name the right one with {options}, or give the file a header that names them."
        )

    def take_inputs(self, wanted: Sequence[str]) -> tuple[str, ...]:
        """This file's spelling of the later inputs, which can then play no other role."""
        taken = []
        for name in wanted:
            if (column := find_column(self.names, name)) is None:
                raise InputError(
                    f"{self.source}: no column {name!r}{suggestion(name, self.names)}, which is "
                    f"one of the task's inputs. The columns are {listed(self.names)}."
                )
            taken.append(column)
        self.names = [name for name in self.names if name not in taken]
        return tuple(taken)

    def resolve(self, task: Columns, *, want_gold: bool, need_gold: bool) -> Columns:
        """This file's columns for a task: the task's own where it has them, or else inferred."""
        roles: tuple[str, ...] = ()
        if want_gold:
            roles = ("label",) if task.label else ("spans", "tags") if task.gold else _GOLD_ROLES
        named = {
            role: name
            for role, name in task.model_dump(exclude_none=True).items()
            if role in ("text", "tokens", *roles)
        }
        found = {
            role: column
            for role, name in named.items()
            if (column := find_column(self.names, name)) is not None
            and not (role == "tokens" and self._holds(column) == "numbers")  # A token count.
        }
        want_tokens = task.tokens is not None or task.text is None
        columns = self.complete(dict(found), roles, need_gold=need_gold, want_tokens=want_tokens)
        for role in named.keys() - found.keys():
            if (used := getattr(columns, role)) is not None:
                log.info("%s: no column %r, so using %r.", self.source, named[role], used)
        return columns

    def complete(
        self, found: dict[str, str], roles: tuple[str, ...], *, need_gold: bool, want_tokens: bool
    ) -> Columns:
        """Adds to `found`, seeking the gold among `roles`."""
        if "text" not in found and "tokens" in found:
            found |= self.only("text", found)
        elif "text" not in found:
            found |= self.one("text", self.free("text", found))
        if not found.keys() & _GOLD_ROLES:
            found |= self._gold(found, roles)
        if "text" in found and self._holds(found["text"]) == "strings":
            found.setdefault("tokens", found.pop("text"))
        if "tokens" not in found:
            found |= self._tokens(found, want_tokens)
        if not found.keys() & {"text", "tokens"}:
            raise self.error("found no text column" + self._hint, "text", "tokens")
        if need_gold and not found.keys() & _GOLD_ROLES:
            raise self.error("found no column of labels" + self._hint, *roles)
        return Columns(**self.only("id", found) | found)

    @property
    def _hint(self) -> str:
        """Names the layout, where naming a column may not be enough."""
        if self.free("mention", {}) or find_column(self.names, "mentions"):
            return " (to code mentions, name a dictionary with --terms)"
        if self.names == ["text"]:
            return " (if each line is not just a text, name the format with --input-format)"
        first = self.records[0].values
        if len(self.records) == 1 and any(isinstance(v, list | dict) for v in first.values()):
            return " (if the rows lie inside this one object, save them as an array of objects)"
        if nested := [name for name, value in first.items() if isinstance(value, dict)]:
            return f" (keys inside {listed(nested)} are not columns: move them up a level)"
        values = {n: {canonical_label(r.values.get(n)) for r in self.records} for n in self.names}
        if len(flags := [name for name in self.names if values[name] in _YES_NO]) > 1:
            return f" ({listed(flags)} each say yes or no)"
        return " (for a record, repeat --label-column)" if len(self.names) > 2 else ""

    def free(self, role: str, found: dict[str, str]) -> list[str]:
        """The columns whose names fit a role, and that have no other."""
        taken = [name for other, name in found.items() if other != "group"]
        return candidates((name for name in self.names if name not in taken), role)

    def one(self, role: str, names: list[str]) -> dict[str, str]:
        """Gives the role to the column that fits it, if any. A tie is an error."""
        if len(names) > 1:
            raise self.error(f"any of {listed(names)} could be the {role} column", role)
        return {role: names[0]} if names else {}

    def only(self, role: str, found: dict[str, str]) -> dict[str, str]:
        """For a role that a task can do without: no guess, and no error either."""
        names = self.free(role, found)
        return {role: names[0]} if len(names) == 1 else {}

    def _tokens(self, found: dict[str, str], wanted: bool) -> dict[str, str]:
        names = [name for name in self.free("tokens", found) if self._holds(name) != "numbers"]
        if "text" not in found:
            return self.one("tokens", names)
        if "tags" in found:
            return self.one("tokens", names or [found["text"]])
        return self.one("tokens", [n for n in names if wanted and self._holds(n) == "strings"])

    def _gold(self, found: dict[str, str], roles: tuple[str, ...]) -> dict[str, str]:
        """Content decides where a name does not: `labels` may hold classes, tags or offsets."""
        labels, tags = self.free("label", found), self.free("tags", found)
        tags = [n for n in tags if self._holds(n) == "tags" or find_column([n], "ner_tags")]
        fits = {
            "tags": tags or [name for name in labels if self._holds(name) == "tags"],
            "spans": [
                name for name in self.free("spans", found) if self._holds(name) not in _SINGLE
            ]
            or [name for name in labels if self._holds(name) == "offsets"],
            "label": [name for name in labels if self._holds(name) not in ("tags", "offsets")],
        }
        fits = {role: names for role, names in fits.items() if names and role in roles}
        if "tags" not in fits and len(fits) > 1:
            both = listed([*fits["label"], *fits["spans"]])
            raise self.error(f"there are both classes and spans ({both})", "label", "spans")
        return next((self.one(role, names) for role, names in fits.items()), {})

    def _holds(self, name: str) -> str:
        """One of nothing, numbers, values, tags, strings (other lists) and offsets."""
        cells = [cell for r in self.records if not is_empty(cell := r.values.get(name))]
        if not cells:
            return "nothing"
        if all(canonical_label(cell).isdigit() for cell in cells):
            return "numbers"
        lists = []
        for cell in cells:
            with suppress(InputError):  # Reading the row reports it.
                lists.append(as_list(cell, ""))
        firsts = [items[0] for items in lists if items]
        mostly_lists = 2 * sum(map(is_list, cells)) > len(cells)
        several = mostly_lists or any(len(items) > 1 for items in lists)
        if several and 2 * sum(bool(i) and all(map(is_tag, i)) for i in lists) > len(firsts):
            return "tags"
        if not mostly_lists:
            return "values"
        return "strings" if any(isinstance(item, str | int) for item in firsts) else "offsets"
