"""Why an edit would be refused, as far as train alone can tell. An analyst can then mend it."""

from collections.abc import Sequence

from promptopt.data.phrase_index import PhraseIndex, fragments
from promptopt.data.text import words
from promptopt.errors import InputError
from promptopt.gate.contamination import content_words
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
    if quoted := _quotation(item.text or "", stage.train_pool.derived("phrases", PhraseIndex)):
        raise Unusable(f"it copies {quoted!r} from a training text, and the limit is four words")


def _quotation(text: str, train: PhraseIndex) -> str | None:
    said = words(text)
    runs = (said[start:stop] for start, stop in fragments(said))
    return next((" ".join(run) for run in runs if content_words(run) and train.first(run)), None)
