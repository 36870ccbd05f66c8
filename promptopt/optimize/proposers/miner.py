"""Proposes large changes that draw on train alone, with no model to write them.

Each `expected` gain is a rough guess from a few corpora. It only orders the candidates, until the
rows say more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial, new_item
from promptopt.program.edits import Add, Edit, Remove
from promptopt.program.items import Item
from promptopt.program.render import product_template, render_block
from promptopt.stages.prompt.stage import REASONING

NEAREST = {
    "small": {8: 0.05, 16: 0.045, 4: 0.04, 32: 0.03},
    "large": {16: 0.012, 32: 0.011, 8: 0.01, 4: 0.008},
}
"""A small model copies the examples that are nearest; a large one gains more from seeing all."""
ALL_OF_TRAIN = {"small": 0.0, "large": 0.023}
FEWEST_TRAIN_ROWS = 24
PHRASES = 8


@dataclass(frozen=True)
class Examples:
    """The ways to show train rows as examples. They are rivals: each replaces the others."""

    size: str
    most_nearest: int
    embedding_model: str | None
    name = "examples"

    async def propose(self, context: ProposerContext) -> list[Trial]:
        entries = context.stage.prompt.program.section("examples")
        present = [entry.item for entry in entries if entry.item.nearest or entry.item.train]
        if any(item.locked for item in present):
            return []
        removals = [Remove(id=item.id) for item in present]
        rows = len(context.stage.train_pool.by_duplicate_key)
        gains: dict[int, float] = {}
        for count, gain in NEAREST[self.size].items():
            gains.setdefault(min(count, self.most_nearest, max(rows - 1, 1)), gain)
        forms: list[tuple[dict[str, Any], float]] = [({"nearest": n}, g) for n, g in gains.items()]
        if self.embedding_model:
            forms.insert(1, (forms[0][0] | {"by": self.embedding_model}, forms[0][1]))
        if count := await _most_that_fit(context, removals, rows):
            forms.append(({"train": count}, ALL_OF_TRAIN[self.size]))
        # Whatever the prompt has now has won before, or is the user's choice.
        trials = [
            _trial(item, removals, expected=gain, default=not present and gain > 0)
            for form, gain in forms
            if (item := _item(form)).drawn not in [own.drawn for own in present]
        ]
        return sorted(trials, key=lambda trial: -trial.expected)


@dataclass(frozen=True)
class Additions:
    """Changes that go on top of whichever examples won."""

    size: str
    name = "additions"

    async def propose(self, context: ProposerContext) -> list[Trial]:
        stage, trials = context.stage, []
        program, kind = stage.prompt.program, stage.kind
        if not program.phrases and any(any(kind.mentions(row)) for row in stage.train_pool.rows):
            trials.append(_trial(_item({"phrases": PHRASES}), expected=0.005))
        if program.train and not program.nearest:
            trials.append(_trial(_item({"nearest": min(NEAREST[self.size])})))
        # A small model is slow to reason, and reasons its way to worse answers.
        taken = program.reasoning or REASONING in kind.schema["properties"]
        if self.size == "large" and not taken:
            template = product_template("promptopt.optimize.proposers", "proposers.jinja")
            item = new_item(REASONING, text=render_block(template, REASONING), reasoning=True)
            edits: list[Edit] = [Add(section="instruction", item=item)]
            reason = "Have the model reason before it answers"
            trials.append(Trial(proposer="miner", strategy=REASONING, reason=reason, edits=edits))
        return trials


async def _most_that_fit(context: ProposerContext, removals: Sequence[Edit], rows: int) -> int:
    """How many train rows the fixed part of the prompt can hold; 0 if too few to matter."""
    while rows >= FEWEST_TRAIN_ROWS:
        if await context.fits(_trial(_item({"train": rows}), removals).edits):
            return rows
        rows = rows * 2 // 3
    return 0


def _item(form: dict[str, Any]) -> Item:
    return new_item(next(iter(form)), **form)


def _trial(
    item: Item, removals: Sequence[Edit] = (), *, expected: float = 0, default: bool = False
) -> Trial:
    if item.nearest:
        strategy = f"{item.nearest} nearest examples{' by embeddings' if item.by else ''}"
    else:
        strategy = f"{item.train} fixed examples" if item.train else "notes on phrases"
    return Trial(
        proposer="miner",
        strategy=strategy,
        reason=f"Show {item.drawn}",
        edits=[*removals, Add(section="examples", group="from-train", item=item)],
        expected=expected,
        default=default,
    )
