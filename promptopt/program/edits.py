"""Typed changes to a program's items. No edit reaches the template, labels or output format."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from promptopt.errors import InputError
from promptopt.program import yaml_files
from promptopt.program.items import Item, Program, Section


class Add(BaseModel, frozen=True):
    action: Literal["add"] = "add"
    section: Section
    group: str = ""
    item: Item


class Replace(BaseModel, frozen=True):
    """Puts `item` in the place of the item with the same id."""

    action: Literal["replace"] = "replace"
    item: Item


class Remove(BaseModel, frozen=True):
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
        text = program.files.get(f"{section}.yaml", "")
        document = yaml_files.load(text, program.path(section))
        comments = text.rstrip() + "\n" if document is None and text.strip() else ""
        if document is None:
            document = [] if section == "instruction" else {}
        _change(document, edit, program)
        text = comments + yaml_files.dump(document)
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


def _change(document: Any, edit: Edit, program: Program) -> None:
    if isinstance(edit, Add):
        _group(document, edit.group).append(edit.item.written())
        return
    target = edit.item.id if isinstance(edit, Replace) else edit.id
    items = _group(document, program.entries[target].group)
    index = next(i for i, node in enumerate(items) if str(node["id"]) == target)
    if isinstance(edit, Replace):
        written = edit.item.written()
        for key in set(items[index]) - set(written):
            del items[index][key]
        items[index].update(written)
        return
    node = items[index]
    del items[index]
    if isinstance(edit, Move):
        _group(document, edit.group).append(node)


def _group(document: Any, name: str) -> Any:
    if isinstance(document, list):
        return document
    key = next((key for key in document if str(key) == name), name)
    if not document.get(key):
        document[key] = []
    return document[key]
