"""The analyst in one request: the briefing and a page of errors in, a few edits out."""

from contextlib import suppress
from typing import Any

from promptopt.kinds.base import Unusable, closed_object
from promptopt.models import Message, Model, Request
from promptopt.optimize.error_report import SHOWN_CASES, ErrorReport
from promptopt.optimize.proposers.analyst import suggestions
from promptopt.optimize.proposers.analyst.briefing import briefing, evidence_of, say
from promptopt.optimize.proposers.analyst.suggestions import EDITS, TEXT, list_of, text_of
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial
from promptopt.optimize.train_views import Evidence

CHARACTERS = 600
TARGETS = 4
TRIES = 2


async def propose(model: Model, desk: ProposerContext) -> list[Trial] | None:
    """An unusable answer is discarded whole, and asked for once more. None if both were."""
    evidence, cases = evidence_of(desk.report, desk.terms.corpus), SHOWN_CASES
    briefed = briefing(evidence, desk.mined, desk.earlier)
    for attempt in range(TRIES):
        answer = await model.ask(_request(evidence, briefed, cases, attempt))
        with suppress(Unusable):
            return _trials(suggestions.said_in(answer), desk.report)
        if answer.finish == "too_long":
            briefed, cases = briefing(evidence, [], []), cases // 4
    return None


def typical(report: ErrorReport) -> list[Request]:
    evidence = evidence_of(report)
    return [_request(evidence, briefing(evidence, [], []), SHOWN_CASES, 0)]


def _request(evidence: Evidence, briefed: str, cases: int, attempt: int) -> Request:
    errors = say("cases", errors=evidence.errors("", "", 1, SHOWN_CASES)["errors"][:cases])
    edit = suggestions.edit_schema(
        evidence.report.stage, CHARACTERS, reason=text_of(200), targets=list_of(TEXT, TARGETS)
    )
    return Request(
        (Message("system", say("single", edits=EDITS)),),
        (Message("user", f"{briefed}\n\n{errors}\n\n{say('ask', edits=EDITS)}"),),
        schema=closed_object({"edits": list_of(edit, EDITS) | {"minItems": 1}}),
        max_tokens=400 * EDITS,
        temperature=0.7,
        reasoning=True,
        attempt=attempt,
        stage="analyst",
    )


def _trials(said: Any, report: ErrorReport) -> list[Trial]:
    edits = said.get("edits") if isinstance(said, dict) else said
    if not isinstance(edits, list):
        raise Unusable("no list of edits")
    trials = []
    for edit in edits[:EDITS]:
        with suppress(Unusable):
            trials.append(suggestions.read_trial(edit, [edit], report.stage))
    if edits and not trials:
        raise Unusable("no edit is well formed")
    return trials
