"""How two programs differ, item by item."""

from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from promptopt.program.items import Entry, Program


class Change(NamedTuple):
    """What happened to one item between two programs."""

    action: Literal["added", "removed", "changed", "moved"]
    id: str
    before: Entry | None
    after: Entry | None


def changes(before: Program, after: Program) -> list[Change]:
    old, new = before.entries, after.entries
    kept = [key for key in new if key in old]
    order = SequenceMatcher(a=[key for key in old if key in new], b=kept, autojunk=False)
    unmoved = {key for _, at, size in order.get_matching_blocks() for key in kept[at : at + size]}
    found = [Change("removed", key, entry, None) for key, entry in old.items() if key not in new]
    for key, entry in new.items():
        if key not in old:
            found.append(Change("added", key, None, entry))
        elif old[key].item != entry.item:
            found.append(Change("changed", key, old[key], entry))
        elif old[key] != entry or key not in unmoved:
            found.append(Change("moved", key, old[key], entry))
    return found
