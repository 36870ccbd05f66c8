"""A run in progress, and the way from a trial to a version: checks, race, review and commit."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from promptopt.errors import BudgetSpent, CheckFailed, InputError
from promptopt.gate.checks import size_fault
from promptopt.gate.evidence import Answers, Evidence
from promptopt.gate.race import Candidate, planned_rows, race
from promptopt.history.compare import differences
from promptopt.history.version import Origin, Score, Version
from promptopt.models import Usage
from promptopt.optimize.options import RunOptions, Status
from promptopt.optimize.proposers.lineup import is_small
from promptopt.optimize.record import REFIT, RunRecord, Trial, Verdict
from promptopt.optimize.reserves import Costs, scaled
from promptopt.program.edits import Edit, apply
from promptopt.scoring.evaluation import Evaluation
from promptopt.session import Session, answers_of, evidence_of, limits_llm_rows, score_record
from promptopt.stages.base import PredictContext
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot
from promptopt.task.spec import FORMAT

log = logging.getLogger(__name__)

LONGEST_REASON = 400
LOSERS_SHARE = 1 / 3
"""Of what a cap has left once the winner has had dev, the most that a race's losers may use."""


@dataclass(frozen=True)
class ScoredVersion:
    """A version, ready to run, with its dev predictions."""

    version: Version
    pipeline: Pipeline
    answers: Answers
    dev: Evaluation
    """As the gate sees them. A route sends its arbiter more rows while a prompt is improved."""
    reported: Evaluation
    """As `eval` gives them."""
    record: Score
    """Of `reported`."""
    repeats: float
    """Extra calls on dev, for each one planned."""


