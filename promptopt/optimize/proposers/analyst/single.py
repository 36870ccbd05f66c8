"""The analyst in one request: the briefing and a page of errors in, one bundle of edits out."""

from contextlib import suppress
from typing import Any

from promptopt.kinds.base import Unusable, closed_object
from promptopt.models import Message, Model, Request
from promptopt.optimize.error_report import SHOWN_CASES, ErrorReport
from promptopt.optimize.proposers.analyst import suggestions
from promptopt.optimize.proposers.analyst.briefing import briefing, say, view_of
from promptopt.optimize.proposers.analyst.suggestions import list_of, text_of
from promptopt.optimize.proposers.analyst.validation import fault
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial
from promptopt.optimize.train_views import ErrorView
from promptopt.program.edits import Edit

CHARACTERS = 600
EDITS = 8
TRIES = 2


async def propose(
    model: Model, report: ErrorReport, context: ProposerContext
) -> list[Trial] | None:
    """An unusable answer is discarded whole, and asked for once more. None if both were."""
    view, cases = view_of(report), SHOWN_CASES
    briefed = briefing(view, context.earlier, context.notebook.notes)
    for attempt in range(TRIES):
        answer = await model.ask(_request(view, briefed, cases, attempt))
        with suppress(Unusable):
            return _trials(suggestions.said_in(answer), context)
        if answer.finish == "too_long":
            briefed, cases = briefing(view), cases // 4
    return None


def typical(report: ErrorReport) -> list[Request]:
    view = view_of(report)
    return [_request(view, briefing(view), SHOWN_CASES, 0)]


def _request(view: ErrorView, briefed: str, cases: int, attempt: int) -> Request:
    errors = say("cases", errors=view.errors("", "", 1, SHOWN_CASES)["errors"][:cases])
    edit = suggestions.edit_schema(view.report.stage, CHARACTERS)
    return Request(
        (Message("system", say("single", edits=EDITS)),),
        (Message("user", f"{briefed}\n\n{errors}\n\n{say('ask', edits=EDITS)}"),),
        schema=closed_object({"reason": text_of(200), "edits": list_of(edit, EDITS)}),
        max_tokens=300 * EDITS,
        temperature=0.7,
        reasoning=True,
        attempt=attempt,
        stage="analyst",
    )


def _trials(said: Any, context: ProposerContext) -> list[Trial]:
    """With no turn in which to mend an unsound edit, the others go on without it.

    If none is sound, the gate refuses them, and the next briefing says why.
    """
    if isinstance(said, dict) and said.get("edits") == []:
        return []
    trial, sound = suggestions.read_trial(said, context.stage), list[Edit]()
    for edit in trial.edits:
        if not fault([*sound, edit], context):
            sound.append(edit)
    return [suggestions.trial_of(sound, trial.reason) if sound else trial]
