"""A run in progress, and the way from a trial to a version: checks, dev gate, review, commit."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from promptopt.data.rows import Row
from promptopt.errors import CheckFailed, InputError
from promptopt.gate.checks import size_fault
from promptopt.gate.dev import challenge
from promptopt.history.compare import differences
from promptopt.history.version import Origin, Score, Version
from promptopt.optimize.error_report import ErrorReport
from promptopt.optimize.options import RunOptions, Status
from promptopt.optimize.proposers.miner import Miner
from promptopt.optimize.record import PRUNE, REFIT, THRESHOLD, RunRecord, Trial, Verdict
from promptopt.optimize.reserves import Costs
from promptopt.program.edits import Edit, apply
from promptopt.scoring.evaluation import Evaluation
from promptopt.session import Session, margin, score_record
from promptopt.stages.base import PredictContext
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot

log = logging.getLogger(__name__)

LONGEST_REASON = 400


@dataclass(frozen=True)
class ScoredVersion:
    """A version, ready to run, with its dev predictions."""

    version: Version
    pipeline: Pipeline
    dev: Evaluation
    """As the gate sees them: a stage that rations its rows gives a prompt more than usual."""
    usual: Evaluation
    """As `eval` gives them."""
    record: Score
    """Of `usual`."""
    repeats: float
    """Extra calls on dev, for each one planned."""


@dataclass
class RunState:
    session: Session
    run: RunRecord
    options: RunOptions
    context: PredictContext
    costs: Costs
    status: Status
    report: tuple[int, ErrorReport] | None = None
    """The latest train error report, and its round."""

    async def begin(self) -> None:
        """Scores the versions anew, so that every comparison is on this model and this data."""
        history, run, status = self.session.history, self.run, self.status
        status.doing, status.round = "scoring dev", run.rounds
        first, latest = history.exactly(run.first, run.first_hash), history.find(None)
        self.first = await self._standing(first)
        self.current = self.first if latest == first else await self._standing(latest)
        most_nearest = self.session.spec.limits.nearest
        self.miner = Miner(self.stage, most_nearest, self.session.checks.is_clean)
        status.first, status.best = self.first.dev.score, self.current.dev.score
        if run.noise is None:
            run.noise = await margin(self.first.pipeline, self.first.dev, self.context)

    @property
    def stage(self) -> PromptStage:
        return self.current.pipeline.prompt(self.options.stage)

    @cached_property
    def pool(self) -> Sequence[Row]:
        """The train rows that each round's sample is drawn from."""
        return self.session.error_pool(self.stage)

    @cached_property
    def strata(self) -> Counter[str]:
        return Counter(map(self.stage.kind.stratum, (row.gold or () for row in self.pool)))

    def is_over(self) -> bool:
        """Asked before each round, so that a resumed run stops where an unbroken one would."""
        run = self.run
        run.stopped = run.stopped or run.reason_to_stop()
        if not run.stopped and not run.waiting and (why := self.dead_end()):
            log.info("No further round can help: %s.", why)
            run.stopped = "plateau"
        return bool(run.stopped)

    def edited(self, edits: Sequence[Edit]) -> Snapshot:
        """Never written to the working copy unless it is accepted."""
        return self.current.pipeline.snapshot.with_program(apply(self.stage.prompt.program, *edits))

    def check(self, trial: Trial) -> Pipeline | None:
        """The candidate, unless it fails a check that costs nothing."""
        current, session = self.current.pipeline, self.session
        settings = {**session.settings, "model": self.context.model, **trial.settings}
        try:
            snapshot = self.edited(trial.edits).with_settings(settings)
            self.run.keep_candidate(trial, snapshot, current.snapshot)
            candidate = session.pipeline(snapshot)
            session.checks.require_clean(snapshot, since=current.snapshot)
            if fault := size_fault(candidate, current, self.stage.name):
                raise CheckFailed(fault)
        except (CheckFailed, InputError) as fault:
            self.decide(trial, "refused", str(fault))
            return None
        return candidate

    async def attempt(self, proposal: Trial) -> None:
        """Straight to dev, with no screen, unless this run has decided on it before."""
        trial = self.run.add(proposal)
        if not trial.verdict and (candidate := self.check(trial)):
            await self.gate(trial, candidate)

    async def gate(self, trial: Trial, candidate: Pipeline) -> None:
        self.status.doing = f"trying {trial.proposer}, {trial.strategy}, on dev"
        dev, pruning = self.current.dev, trial.strategy == PRUNE
        models = self.context.models
        with self.keeping_enough(candidate):
            if models.budget.capped:  # A win takes all of dev, so part of a pass would buy nothing.
                self.costs.require_dev_pass(candidate)
            self.session.record_scoring("dev", candidate.snapshot, self.context.model)
            result = await challenge(
                dev,
                lambda rows: candidate.predict(rows, self.context),
                confidence=None if pruning else self.options.confidence,
                margin=0 if trial.closes else self.run.noise or 0,
                tie=pruning,
                hasty=trial.strategy != THRESHOLD,  # Its answers are all in the cache.
            )
        self.run.keep_predictions(f"{self.run.folder_of(trial)}/dev", dev.rows, result.predictions)
        after = result.evaluation
        if after:
            trial.dev, trial.gain = after.score, after.score - dev.score
        trial.dev_rows = len(result.predictions)
        if not result.won or after is None:
            self.decide(trial, "rejected", result.reason)
        else:
            await self.accept(trial, candidate, after, result.reason)

    async def accept(self, trial: Trial, candidate: Pipeline, dev: Evaluation, why: str) -> None:
        """Unless a reviewer declines it."""
        review = self.options.review
        if review and not review(self._for_review(trial, candidate, dev)):
            self.decide(trial, "declined", why)
        else:
            self._note(trial, why)  # A run that is killed after the commit never reaches `decide`.
            await self._commit(trial, candidate, dev)
            self.decide(trial, "accepted", why)

    def decide(self, trial: Trial, verdict: Verdict, why: str) -> None:
        self._note(trial, why)
        trial.verdict = verdict
        self.run.save()
        outcome = f"accepted as v{trial.version}" if trial.version else verdict
        log.info("[%s] %s, %s: %s; %s", self.status, trial.proposer, trial.strategy, outcome, why)

    def keeping_a_dev_pass(self) -> AbstractContextManager[None]:
        return self.context.models.holding_back(*self.dev_pass())

    def dev_pass(self) -> tuple[int, float]:
        """The calls and dollars to keep back for one; none where there is no cap."""
        if not self.context.models.budget.capped:
            return 0, 0
        usage = self.costs.full_pass(self.current.pipeline, "dev")
        return usage.calls, usage.cost or 0

    def keeping_enough(self, *candidates: Pipeline) -> AbstractContextManager[None]:
        """Whatever is spent inside leaves enough for the test passes, whichever prompt is last."""
        run, models = self.run, self.context.models
        if not models.budget.capped:
            return nullcontext()
        if call_cost := self.costs.call_cost():
            run.call_cost = call_cost
            run.save()
        repeats = (self.first.repeats + self.current.repeats) / 2
        contenders = self.current.pipeline, *candidates
        reserves = [self.costs.reserve(last, repeats, run.call_cost) for last in contenders]
        calls, cost = max(r.calls for r in reserves), max(r.cost or 0 for r in reserves)
        return models.holding_back(calls, cost)

    def scored(self, standing: ScoredVersion) -> Version:
        """As history has it now, which may be with more scores than when the run began."""
        version = self.session.history.exactly(standing.version.number, standing.version.hash)
        return version.scored(standing.record)

    def dead_end(self) -> str | None:
        if self.current.dev.score >= 1:
            return "the dev score is perfect"
        if all(map(self.stage.shows, self.pool)):
            return "every train row is now an example, or of an example's group"
        return None

    def _note(self, trial: Trial, why: str) -> None:
        spent = self.context.models.spent
        trial.why, trial.calls, trial.cost = why, spent.calls, spent.cost

    async def _commit(self, trial: Trial, candidate: Pipeline, dev: Evaluation) -> None:
        self.run.save()
        before, session = self.current, self.session
        usual = await session.reported_evaluation(candidate, dev, self.context)
        record = score_record(usual, "dev", self.context.model)
        origin = Origin(
            proposer=trial.proposer,
            gate="trained" if trial.strategy == REFIT else "accepted",
            reason=session.checks.redact(trial.reason)[:LONGEST_REASON] or trial.strategy,
            analyst=self.run.basis["analyst"] if trial.proposer == "analyst" else None,
            gain=dev.scorer.gain_interval(before.usual.counts, usual.counts),
            dev_looks=session.times_scored("dev"),
            run=self.run.id,
            trial=self.run.number(trial),
        )
        version = session.history.add(
            candidate.snapshot,
            origin,
            seen=before.pipeline.snapshot,
            scores=[record],
            rescored=[self.scored(before)],
        )
        self.current = self._stand(version, candidate, dev, usual, record)
        trial.version, self.status.best = version.number, dev.score

    def _for_review(self, trial: Trial, candidate: Pipeline, after: Evaluation) -> dict[str, Any]:
        before = self.current
        return {
            "proposer": trial.proposer,
            "reason": trial.reason,
            "objective": after.scorer.objective,
            "before": before.dev.score,
            "after": after.score,
            "gain_interval": after.scorer.gain_interval(before.dev.counts, after.counts),
            **differences(before.pipeline.snapshot, candidate.snapshot),
        }

    async def _standing(self, version: Version) -> ScoredVersion:
        session = self.session
        pipeline = session.pipeline(session.history.snapshot(version))
        dev = await session.evaluate(pipeline, session.rows("dev", pipeline), self.context)
        session.record_scoring("dev", pipeline.snapshot, self.context.model)
        usual = await session.reported_evaluation(pipeline, dev, self.context)
        record = score_record(usual, "dev", self.context.model)
        return self._stand(version, pipeline, dev, usual, record)

    def _stand(
        self,
        version: Version,
        pipeline: Pipeline,
        dev: Evaluation,
        usual: Evaluation,
        score: Score,
    ) -> ScoredVersion:
        self.run.keep_evaluation(f"{version.name}-dev", usual)
        repeats = sum(p.repeats for p in dev.predictions)
        planned = pipeline.calls(dev.rows, self.context) if repeats else 1
        return ScoredVersion(version, pipeline, dev, usual, score, repeats / planned)
