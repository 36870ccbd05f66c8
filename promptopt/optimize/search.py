"""The steps of the loop, over one run's state."""

import logging
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from promptopt.errors import CheckFailed
from promptopt.gate.checks import size_fault
from promptopt.gate.dev import Comparison, challenge
from promptopt.history.version import Origin, Version
from promptopt.optimize import analyst
from promptopt.optimize.costs import Costs
from promptopt.optimize.error_report import ErrorReport, error_report, train_sample
from promptopt.optimize.miner import Miner
from promptopt.optimize.options import RunOptions, Status
from promptopt.optimize.run import Run, Trial, Verdict
from promptopt.optimize.session import Session, score_record
from promptopt.program.edits import apply
from promptopt.program.render import as_json
from promptopt.stages.base import Asking
from promptopt.task.evaluation import Evaluation
from promptopt.task.pipeline import Pipeline

log = logging.getLogger(__name__)

MINED_A_ROUND = 3


@dataclass(frozen=True)
class Standing:
    """A version, ready to run, with its dev predictions."""

    version: Version
    pipeline: Pipeline
    dev: Evaluation


class Search:
    first: Standing
    current: Standing

    def __init__(
        self, session: Session, run: Run, options: RunOptions, asking: Asking, status: Status
    ) -> None:
        self.session, self.run, self.options = session, run, options
        self.asking, self.status = asking, status

    async def begin(self, costs: Costs) -> None:
        history, self.costs = self.session.history, costs
        self.status.doing = "scoring dev"
        first = history.exactly(self.run.first, self.run.first_hash)
        self.first = await self._standing(first)
        latest = history.find(None)
        self.current = self.first if latest == first else await self._standing(latest)
        self.miner = Miner(self.current.pipeline.prompt(self.options.stage))
        self.status.first, self.status.best = self.first.dev.score, self.current.dev.score
        self.status.round = self.run.rounds

    def reason_to_stop(self) -> str | None:
        if self.run.waiting:
            return None
        if self.run.rounds >= self.options.rounds:
            return "rounds"
        if self.run.idle_rounds >= self.options.patience or not self.current.dev.wrong:
            return "plateau"
        return None

    async def evaluate_on_train(self) -> ErrorReport:
        self.status.round, self.status.doing = self.run.rounds + 1, "scoring train"
        stage = self.current.pipeline.prompt(self.options.stage)
        seed = self.options.seed * 1000 + self.current.version.number * 31 + self.run.rounds
        with self._keeping_enough():
            rows = train_sample(stage, self.options.train_rows, seed)
            report = await error_report(stage, rows, self.asking, seed)
        folder = f"rounds/{self.status.round:02}"
        self.run.keep(f"{folder}/report.json", as_json(report.as_dict()))
        self.run.keep_predictions(
            f"{folder}/train", zip(rows, report.evaluation.predictions, strict=True)
        )
        return report

    def ask_miner(self, report: ErrorReport) -> list[Trial]:
        """Its strategies that have lost least, so that each gets a turn."""
        if self.options.only == "analyst":
            return []
        lost = Counter(trial.strategy for trial in self.run.trials if trial.verdict != "accepted")
        fresh = [trial for trial in self.miner.propose(report) if not self.run.has_tried(trial)]
        return sorted(fresh, key=lambda trial: lost[trial.strategy])[:MINED_A_ROUND]

    async def ask_analyst(self, report: ErrorReport) -> list[Trial]:
        if self.options.only == "miner" or not report.cases:
            return []
        self.status.doing = "asking the analyst"
        with self._keeping_enough():
            model = self.asking.models.get(self.run.basis["analyst"])
            return await analyst.propose(model, report, self.run.trials)

    def build(self, number: int, trial: Trial) -> Pipeline:
        """The candidate, if it passes the free checks. It stays out of the working copy."""
        current, stage = self.current.pipeline, self.current.pipeline.prompt(self.options.stage)
        snapshot = current.snapshot.with_program(apply(stage.prompt.program, *trial.edits))
        snapshot = snapshot.with_settings({**self.session.settings, "model": self.asking.model})
        self.run.keep_candidate(number, snapshot, current.snapshot)
        candidate = self.session.pipeline(snapshot)
        self.session.checks.require_clean(snapshot, since=current.snapshot)
        if fault := size_fault(candidate, current, stage.name):
            raise CheckFailed(fault)
        return candidate

    async def compare_on_dev(self, number: int, trial: Trial, candidate: Pipeline) -> Comparison:
        self.status.doing = f"trying {trial.proposer}: {trial.strategy}"
        with self._keeping_enough(candidate):
            dev = self.current.dev
            result = await challenge(dev, lambda rows: candidate.predict(rows, self.asking))
        pairs = ((dev.rows[index], p) for index, p in sorted(result.predictions.items()))
        self.run.keep_predictions(f"candidates/{number:03}/dev", pairs)
        trial.dev = result.evaluation.score if result.evaluation else None
        return result

    def commit(self, number: int, trial: Trial, candidate: Pipeline, dev: Evaluation) -> None:
        before, model = self.current, self.asking.model
        origin = Origin(
            proposer=trial.proposer,
            gate="accepted",
            reason=self.session.checks.redact(trial.reason)[:400] or trial.strategy,
            analyst=self.run.basis["analyst"] if trial.proposer == "analyst" else None,
            gain=dev.scorer.gain_interval(before.dev.counts, dev.counts),
            run=self.run.id,
            trial=number,
        )
        version = self.session.history.add(
            candidate.snapshot,
            origin,
            seen=before.pipeline.snapshot,
            scores=[score_record(dev, "dev", model)],
            rescored=[self._scored(before)],
        )
        self.current = Standing(version, candidate, dev)
        trial.version, self.status.best = version.number, dev.score

    def decide(self, trial: Trial, verdict: Verdict, why: str) -> None:
        spent = self.asking.models.spent
        trial.verdict, trial.why, trial.calls, trial.cost = verdict, why, spent.calls, spent.cost
        self.run.save()
        outcome = f"accepted as v{trial.version}" if trial.version else verdict
        log.info("[%s] %s, %s: %s; %s", self.status, trial.proposer, trial.strategy, outcome, why)

    async def finish(self, stopped: str) -> dict[str, Any]:
        """Test is scored only here, when nothing is left to choose."""
        self.run.stopped, self.status.doing = stopped, "scoring test"
        self.run.save()
        ends = {standing.version.number: standing for standing in (self.first, self.current)}
        versions = [self._scored(standing) for standing in ends.values()]
        tests = [await self._test(s) for s in ends.values() if self.session.dataset.has_test]
        if tests:
            records = (score_record(test, "test", self.asking.model) for test in tests)
            versions = [v.scored(record) for v, record in zip(versions, records, strict=True)]
        self.session.history.record(versions)
        models = self.asking.models
        return {
            "task": self.session.task,
            "run": self.run.id,
            "first_version": self.first.version.number,
            "version": self.current.version.number,
            "objective": self.current.dev.scorer.objective,
            "model": self.asking.model,
            "dev": _movement(self.first.dev, self.current.dev),
            "test": _movement(tests[0], tests[-1]) if tests else {"before": None, "after": None},
            "rounds": self.run.rounds,
            "candidates": dict(Counter(t.verdict for t in self.run.trials if t.verdict)),
            "stopped": stopped,
            **models.report(),
            "run_usage": models.spent.as_dict(),
        }

    async def _standing(self, version: Version) -> Standing:
        pipeline = self.session.pipeline(self.session.history.snapshot(version))
        dev = await self.session.evaluate(pipeline, self.session.rows("dev", pipeline), self.asking)
        self.run.keep_predictions(
            f"{version.name}-dev", zip(dev.rows, dev.predictions, strict=True)
        )
        return Standing(version, pipeline, dev)

    async def _test(self, standing: Standing) -> Evaluation:
        rows = self.session.rows("test", standing.pipeline)
        test = await self.session.evaluate(standing.pipeline, rows, self.asking)
        self.run.keep_predictions(
            f"{standing.version.name}-test", zip(rows, test.predictions, strict=True)
        )
        return test

    def _scored(self, standing: Standing) -> Version:
        """As history has it now, which may be with more scores than when the run began."""
        version = self.session.history.exactly(standing.version.number, standing.version.hash)
        return version.scored(score_record(standing.dev, "dev", self.asking.model))

    def _keeping_enough(self, *candidates: Pipeline) -> AbstractContextManager[None]:
        predictions = [*self.first.dev.predictions, *self.current.dev.predictions]
        failing = sum(prediction.value is None for prediction in predictions) / len(predictions)
        return self.costs.keeping_enough(self.current.pipeline, *candidates, failing=failing)


def _movement(before: Evaluation, after: Evaluation) -> dict[str, Any]:
    summary = after.summary()
    return {
        "before": before.score,
        "after": after.score,
        "gain_interval": after.scorer.gain_interval(before.counts, after.counts),
        **{key: summary[key] for key in ("interval", "metrics", "rows", "failed")},
    }
