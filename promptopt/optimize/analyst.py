"""Has a language model read the error report and suggest a few edits."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from promptopt.kinds.answers import decode
from promptopt.kinds.base import Unusable, closed_object
from promptopt.models import Answer, Message, Model, Request, Usage
from promptopt.optimize.desk import Desk
from promptopt.optimize.error_report import SHOWN_CASES, ErrorReport, excerpt
from promptopt.optimize.run import Trial
from promptopt.optimize.suggestions import edit_schema, read_edit
from promptopt.program.render import as_json, product_template, render_block

log = logging.getLogger(__name__)

EDITS = 3
CHARACTERS = 400
TEMPERATURE = 0.7
SHOWN_TRIALS = 12
TRIES = 2


Mode = Literal["auto", "agent", "single"]


def estimate(model: Model, report: ErrorReport, mode: Mode) -> Usage:
    """The analyst's own calls in a typical round."""
    return model.estimate([request(report, [], attempt=-1)])


async def propose(model: Model, desk: Desk, mode: Mode) -> list[Trial]:
    """A cut-off or unusable answer is discarded whole, and asked for once more."""
    report, earlier = desk.report, desk.earlier
    cases = SHOWN_CASES
    for attempt in range(TRIES):
        answer = await model.ask(request(report, earlier, cases, attempt))
        with suppress(Unusable):
            return _trials(answer, report)
        if answer.finish == "too_long":
            cases //= 4
    log.warning("The analyst gave no usable answer, so it sits this round out.")
    return []


def request(
    report: ErrorReport, earlier: Sequence[Trial], cases: int = SHOWN_CASES, attempt: int = 0
) -> Request:
    stage, prompt = report.stage, report.stage.prompt
    template = product_template("promptopt.optimize", "prompts/analyst.jinja")
    examples = {
        key: {"text": excerpt(row.text), "answer": stage.kind.example(row, row.gold or ())}
        for key, row in prompt.examples.items()
    }
    briefing = render_block(
        template,
        "briefing",
        labels=stage.kind.shown_labels,
        entries=prompt.program.entries.values(),
        examples=examples,
        report=report.as_dict(cases),
        earlier=[_outcome(trial) for trial in earlier if trial.verdict][-SHOWN_TRIALS:],
        edits=EDITS,
    )
    edits = {
        "type": "array",
        "items": edit_schema(stage, CHARACTERS),
        "minItems": 1,
        "maxItems": EDITS,
    }
    return Request(
        (Message("system", render_block(template, "system")),),
        (Message("user", briefing),),
        schema=closed_object({"edits": edits}),
        max_tokens=400 * EDITS,
        temperature=TEMPERATURE,
        reasoning=True,
        attempt=attempt,
        stage="analyst",
    )


def _outcome(trial: Trial) -> dict[str, Any]:
    """The verdict's word alone: its explanation is about dev."""
    edits = [edit.model_dump(exclude_defaults=True, exclude={"section"}) for edit in trial.edits]
    return {"verdict": trial.verdict, "strategy": trial.strategy, "edits": excerpt(as_json(edits))}


def _trials(answer: Answer, report: ErrorReport) -> list[Trial]:
    said = decode(answer.text) if answer.finish == "stop" else None
    edits = said.get("edits") if isinstance(said, dict) else said
    if not isinstance(edits, list):
        raise Unusable("no list of edits")
    trials = []
    for edit in edits[:EDITS]:
        with suppress(ValueError):
            trials.append(read_edit(edit, report.stage))
    if edits and not trials:
        raise Unusable("no edit is well formed")
    return trials
