"""A run in progress, and the way from a trial to a version: checks, race, review and commit."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from promptopt.errors import BudgetSpent, CheckFailed, InputError
from promptopt.gate.checks import size_fault
from promptopt.gate.evidence import Answers, Evidence
from promptopt.gate.race import Candidate, race
from promptopt.history.version import Origin, Version
from promptopt.optimize.options import RunOptions, Status
from promptopt.optimize.proposers.lineup import is_small
from promptopt.optimize.record import REFIT, RunRecord, Trial, Verdict
from promptopt.optimize.reserves import Costs, Reserves
from promptopt.optimize.scored_version import ScoredVersion, score_on_dev
from promptopt.program.edits import Edit, apply
from promptopt.session import Session, answers_of, evidence_of
from promptopt.stages.base import PredictContext
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot
from promptopt.task.spec import FORMAT

log = logging.getLogger(__name__)

LONGEST_REASON = 400


@dataclass
class RunState:
    """What the steps of the loop share. `current` is the best version so far."""

    session: Session
    run: RunRecord
    options: RunOptions
    context: PredictContext
    costs: Costs
    status: Status

    async def begin(self) -> None:
        """Scores the versions anew, so that every comparison is on this model and this data."""
        history, run, status = self.session.history, self.run, self.status
        status.doing, status.round = "scoring dev", run.rounds
        first, latest = history.exactly(run.first, run.first_hash), history.find(None)
        self.first = await self._scored(first)
        self.reserves = Reserves(self.costs, run, self.context.models, self.first)
        status.first = self.first.dev.score
        self._make_current(self.first)
        if latest != first:
            self._make_current(await self._scored(latest))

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
        """Checked before each round, so that a resumed run stops where an unbroken one would."""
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
        """The current version with these edits, in memory. The working copy is not touched."""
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

        with self.reserves.for_test(*(pipeline for _, pipeline in entered.values())):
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
        run.save()  # All verdicts at once, or a resumed run would race only some candidates.
        if winner:
            await self.accept(*entered[winner], winner.why)

    async def accept(self, trial: Trial, candidate: Pipeline, why: str) -> None:
        """Commits the candidate, unless a reviewer declines it."""
        before, session, review = self.current, self.session, self.options.review
        after = await score_on_dev(session, before.version, candidate, self.evidence, self.context)
        trial.dev = after.dev.score
        about = {"proposer": trial.proposer, "reason": trial.reason}
        if review and not review(about | before.change_to(after)):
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
        self._make_current(replace(after, version=version))
        trial.version = version.number
        self.decide(trial, "accepted", why)

    def decide(self, trial: Trial, verdict: Verdict, why: str) -> None:
        self._note(trial, why, verdict)
        self.run.save()

    def as_recorded(self, scored: ScoredVersion) -> Version:
        """As history has it now, which may be with more scores than when the run began."""
        version = self.session.history.exactly(scored.version.number, scored.version.hash)
        return version.scored(scored.record)

    def affordable(self, trials: Sequence[Trial]) -> list[Trial]:
        """As many of the new trials as the caps can pay to race, the earlier ones first."""
        trials = [trial for trial in trials if not self.run.earlier(trial)]
        if not self.context.models.budget.capped:
            return trials
        kept, entered = [], list[Pipeline]()
        for trial in trials:
            try:
                candidate = self.build(trial.edits, trial.settings)
                self.reserves.require_race(candidate, *entered)
                entered.append(candidate)
            except CheckFailed, InputError:
                pass  # `check` will refuse it, and say why.
            except BudgetSpent:
                continue
            kept.append(trial)
        if trials and not kept:
            raise BudgetSpent("The cap has no room to try another candidate.")
        return kept

    def _note(self, trial: Trial, why: str, verdict: Verdict | None = None) -> None:
        spent = self.context.models.spent
        trial.why, trial.calls, trial.cost, trial.verdict = why, spent.calls, spent.cost, verdict
        if verdict:
            outcome = f"accepted as v{trial.version}" if trial.version else verdict
            log.info("%s: %s; %s", trial.strategy, outcome, why)

    async def _scored(self, version: Version) -> ScoredVersion:
        session = self.session
        pipeline = session.pipeline(session.history.snapshot(version))
        return await score_on_dev(session, version, pipeline, self.evidence, self.context)

    def _make_current(self, scored: ScoredVersion) -> None:
        self.current = self.reserves.current = scored
        self.status.best = scored.dev.score
        self.run.keep_evaluation(f"{scored.version.name}-dev", scored.reported)
