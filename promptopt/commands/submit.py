"""`submit`: puts hand edits through the gate, and commits them if they pass."""

import logging

from promptopt.errors import CheckFailed
from promptopt.gate.checks import size_fault
from promptopt.gate.race import Candidate, race
from promptopt.history.version import Origin, Version
from promptopt.models import Usage
from promptopt.results import SplitChange, SubmitResult
from promptopt.session import (
    Session,
    answers_of,
    commit_working_copy,
    evidence_of,
    ignore_data,
    limits_llm_rows,
    rejection_note,
    score_record,
    times_rejected,
)
from promptopt.stages.base import PredictContext
from promptopt.task.pipeline import Pipeline
from promptopt.util.files import write_text

log = logging.getLogger(__name__)


async def submit(session: Session, why: str, *, force: bool) -> SubmitResult:
    """Gates the working copy against the latest version. A rejected one is left as it is."""
    session.history.check_ready()
    if session.unedited:
        return _verdict(None, f"the working copy is the same as {session.unedited.name}")
    candidate = session.pipeline(session.working)
    ignore_data(session.history, session.spec.data)
    try:
        session.checks.require_clean(session.working, since=session.committed)
    except CheckFailed as fault:
        return _verdict(None, str(fault))
    why = session.checks.redact(why) or "Hand edits"
    if force or session.history.latest is None:
        version = commit_working_copy(
            session, "forced" if session.history.latest else "initial", why
        )
        return _verdict(version, "committed without the dev comparison")
    verdict = await _compare(session, candidate, why)
    if not verdict["accepted"]:
        write_text(rejection_note(session), verdict["reason"] + "\n")
    return verdict


async def _compare(session: Session, candidate: Pipeline, why: str) -> SubmitResult:
    latest = session.history.find(None)
    current = session.pipeline(session.history.snapshot(latest))
    if current.kind.labels != candidate.kind.labels:
        return _verdict(None, "the labels have changed, so the scores cannot be compared")
    for stage in candidate.prompts.keys() & current.prompts.keys():
        if fault := size_fault(candidate, current, stage):
            return _verdict(None, fault)
    model = session.model(session.working, None)
    async with session.models() as models:
        context = PredictContext(models, model, optimizing=True)
        evidence = evidence_of(session, candidate)
        theirs = answers_of(current, evidence, context)
        entered = Candidate(answers_of(candidate, evidence, context, session.rows_read()))
        before = await session.evaluate(current, session.rows("dev", candidate), context)
        session.record_scoring("dev", current.snapshot, model)
        session.record_scoring("dev", candidate.snapshot, model)
        await race(theirs, [entered], tried=1 + times_rejected(session))
        after, version = None, None
        if entered.gain.rows >= len(evidence.dev):
            after = await entered.answers.ask(evidence.dev)
        if entered.won and after:
            before = await session.reported_evaluation(current, before, context)
            after = await session.reported_evaluation(candidate, after, context)
    if entered.won and after:
        gain = before.scorer.gain_interval(before.counts, after.counts)
        version = session.history.add(
            session.working.with_settings({"model": model}),
            Origin(
                proposer="person",
                gate="accepted",
                reason=why,
                gain=gain,
                dev_looks=session.times_scored("dev"),
            ),
            seen=session.working,
            scores=[score_record(after, "dev", model)],
            rescored=[latest.scored(score_record(before, "dev", model))],
        )
        if limits_llm_rows(candidate):
            log.info("Run `promptopt train` to fit the route to this prompt.")
    dev: SplitChange = {"before": before.score, "after": after.score if after else None}
    return {**_verdict(version, entered.why), "dev": dev, "usage": models.usage.as_dict()}


def _verdict(version: Version | None, reason: str) -> SubmitResult:
    return {
        "accepted": version is not None,
        "reason": reason,
        "version": version.number if version else None,
        "dev": None,
        "usage": Usage().as_dict(),
    }
