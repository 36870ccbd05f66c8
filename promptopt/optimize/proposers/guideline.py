"""Has the analyst read all of train's gold at once, and write a guideline from it."""

from dataclasses import dataclass
from random import Random

from promptopt.data.rows import Row
from promptopt.errors import BudgetSpent
from promptopt.kinds.base import Unusable, closed_object
from promptopt.models import Answer, Message, Model, Request
from promptopt.models.token_estimates import likely_tokens
from promptopt.optimize.proposers.analyst.suggestions import list_of, said_in, text_of
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial, new_item
from promptopt.optimize.train_views import shown_row
from promptopt.program.edits import Add, Edit
from promptopt.program.render import as_json, product_template, render_block
from promptopt.stages.prompt.stage import PromptStage
from promptopt.util.ordering import rare_first

GROUP = "guideline"
RULES = 20
TRAIN_TOKENS = 60_000
FEWEST_ROWS = 24


@dataclass(frozen=True)
class Guideline:
    """Proposes a guideline. Only dev and the train rows that it has not read can judge it."""

    model: Model
    name = GROUP

    async def propose(self, context: ProposerContext) -> list[Trial]:
        if any(entry.group == GROUP for entry in context.stage.prompt.program.section("rules")):
            return []
        try:
            answer, read = await self._ask(context.stage)
            said = said_in(answer)
        except Unusable, BudgetSpent:  # The other candidates of its race may still fit the cap.
            return []
        rules = said.get("rules") if isinstance(said, dict) else None
        texts = [r.strip() for r in rules if isinstance(r, str)] if isinstance(rules, list) else []
        edits: list[Edit] = [
            Add(section="rules", group=GROUP, item=new_item("rule", text=text))
            for text in dict.fromkeys(texts[:RULES])
            if text and context.checks.is_clean(text)
        ]
        reason = f"Add a guideline written from {len(read):,} train rows"
        trial = Trial(proposer="analyst", strategy=GROUP, reason=reason, edits=edits, read=read)
        return [trial] if edits else []

    async def _ask(self, stage: PromptStage) -> tuple[Answer, list[str]]:
        """With half as many rows each time, until they fit the model's context."""
        asked, read = request(stage)
        while (answer := await self.model.ask(asked)).finish == "too_long":
            if len(read) < 2 * FEWEST_ROWS:
                break
            asked, read = request(stage, len(read) // 2)
        return answer, read


def request(stage: PromptStage, most_rows: int | None = None) -> tuple[Request, list[str]]:
    """With the hashes of the train rows that it shows."""
    kind, room, shown = stage.kind, TRAIN_TOKENS, []
    rows: list[Row] = [*stage.train_pool.by_duplicate_key.values()]
    Random(0).shuffle(rows)
    for row in rare_first(rows, lambda row: kind.stratum(row.gold or ()))[:most_rows]:
        entry = shown_row(kind, row, size=2000)
        if (room := room - likely_tokens(entry["text"] + as_json(entry["gold"]))) < 0:
            break
        shown.append(entry)
    template = product_template("promptopt.optimize.proposers", "proposers.jinja")
    labelled = render_block(template, "labelled", instructions=stage.prompt.system, rows=shown)
    asked = Request(
        (Message("system", render_block(template, GROUP, most=RULES)),),
        (Message("user", labelled),),
        schema=closed_object({"rules": list_of(text_of(600), RULES)}),
        max_tokens=200 * RULES,
        reasoning=True,
        stage="analyst",
    )
    return asked, [entry["row"] for entry in shown]
