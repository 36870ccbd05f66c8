"""The edits that an analyst may suggest: their schema, and their reading into trials."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from promptopt.data.text import digest, duplicate_key
from promptopt.kinds.answers import decode
from promptopt.kinds.base import Unusable, closed_object
from promptopt.models import Answer
from promptopt.optimize.record import Trial, new_item
from promptopt.program.edits import Add, Edit, Move, Remove, Replace
from promptopt.program.items import Item
from promptopt.program.render import as_json
from promptopt.stages.prompt.stage import PromptStage

PROPOSALS = 2
BUNDLE = 24
"""Edits in one proposal: enough to revise a whole guideline."""
RULE_GROUPS = ("decisions", "boundaries", "skips")
EXAMPLE_CATEGORIES = ("decisions", "boundaries", "types", "special")

type Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}


def choice(options: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(options)}


def text_of(characters: int) -> Schema:
    return {"type": "string", "maxLength": characters}


def list_of(items: Mapping[str, Any], most: int) -> Schema:
    return {"type": "array", "items": items, "maxItems": most}


def edit_schema(stage: PromptStage, characters: int) -> Schema:
    """One edit. It can name only labels and ids that exist."""
    program, kind, text = stage.prompt.program, stage.kind, text_of(characters)
    own_groups = [entry.group for entry in program.section("rules")]
    groups = choice(dict.fromkeys([*own_groups, *RULE_GROUPS]))

    def ids(*sections: str) -> Schema:
        entries = program.entries.items()
        return choice(key for key, e in entries if e.section in sections and not e.item.locked)

    forms: dict[str, Schema] = {
        "add_rule": {"group": groups, "text": text},
        "describe_label": {"label": choice(kind.shown_labels), "text": text},
        "add_example": {
            "category": choice(EXAMPLE_CATEGORIES),
            "text": text,
            "answer": kind.example_schema,
        },
        "add_train_row": {"category": choice(EXAMPLE_CATEGORIES), "row": TEXT},
        "rewrite": {"id": ids("instruction", "ontology", "rules"), "text": text},
        "remove": {"id": ids("ontology", "rules", "examples")},
        "move": {"id": ids("rules"), "group": groups},
    }
    return {
        "anyOf": [
            closed_object({"action": choice([action]), **fields})
            for action, fields in forms.items()
            if "id" not in fields or fields["id"]["enum"]
        ]
    }


def said_in(answer: Answer) -> Any:
    """A cut-off answer is discarded whole. Raises Unusable."""
    if answer.finish != "stop":
        raise Unusable("the answer was cut off or withheld")
    # JSON can spell half an emoji, which no file can hold.
    return json.loads(as_json(decode(answer.text)).encode(errors="replace"))


def read_edits(said: Any, stage: PromptStage) -> list[Edit]:
    """Raises Unusable if they are not of the schema's form, which not every server enforces."""
    if not isinstance(said, list) or len(said) > BUNDLE:
        raise Unusable(f'"edits" must be a list of at most {BUNDLE} edits')
    try:
        return [_edit(edit, stage) for edit in said]
    except KeyError as error:
        raise Unusable(f"an edit lacks or misnames {error}") from None
    except ValueError, TypeError, AttributeError:
        raise Unusable("an edit has a blank or ill-formed field") from None


def read_trial(said: Any, stage: PromptStage) -> Trial:
    edits = read_edits(said.get("edits") if isinstance(said, dict) else None, stage)
    if not edits or not isinstance(said.get("reason"), str):
        raise Unusable('a proposal needs a "reason" and at least one edit')
    return trial_of(edits, said["reason"])


def trial_of(edits: list[Edit], reason: str) -> Trial:
    strategy = f"{len(edits)} edit{'s' * (len(edits) > 1)} by the analyst"
    return Trial(proposer="analyst", strategy=strategy, reason=reason, edits=edits)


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
        case "add_train_row":
            item = new_item("row", row=said["row"])
            return Add(section="examples", group=said["category"], item=item)
        case "rewrite":
            old = stage.prompt.program.entries.get(said["id"])
            reasoning = bool(old and old.item.reasoning)
            return Replace(item=Item(id=said["id"], text=text, reasoning=reasoning))
        case "remove":
            return Remove(id=said["id"])
        case "move":
            return Move(id=said["id"], group=said["group"])
    raise KeyError(said["action"])


def _example(text: str, answer: Any, stage: PromptStage) -> Item:
    """A copy of a train row becomes a reference to it, and so takes the annotators' answer."""
    if row := stage.train_pool.by_duplicate_key.get(duplicate_key(text)):
        return new_item("row", row=digest(row.text))
    return new_item("example", text=text, answer=answer)
