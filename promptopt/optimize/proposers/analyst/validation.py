"""Why an edit would be refused, as far as train alone can tell. An analyst can then mend it."""

from collections.abc import Sequence

from promptopt.errors import InputError
from promptopt.kinds.base import Unusable
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.program.edits import Add, Edit, Replace, apply
from promptopt.program.items import Item


def fault(edits: Sequence[Edit], context: ProposerContext) -> str | None:
    program = context.stage.prompt.program
    if held := [e.item.id for e in edits if isinstance(e, Add) and e.item.id in program.entries]:
        return f"the prompt already has this item, as [{held[0]}]"
    try:
        program = apply(program, *edits)
        for _, label, _ in program.section("ontology"):
            if label not in context.stage.kind.shown_labels:
                raise Unusable(f"{label!r} is not one of the labels")
        for edit in edits:
            if isinstance(edit, Add | Replace):
                _check(edit.item, context)
    except (InputError, Unusable) as error:
        return str(error)
    return None


def _check(item: Item, context: ProposerContext) -> None:
    stage = context.stage
    if item.row and item.row not in stage.train_pool.by_hash:
        raise Unusable(f"no training text has the id {item.row!r}")
    if item.answer is not None:
        stage.kind.read_example(item.answer, item.text or "")
    if taken := context.checks.taken_from_train(item.text or ""):
        raise Unusable(
            f"it copies {taken!r} from a training text; the limit is four words in a row, and "
            "none of a text's names, numbers or rare words"
        )
