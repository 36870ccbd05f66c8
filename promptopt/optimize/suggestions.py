"""The edits that an analyst may suggest: their schema, and their reading into trials."""

from collections.abc import Mapping
from typing import Any

from promptopt.data.text import digest, duplicate_key
from promptopt.kinds.base import closed_object
from promptopt.optimize.run import Trial, new_item
from promptopt.program.edits import Add, Edit, Move, Remove, Replace
from promptopt.program.items import Entry, Item
from promptopt.stages.prompt import PromptStage

RULE_GROUPS = ("decisions", "boundaries", "skips")
EXAMPLE_CATEGORIES = ("decisions", "boundaries", "types", "special")
REASON_CHARACTERS = 200


def edit_schema(stage: PromptStage, characters: int) -> dict[str, Any]:
    """One edit. It can name only the labels, groups and unlocked ids that there are."""
    program, kind = stage.prompt.program, stage.kind
    unlocked = [entry for entry in program.entries.values() if not entry.item.locked]
    own_groups = [entry.group for entry in program.section("rules")]
    groups = choice(list(dict.fromkeys([*own_groups, *RULE_GROUPS])))
    text = {"type": "string", "maxLength": characters}
    forms: dict[str, dict[str, Any]] = {
        "add_rule": {"group": groups, "text": text},
        "describe_label": {"label": choice(kind.shown_labels), "text": text},
        "add_example": {
            "category": choice(EXAMPLE_CATEGORIES),
            "text": text,
            "answer": kind.example_schema,
        },
        "rewrite": {"id": _ids([e for e in unlocked if e.section != "examples"]), "text": text},
        "remove": {"id": _ids([e for e in unlocked if e.section != "instruction"])},
        "move": {"id": _ids([e for e in unlocked if e.section == "rules"]), "group": groups},
    }
    reason = {"type": "string", "maxLength": REASON_CHARACTERS}
    return {
        "anyOf": [
            closed_object({"action": choice([action]), "reason": reason, **fields})
            for action, fields in forms.items()
            if "id" not in fields or fields["id"]["enum"]
        ]
    }


def read_edit(said: Any, stage: PromptStage) -> Trial:
    """Raises ValueError if it is not of the schema's form, which not every server enforces."""
    try:
        edit = _edit(said, stage)
        return Trial(
            proposer="analyst", strategy=said["action"], reason=said["reason"], edits=[edit]
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"not an edit: {error}") from None


def choice(options: Any) -> dict[str, Any]:
    return {"type": "string", "enum": list(options)}


def _ids(entries: list[Entry]) -> dict[str, Any]:
    return choice(entry.item.id for entry in entries)


def _edit(said: Mapping[str, Any], stage: PromptStage) -> Edit:
    text = said.get("text", "").strip()
    match said["action"]:
        case "add_rule":
            return Add(section="rules", group=said["group"], item=new_item("rule", text=text))
        case "describe_label":
            return Add(section="ontology", group=said["label"], item=new_item("note", text=text))
        case "add_example":
            item = _example(text, said["answer"], stage)
            return Add(section="examples", group=said["category"], item=item)
        case "rewrite":
            return Replace(item=Item(id=said["id"], text=text))
        case "remove":
            return Remove(id=said["id"])
        case "move":
            return Move(id=said["id"], group=said["group"])
    raise KeyError(said["action"])


def _example(text: str, answer: Any, stage: PromptStage) -> Item:
    """A copy of a train row becomes a reference to it, and so takes the annotators' answer."""
    if row := stage.lessons.by_duplicate_key.get(duplicate_key(text)):
        return new_item("row", row=digest(row.text))
    return new_item("example", text=text, answer=answer)
