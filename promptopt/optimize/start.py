"""All that is settled before a run spends anything: version, models, caps, and whether it fits."""

import logging
from dataclasses import replace
from typing import Any

from promptopt.gate import noise, screen
from promptopt.gate.checks import passed_limits
from promptopt.history.version import Version
from promptopt.kinds.base import Prediction
from promptopt.models import Budget, Usage
from promptopt.optimize.error_report import ErrorReport, study_sample
from promptopt.optimize.loop import loop
from promptopt.optimize.options import RunOptions, Status
from promptopt.optimize.proposers import analyst
from promptopt.optimize.record import RunLimits, RunRecord
from promptopt.optimize.reserves import Costs, default_caps, scaled
from promptopt.optimize.round import MINED_A_ROUND
from promptopt.optimize.state import RunState
from promptopt.scoring.evaluation import Evaluation, fingerprint
from promptopt.scoring.scorer import Scorer
from promptopt.session import Session, adopt, improvable, is_hosted
from promptopt.stages.base import PredictContext
from promptopt.util.sync import result_of

log = logging.getLogger(__name__)

SCREENED = screen.ERRORS + screen.RIGHT_ROWS

_DECISIVE = ("seed", "train_rows", "only", "analyst_mode", "confidence")


class Launch:
    def __init__(self, session: Session, options: RunOptions) -> None:
        self.session = session
        self.pipeline = session.pipeline(session.working)
        self.stage = improvable(self.pipeline, options.stage)
        self.options = replace(options, stage=self.stage.name)
        self.model = session.model(session.working, session.unedited)
        self.analyst = options.analyst or session.spec.analyst or self.model
        self.dev = session.rows("dev", self.pipeline)
        self.test = session.rows("test", self.pipeline) if session.dataset.has_test else []
        self.objective = Scorer(self.pipeline.kind, self.dev, session.spec.objective).objective

    async def run(self) -> dict[str, Any]:
        session, status = self.session, self.options.status or Status()
        session.history.check_ready()
        async with session.models() as models:
            default = default_caps(models, self._names)
        run = self._open(adopt(session, force=self.options.force), default)
        limits = run.limits
        async with session.models(Budget(limits.max_calls, limits.max_cost, run.id)) as models:
            for name in self._names:
                models.get(name)
            first = session.history.snapshot(session.history.exactly(run.first, run.first_hash))
            context = PredictContext(models, self.model, optimizing=True)
            costs = Costs(context, session.pipeline(first), self.dev, self.test)
            if not models.spent.calls and not run.rounds:
                costs.require_room(self._estimate(context, costs, rounds=1, candidates=1))
            self._announce(run)
            run.save()
            status.rounds, status.max_calls = limits.rounds, limits.max_calls
            status.calls = lambda: models.spent.calls
            search = RunState(session, run, self.options, context, costs, status)
            await search.begin()
            return await loop(search)

    async def dry_run(self) -> dict[str, Any]:
        """With every round played and every candidate taking all of dev, at today's prompt size."""
        async with self.session.models(dry_run=True) as models:
            context = PredictContext(models, self.model, optimizing=True)
            costs = Costs(context, self.pipeline, self.dev, self.test)
            per_round = {"analyst": analyst.EDITS, "miner": MINED_A_ROUND}
            candidates = (
                per_round[self.options.only] if self.options.only else sum(per_round.values())
            )
            whole = self._estimate(context, costs, self.options.rounds, candidates)
            least = self._estimate(context, costs, rounds=1, candidates=1)
            caps = self._caps() or default_caps(models, self._names)
        return {"dry_run": True, "estimate": whole.as_dict(), "least": least.as_dict(), **caps}

    @property
    def _names(self) -> list[str]:
        analysts = [] if self.options.only == "miner" else [self.analyst]
        return [*self.pipeline.model_names(self.model), *analysts]

    def _caps(self) -> dict[str, Any]:
        given = {"max_calls": self.options.max_calls, "max_cost": self.options.max_cost}
        return {name: cap for name, cap in given.items() if cap is not None}

    def _open(self, latest: Version, default: dict[str, Any]) -> RunRecord:
        """A resumed run keeps its caps unless new ones are given."""
        basis = {
            "task": self.session.task,
            "model": self.model,
            "analyst": self.analyst,
            "objective": self.objective,
            "stage": self.stage.name,
            "data": fingerprint([*self.session.dataset.train, *self.dev]),
            **{name: getattr(self.options, name) for name in _DECISIVE},
        }
        if exclude := self.session.spec.exclude:  # It may touch train alone.
            basis["exclude"] = {column: list(values) for column, values in exclude.items()}
        run = RunRecord.open(self.session.workspace.runs, self.session.task, basis, latest)
        kept = run.limits.model_dump(include={"max_calls", "max_cost"}, exclude_none=True)
        caps = (kept | self._caps()) or default
        limits = RunLimits(rounds=self.options.rounds, patience=self.options.patience, **caps)
        if limits != run.limits:
            run.limits, run.closed = limits, False
            run.stopped = run.reason_to_stop()
        return run

    def _announce(self, run: RunRecord) -> None:
        if run.stopped:
            log.info(
                "Run %s has stopped already (%s). To go on, raise --rounds, --patience or the "
                "cap; another --seed starts a new run.",
                run.id,
                run.stopped,
            )
        elif run.rounds:
            log.info("Resuming run %s in round %d.", run.id, run.rounds)
        for name, cap in passed_limits(self.pipeline, self.stage.name):
            log.warning(
                "The prompt is already past `limits: {%s: %d}`, so edits that add to that are "
                "refused. Raise the limit in the task file.",
                name,
                cap,
            )
        calls, dollars = run.limits.max_calls, run.limits.max_cost
        caps = [f"{calls:,} calls"] if calls is not None else []
        caps += [f"${dollars:g}"] if dollars is not None else []
        if caps:
            log.info("Budget for the whole run: %s.", " and ".join(caps))

    def _estimate(
        self, context: PredictContext, costs: Costs, rounds: int, candidates: int
    ) -> Usage:
        models, options = context.models, self.options
        rehearsing = replace(context, dry_run=True)
        pool, size = self.session.error_pool(self.stage), options.train_rows
        sample = result_of(
            study_sample(self.pipeline, self.stage, pool, rehearsing, size, options.seed)
        )
        each_round = self.stage.model(context).estimate(self.stage.requests(sample), cached=False)
        drafts = 0 if self.options.only == "miner" else analyst.DRAFT_ROWS
        each_round += scaled(each_round, (candidates * SCREENED + drafts) / len(sample))
        each_round += scaled(costs.full_pass(self.pipeline, "dev"), candidates)
        if self.options.only != "miner":
            all_wrong = Evaluation(
                Scorer(self.stage.kind, sample), [Prediction(None)] * len(sample)
            )
            report = ErrorReport(self.stage, all_wrong, 0)
            each_round += analyst.estimate(
                models.get(self.analyst), report, self.options.analyst_mode
            )
        start = self.pipeline.estimate(self.dev, context)
        if is_hosted(self.pipeline, context):
            start += costs.of_rows(self.pipeline, self.dev[: noise.ROWS])
        return start + scaled(each_round, rounds) + costs.reserve(self.pipeline)
