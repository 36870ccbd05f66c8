"""A prompt program: a template, and items with stable ids in four YAML files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from promptopt.errors import InputError
from promptopt.program import yaml_files

Section = Literal["instruction", "ontology", "rules", "examples"]
SECTIONS: tuple[Section, ...] = get_args(Section)
MAIN = "main"
"""The stage whose program lies directly in the task's folder."""
TEMPLATE = "template.jinja"
FILES = (TEMPLATE, *(f"{section}.yaml" for section in SECTIONS))


class Item(BaseModel):
    """A text; or, among examples, a text with its answer or a way to draw on train."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    id: str = Field(pattern=r"^[\w.-]+$")
    text: str | None = Field(None, pattern=r"\S")
    answer: Any = None
    row: str | None = None
    """The hash of a train row's text. The row and its gold are looked up when rendering."""
    nearest: int | None = Field(None, ge=1, le=64)
    """Show this many train rows, those most like the row being labelled."""
    by: str | None = None
    """The embedding model that finds the `nearest` rows. Without one, shared characters do."""
    train: int | None = Field(None, ge=1)
    """Show up to this many train rows, the same for every row, so that providers cache them."""
    phrases: int | None = Field(None, ge=1, le=64)
    """Say with each row how train labels up to this many of its phrases."""
    reasoning: bool = False
    """On a text that asks for it: the answer starts with a field for the model's reasoning."""
    locked: bool = False

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if [self.text, self.row, self.nearest, self.train, self.phrases].count(None) != 4:
            raise ValueError(
                f"item {self.id!r} needs exactly one of text, row, nearest, train and phrases"
            )
        if self.by and not self.nearest:
            raise ValueError(f"item {self.id!r} has `by`, which goes with `nearest`")
        if self.reasoning and (self.text is None or self.answer is not None):
            raise ValueError(f"item {self.id!r} has `reasoning`, which goes with a plain text")
        return self

    @property
    def drawn(self) -> str | None:
        """In words, what it draws from the whole of train, if anything."""
        if self.nearest:
            by = f", by {self.by}" if self.by else ""
            return f"the {self.nearest} train rows most like each text{by}"
        if self.train:
            return f"{self.train} train rows, the same for every text"
        return (
            f"how train labels up to {self.phrases} phrases of each text" if self.phrases else None
        )

    def written(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class Entry(NamedTuple):
    """An item in its place. The group is a label, a rule group or an example category."""

    section: Section
    group: str
    item: Item


_LIST = TypeAdapter(list[Item])
_GROUPS = TypeAdapter(dict[str, list[Item] | None])


@dataclass(frozen=True)
class Program:
    """The files of one prompt, and the items that they hold."""

    folder: str
    files: Mapping[str, str]
    """The text of each file, by its name in the folder. Only the template must exist."""

    @property
    def template(self) -> str:
        if TEMPLATE not in self.files:
            raise InputError(f"{self.folder}/{TEMPLATE} is missing")
        return self.files[TEMPLATE]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for section in SECTIONS:
            path = self.path(section)
            for entry in _parse(section, self.files.get(f"{section}.yaml", ""), path):
                if entries.setdefault(entry.item.id, entry) is not entry:
                    where = self.place(section, entry.item.id)
                    raise InputError(f"{where}: the id {entry.item.id!r} is used twice")
        return entries

    def section(self, section: Section) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.section == section]

    def path(self, section: Section) -> str:
        return f"{self.folder}/{section}.yaml"

    def place(self, section: Section, name: str) -> str:
        """The file and line of a group or an id."""
        return yaml_files.place_of(name, self.files[f"{section}.yaml"], self.path(section))

    @property
    def nearest(self) -> int:
        return sum(item.nearest or 0 for item in self._items)

    @property
    def embedding_model(self) -> str | None:
        return next((item.by for item in self._items if item.by), None)

    @property
    def train(self) -> int:
        return sum(item.train or 0 for item in self._items)

    @property
    def phrases(self) -> int:
        return sum(item.phrases or 0 for item in self._items)

    @property
    def reasoning(self) -> bool:
        return any(item.reasoning for item in self._items)

    @property
    def draws_on_train(self) -> bool:
        """Whether it needs the whole of train, and not just the rows that it names."""
        return any(item.drawn for item in self._items)

    @property
    def _items(self) -> Iterator[Item]:
        return (entry.item for entry in self.entries.values())


@lru_cache(maxsize=256)
def _parse(section: Section, text: str, path: str) -> tuple[Entry, ...]:
    entries = tuple(_entries(section, yaml_files.load(text, path), path))
    for _, _, item in entries:
        if section != "examples" and (item.text is None or item.answer is not None):
            fault = f"item {item.id!r} must be a text, with no answer"
        elif section == "examples" and (item.text is None) != (item.answer is None):
            fault = f"example {item.id!r} must have both text and answer, or neither"
        else:
            continue
        raise InputError(f"{yaml_files.place_of(item.id, text, path)}: {fault}")
    return entries


def _entries(section: Section, document: Any, path: str) -> Iterator[Entry]:
    if not document:
        return
    if section == "instruction":
        yield from (Entry(section, "", item) for item in yaml_files.validate(_LIST, document, path))
        return
    for group, items in yaml_files.validate(_GROUPS, document, path).items():
        yield from (Entry(section, group, item) for item in items or ())