@dataclass
class RunState:
    """What the steps of the loop share. `current` is the best version so far."""

    session: Session
    run: RunRecord
    options: RunOptions
    context: PredictContext
    costs: Costs
    status: Status
    _kept: Usage = field(default_factory=Usage)

    async def begin(self) -> None:
        """Scores the versions anew, so that every comparison is on this model and this data."""
        history, run, status = self.session.history, self.run, self.status
        status.doing, status.round = "scoring dev", run.rounds
        first, latest = history.exactly(run.first, run.first_hash), history.find(None)
        self.first = await self._scored(first, self.session.pipeline(history.snapshot(first)))
        self.current = self.first
        if latest != first:
            self.current = await self._scored(
                latest, self.session.pipeline(history.snapshot(latest))
            )
        status.first, status.best = self.first.dev.score, self.current.dev.score

    @property
    def stage(self) -> PromptStage:
        return self.current.pipeline.prompt(self.options.stage)

    @property
    def is_small(self) -> bool:
        return is_small(self.stage.model(self.context).name)

    @cached_property
    def evidence(self) -> Evidence:
        return evidence_of(
            self.session, self.session.pipeline(self.session.working), self.options.seed
        )

    def answers(self, pipeline: Pipeline, read: Collection[str] = ()) -> Answers:
        return answers_of(pipeline, self.evidence, self.context, read)

    def reason_to_stop(self, *, has_analyst: bool) -> str | None:
        """Asked before each round, so that a resumed run stops where an unbroken one would."""
        if (stopped := self.run.reason_to_stop()) or self.run.waiting:
            return stopped
        if why := self.dead_end():
            log.info("No further round can help: %s.", why)
        return "plateau" if why or not has_analyst else None

    def dead_end(self) -> str | None:
        if self.current.dev.score >= 1:
            return "the dev score is perfect"
        if all(map(self.stage.shows, self.session.error_pool(self.stage))):
            return "every train row is now an example, or of an example's group"
        return None

    def edited(self, edits: Sequence[Edit]) -> Snapshot:
        """Never written to the working copy unless it is accepted."""
        return self.current.pipeline.snapshot.with_program(apply(self.stage.prompt.program, *edits))

    def build(self, edits: Sequence[Edit], settings: dict[str, Any] | None = None) -> Pipeline:
        """The current version with these changes. Raises if it fails a check that costs nothing."""
        current, session = self.current.pipeline, self.session
        usual = {"format": FORMAT, **session.settings, "model": self.context.model}
        snapshot = self.edited(edits).with_settings(usual | (settings or {}))
        candidate = session.pipeline(snapshot)
        session.checks.require_clean(snapshot, since=current.snapshot)
        if fault := size_fault(candidate, current, self.stage.name):
            raise CheckFailed(fault)
        if (cap := self.options.max_cost_per_1000) is not None:
            price, before = (self.costs.per_1000(each).cost or 0 for each in (candidate, current))
            if price > max(cap, before):
                raise CheckFailed(f"it would cost ${price:.2f} for 1,000 rows")
        return candidate

    def check(self, trial: Trial) -> Pipeline | None:
        """The trial's candidate. If there is none, the trial is refused."""
        try:
            candidate = self.build(trial.edits, trial.settings)
        except (CheckFailed, InputError) as fault:
            self.decide(trial, "refused", str(fault))
            return None
        self.run.keep_candidate(trial, candidate.snapshot, self.current.pipeline.snapshot)
        usage = self.costs.per_1000(candidate)
        trial.cost_per_1000, trial.tokens_per_row = usage.cost, usage.input_tokens // 1000
        return candidate

    async def race(self) -> None:
        """Decides the trials that are waiting, and commits the winner."""
        run, session, dev = self.run, self.session, self.evidence.dev
        entered = {
            Candidate(
                self.answers(pipeline, trial.read or ()),
                trial.expected,
                trial.default,
                self.costs.effort(pipeline),
            ): (trial, pipeline)
            for trial in run.waiting
            if (pipeline := self.check(trial))
        }
        if not entered:
            return

        def show(candidates: int, rows: int) -> None:
            self.status.doing = f"racing {candidates} of {len(entered)} candidates on {rows:,} rows"

        with self.keeping_for_test(*(pipeline for _, pipeline in entered.values())):
            winner = await race(
                self.current.answers,
                [*entered],
                tried=run.tried,
                confidence=self.options.confidence,
                on_look=show,
            )
        for candidate, (trial, pipeline) in entered.items():
            answers = candidate.answers
            session.record_scoring("dev", pipeline.snapshot, self.context.model)
            run.keep_predictions(f"{run.folder_of(trial)}/rows", self.evidence.rows, answers.known)
            trial.measured(candidate.gain)
            if answers.known.keys() >= set(dev):
                trial.dev = (await answers.ask(dev)).score
            if not candidate.won:
                self._note(trial, candidate.why, "rejected")
        run.save()  # All at once, or a resumed run would race a different field.
        if winner:
            await self.accept(*entered[winner], winner.why)

    async def accept(self, trial: Trial, candidate: Pipeline, why: str) -> None:
        """Commits the candidate, unless a reviewer declines it."""
        before, session, review = self.current, self.session, self.options.review
        after = await self._scored(before.version, candidate, keep=False)
        trial.dev = after.dev.score
        if review and not review(self._for_review(trial, after)):
            self.decide(trial, "declined", why)
            return
        self._note(trial, why)
        self.run.save()  # A run that is killed after the commit never reaches `decide`.
        origin = Origin(
            proposer=trial.proposer,
            gate="trained" if trial.strategy == REFIT else "accepted",
            reason=session.checks.redact(trial.reason)[:LONGEST_REASON] or trial.strategy,
            analyst=self.run.basis["analyst"] if trial.proposer == "analyst" else None,
            gain=after.dev.scorer.gain_interval(before.reported.counts, after.reported.counts),
            dev_looks=session.times_scored("dev"),
            run=self.run.id,
            trial=self.run.number(trial),
        )
        version = session.history.add(
            candidate.snapshot,
            origin,
            seen=before.pipeline.snapshot,
            scores=[after.record],
            rescored=[self.as_recorded(before)],
        )
        self.current = replace(after, version=version)
        self.run.keep_evaluation(f"{version.name}-dev", after.reported)
        trial.version, self.status.best = version.number, after.dev.score
        self.decide(trial, "accepted", why)

    def decide(self, trial: Trial, verdict: Verdict, why: str) -> None:
        self._note(trial, why, verdict)
        self.run.save()

    def as_recorded(self, scored: ScoredVersion) -> Version:
        """As history has it now, which may be with more scores than when the run began."""
        version = self.session.history.exactly(scored.version.number, scored.version.hash)
        return version.scored(scored.record)

    def affordable(self, trials: Sequence[Trial]) -> list[Trial]:
        """Of the trials that are new, as many as the caps can pay to race, the first for choice."""
        trials = [trial for trial in trials if not self.run.earlier(trial)]
        if not self.context.models.budget.capped:
            return trials
        kept, entered, dev = [], list[Pipeline](), len(self.evidence.dev)
        for trial in trials:
            try:
                candidate = self.build(trial.edits, trial.settings)
                times = 1 + planned_rows(len(entered) + 1, dev) / dev / LOSERS_SHARE
                self.require_dev_pass(candidate, *entered, times=times)
                entered.append(candidate)
            except CheckFailed, InputError:
                pass  # `check` will refuse it, and say why.
            except BudgetSpent:
                continue
            kept.append(trial)
        if trials and not kept:
            raise BudgetSpent("The cap has no room to try another candidate.")
        return kept

    def require_dev_pass(self, *candidates: Pipeline, times: float = 1) -> None:
        """Raises BudgetSpent unless the dearest of them can have dev, and test afterwards."""
        if self.context.models.budget.capped:
            dearest = max(candidates or [self.current.pipeline], key=self.costs.effort)
            with self.keeping_for_test(*candidates):
                self.context.models.require(scaled(self.costs.full_pass(dearest, "dev"), times))

    def keeping_a_dev_pass(self) -> AbstractContextManager[None]:
        if not self.context.models.budget.capped:
            return nullcontext()
        usage = self.costs.full_pass(self.current.pipeline, "dev")
        return self.context.models.holding_back(usage.calls, usage.cost or 0)

    def keeping_for_refit(self) -> AbstractContextManager[None]:
        needed = limits_llm_rows(self.current.pipeline)
        return self.keeping_a_dev_pass() if needed else nullcontext()

    @contextmanager
    def keeping_for_test(self, *candidates: Pipeline) -> Iterator[None]:
        """Whatever is spent inside leaves enough for the test passes, whichever prompt is last."""
        run, models = self.run, self.context.models
        if not models.budget.capped:
            yield
            return
        if call_cost := self.costs.call_cost():
            run.call_cost = call_cost
            run.save()
        repeats = (self.first.repeats + self.current.repeats) / 2
        contenders = self.current.pipeline, *candidates
        reserves = [self.costs.reserve(last, repeats, run.call_cost) for last in contenders]
        outer = self._kept  # What a block around this one holds back counts towards it.
        calls = max(outer.calls, *(reserve.calls for reserve in reserves))
        cost = max(outer.cost or 0, *(reserve.cost or 0 for reserve in reserves))
        self._kept = Usage(calls, cost=cost)
        try:
            with models.holding_back(calls - outer.calls, cost - (outer.cost or 0)):
                yield
        finally:
            self._kept = outer

    def _note(self, trial: Trial, why: str, verdict: Verdict | None = None) -> None:
        spent = self.context.models.spent
        trial.why, trial.calls, trial.cost, trial.verdict = why, spent.calls, spent.cost, verdict
        if verdict:
            outcome = f"accepted as v{trial.version}" if trial.version else verdict
            log.info("%s: %s; %s", trial.strategy, outcome, why)

    def _for_review(self, trial: Trial, after: ScoredVersion) -> dict[str, Any]:
        before, scorer = self.current, after.dev.scorer
        return {
            "proposer": trial.proposer,
            "reason": trial.reason,
            "objective": scorer.objective,
            "before": before.dev.score,
            "after": after.dev.score,
            "gain_interval": scorer.gain_interval(before.dev.counts, after.dev.counts),
            **differences(before.pipeline.snapshot, after.pipeline.snapshot),
        }

    async def _scored(
        self, version: Version, pipeline: Pipeline, *, keep: bool = True
    ) -> ScoredVersion:
        session, context = self.session, self.context
        dev = await session.evaluate(pipeline, session.rows("dev", pipeline), context)
        session.record_scoring("dev", pipeline.snapshot, context.model)
        reported = await session.reported_evaluation(pipeline, dev, context)
        if keep:
            self.run.keep_evaluation(f"{version.name}-dev", reported)
        repeats = sum(prediction.repeats for prediction in dev.predictions)
        planned = pipeline.calls(dev.rows, context) if repeats else 1
        record = score_record(reported, "dev", context.model)
        answers = self.answers(pipeline)
        return ScoredVersion(version, pipeline, answers, dev, reported, record, repeats / planned)
