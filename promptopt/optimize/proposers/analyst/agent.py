"""The analyst as an agent. Each turn is one JSON object: tool calls, or the final proposals.

Native tool calling differs between providers, and in-process engines have none. A schema works on
all of them, and lets the answer cache replay a conversation.
"""

from dataclasses import dataclass, field
from typing import Any

from promptopt.kinds.base import Unusable, closed_object
from promptopt.models import Message, Model, Request
from promptopt.models.token_estimates import likely_tokens
from promptopt.optimize.error_report import ErrorReport
from promptopt.optimize.proposers.analyst import suggestions
from promptopt.optimize.proposers.analyst.briefing import briefing, say, view_of
from promptopt.optimize.proposers.analyst.suggestions import (
    BUNDLE,
    PROPOSALS,
    list_of,
    text_of,
)
from promptopt.optimize.proposers.analyst.tools import (
    DRAFT_ROWS,
    DRAFTS,
    ERRORS_A_PAGE,
    NAMED_ROWS,
    Tools,
    call_schema,
)
from promptopt.optimize.proposers.analyst.validation import fault
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial
from promptopt.program.render import as_json
from promptopt.stages.prompt.stage import PromptStage

TURNS, TYPICAL_TURNS = 6, 4
CALLS_A_TURN = 5
TOKENS = 50_000
"""The conversation's growth past its briefing, after which the agent must propose."""
ANSWER_TOKENS = 5000
NOTE_CHARACTERS = 2000
CHARACTERS = 1200
"""The longest text of an item, which is enough for a decision tree."""
SLIPS = 2
"""Turns that break the protocol before the model counts as unable to follow it."""

_OPENING = {
    "notes": "",
    "calls": [{"tool": "errors", "category": "", "label": "", "page": 1}],
    "proposals": [],
}
"""The agent's first turn is written for it. That saves a call, and shows it the format."""


@dataclass
class Conversation:
    """The messages of one round so far."""

    stage: PromptStage
    prefix: tuple[Message, ...]
    turns: list[Message] = field(default_factory=list)

    @classmethod
    def opening(cls, stage: PromptStage, briefed: str) -> Conversation:
        limits = {"turns": TURNS, "calls": CALLS_A_TURN, "proposals": PROPOSALS, "bundle": BUNDLE}
        system = say("agent", drafts=DRAFTS, draft_rows=DRAFT_ROWS, named_rows=NAMED_ROWS, **limits)
        first = Message("assistant", as_json(_OPENING))
        return cls(stage, (Message("system", system), Message("user", briefed), first))

    @property
    def room(self) -> int:
        return TOKENS - sum(likely_tokens(text) for _, text in self.turns)

    def request(self, *, last: bool) -> Request:
        return Request(
            self.prefix,
            tuple(self.turns),
            schema=_schema(self.stage, last=last),
            max_tokens=ANSWER_TOKENS,
            temperature=0.7,
            reasoning=True,
            stage="analyst",
        )


async def propose(
    model: Model, report: ErrorReport, context: ProposerContext
) -> list[Trial] | None:
    """None if the model cannot follow the protocol, or cannot hold the conversation."""
    tools, notebook = Tools(report, context), context.notebook
    talk = Conversation.opening(report.stage, briefing(tools.view, context.earlier, notebook.notes))
    results = await _run(_OPENING["calls"], tools, talk)
    sound: list[Trial] | None = None
    slips = 0
    for left in range(TURNS, 0, -1):
        last = left == 1 or talk.room <= sum(map(likely_tokens, results))
        told = say("turn", results=results, left=left, last=last, drafts=tools.drafts_left)
        talk.turns.append(Message("user", told))
        answer = await model.ask(talk.request(last=last))
        if answer.finish == "too_long":
            break
        talk.turns.append(Message("assistant", answer.text if answer.finish == "stop" else "{}"))
        try:
            said = suggestions.said_in(answer)
            calls, proposals = _read(said, first=left + slips == TURNS)
        except Unusable as error:
            slips, results = slips + 1, [say("slip", cause=str(error))]
        else:
            notebook.notes = str(said.get("notes") or notebook.notes)[:NOTE_CHARACTERS]
            if calls and not last:
                results = await _run(calls, tools, talk)
                continue
            sound, results = _vet(proposals, context, sound or [])
            if not results:
                return sound or (None if calls else [])
        if last or slips == SLIPS:
            break
    return sound or None


def typical(report: ErrorReport) -> list[Request]:
    view = view_of(report)
    talk = Conversation.opening(report.stage, briefing(view))
    page = Message("user", say("errors", **view.errors("", "", 1, ERRORS_A_PAGE)))
    # The estimate sizes answers by earlier assistant messages, and the opening one is tiny. So
    # every message is given the user's role.
    prefix = (*talk.prefix[:-1], Message("user", talk.prefix[-1].content))
    reply = Message("user", " " * ANSWER_TOKENS)
    return [
        Conversation(talk.stage, prefix, [*(page, reply) * turn, page]).request(last=False)
        for turn in range(TYPICAL_TURNS)
    ]


def _read(said: Any, *, first: bool) -> tuple[list[Any], list[Any]]:
    if not isinstance(said, dict) or said.keys().isdisjoint({"calls", "proposals"}):
        raise Unusable('it must be an object with "calls" and "proposals"')
    calls, proposals = said.get("calls") or [], said.get("proposals") or []
    if not isinstance(calls, list) or not isinstance(proposals, list):
        raise Unusable('"calls" and "proposals" must be lists')
    if first and not calls and not proposals:
        raise Unusable("it has no call and no proposal")
    return calls, proposals


async def _run(calls: Any, tools: Tools, talk: Conversation) -> list[str]:
    results: list[str] = []
    for call in calls[:CALLS_A_TURN]:
        if talk.room > sum(map(likely_tokens, results)):
            results.append(await tools.call(call))
    return results


def _vet(
    proposals: list[Any], context: ProposerContext, kept: list[Trial]
) -> tuple[list[Trial], list[str]]:
    """The sound proposals, those `kept` from an earlier turn first; and the faults of the rest."""
    sound, faults = list(kept), []
    for number, said in enumerate(proposals[:PROPOSALS], 1):
        try:
            trial = suggestions.read_trial(said, context.stage)
            if cause := fault(trial.edits, context):
                raise Unusable(cause)
            if any(trial.edits == other.edits for other in context.earlier):
                raise Unusable("exactly this change has been tried")
        except Unusable as error:
            faults.append(say("unsound", number=number, cause=str(error)))
        else:
            sound += [trial] if all(trial.edits != other.edits for other in sound) else []
    return sound[:PROPOSALS], faults


def _schema(stage: PromptStage, *, last: bool) -> dict[str, Any]:
    """The edit is defined once, since providers limit the enum values in a schema."""
    edits = list_of({"$ref": "#/$defs/edit"}, BUNDLE)
    proposal = {"reason": text_of(200), "edits": edits}
    turn = {
        "notes": text_of(NOTE_CHARACTERS),
        **({} if last else {"calls": list_of(call_schema(edits), CALLS_A_TURN)}),
        "proposals": list_of(closed_object(proposal), PROPOSALS),
    }
    return closed_object(turn) | {"$defs": {"edit": suggestions.edit_schema(stage, CHARACTERS)}}
