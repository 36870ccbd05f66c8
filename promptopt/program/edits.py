"""Typed changes to a program's items. No edit reaches the template, labels or output format."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from promptopt.errors import InputError
from promptopt.program import yaml_files
from promptopt.program.items import Item, Program, Section
from promptopt.program.layout import Layout


class Add(BaseModel, frozen=True):
    """Puts a new item at the end of a group."""

    action: Literal["add"] = "add"
    section: Section
    group: str = ""
    item: Item


class Replace(BaseModel, frozen=True):
    """Puts `item` in the place of the item with the same id."""

    action: Literal["replace"] = "replace"
    item: Item


class Remove(BaseModel, frozen=True):
    """Removes the item with this id."""

    action: Literal["remove"] = "remove"
    id: str


class Move(BaseModel, frozen=True):
    """Moves an item to the end of a group in its section."""

    action: Literal["move"] = "move"
    id: str
    group: str


Edit = Annotated[Add | Replace | Remove | Move, Field(discriminator="action")]


def apply(program: Program, *edits: Edit) -> Program:
    """The program after the edits, with people's comments and layout kept."""
    for edit in edits:
        section = _section(program, edit)
        text = _changed(Layout(program.files.get(f"{section}.yaml", "")), edit, program, section)
        program = Program(program.folder, {**program.files, f"{section}.yaml": text})
    return program


def _section(program: Program, edit: Edit) -> Section:
    target = edit.item.id if isinstance(edit, Add | Replace) else edit.id
    entry = program.entries.get(target)
    if isinstance(edit, Add):
        if entry:
            raise InputError(f"the id {target!r} is taken")
        return edit.section
    if entry is None:
        raise InputError(f"no item has the id {target!r}")
    if entry.item.locked:
        raise InputError(f"item {target!r} is locked")
    return entry.section


def _changed(layout: Layout, edit: Edit, program: Program, section: Section) -> str:
    def group(name: str) -> str | None:
        return None if section == "instruction" else name

    if isinstance(edit, Add):
        return layout.with_item(group(edit.group), yaml_files.dump([edit.item.written()]))
    entry = program.entries[edit.item.id if isinstance(edit, Replace) else edit.id]
    index = [other for other in program.section(section) if other.group == entry.group].index(entry)
    if isinstance(edit, Replace):
        return layout.replaced(group(entry.group), index, yaml_files.dump([edit.item.written()]))
    text, lines = layout.without(group(entry.group), index)
    return Layout(text).with_item(group(edit.group), lines) if isinstance(edit, Move) else text
