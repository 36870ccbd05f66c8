"""Starts or resumes a run: settles its version, models and caps before anything is spent."""

import logging
from dataclasses import replace
from typing import Any, cast

from promptopt.errors import InputError
from promptopt.gate.checks import passed_limits
from promptopt.history.version import Version
from promptopt.models import Budget, Models
from promptopt.optimize.error_report import require_unshown
from promptopt.optimize.estimate import least, most
from promptopt.optimize.loop import loop
from promptopt.optimize.options import RunOptions, Status
from promptopt.optimize.proposers.lineup import Lineup, is_small
from promptopt.optimize.record import RunLimits, RunRecord
from promptopt.optimize.reserves import Costs, default_caps
from promptopt.optimize.state import RunState
from promptopt.results import OptimizeResult, RunEstimate
from promptopt.scoring.evaluation import fingerprint
from promptopt.scoring.scorer import Scorer
from promptopt.session import Session, adopt, improvable
from promptopt.stages.base import PredictContext

log = logging.getLogger(__name__)

_OPTIONS_OF_BASIS = ("seed", "train_rows", "only", "analyst_mode", "confidence")
"""A change to one of these starts a new run."""


class Launch:
    """Opens a run, or estimates one."""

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

    async def run(self) -> OptimizeResult:
        session, status = self.session, self.options.status or Status()
        session.history.check_ready()
        async with session.models() as models:
            default = default_caps(models, self._names)
        run = self._open(adopt(session, force=self.options.force), default)
        limits = run.limits
        async with session.models(Budget(limits.max_calls, limits.max_cost, run.id)) as models:
            lineup = self._lineup(models)
            first = session.history.snapshot(session.history.exactly(run.first, run.first_hash))
            context = PredictContext(models, self.model, optimizing=True)
            costs = Costs(context, session.pipeline(first), self.dev, self.test)
            if not models.spent.calls and not run.trials:
                require_unshown(self.stage, session.error_pool(self.stage))
                costs.require_room(least(self.pipeline, self.dev, context, costs))
            self._announce(run)
            run.save()
            status.rounds = limits.rounds if lineup.analyst else 0
            status.calls, status.max_calls = lambda: models.spent.calls, limits.max_calls
            state = RunState(session, run, self.options, context, costs, status)
            await state.begin()
            return await loop(state, lineup)

    async def dry_run(self) -> RunEstimate:
        async with self.session.models(dry_run=True) as models:
            context = PredictContext(models, self.model, optimizing=True)
            costs = Costs(context, self.pipeline, self.dev, self.test)
            whole = await most(self.session, self.options, self._lineup(models), context, costs)
            smallest = least(self.pipeline, self.dev, context, costs)
            caps = self._caps() or default_caps(models, self._names)
        estimate = {"dry_run": True, "estimate": whole.as_dict(), "least": smallest.as_dict()}
        return cast(RunEstimate, estimate | caps)

    @property
    def _has_analyst(self) -> bool:
        """A small model is the analyst only if the user asks for that in some way."""
        options = self.options
        asked = options.only or options.analyst or self.session.spec.analyst
        wanted = asked or options.analyst_mode != "auto" or not is_small(self.analyst)
        return options.only != "miner" and bool(wanted)

    @property
    def _names(self) -> list[str]:
        return [*self.pipeline.model_names(self.model), *[self.analyst] * self._has_analyst]

    def _lineup(self, models: Models) -> Lineup:
        """Opening each model checks its name, key and consent, before anything is spent."""
        opened = {name: models.get(name) for name in self._names}
        labeller = opened[self.stage.spec.model or self.model]
        if self.options.max_cost_per_1000 is not None and not labeller.priced:
            raise InputError(
                f"The price of {labeller.name} is unknown, so --max-cost-per-1000 cannot be kept."
            )
        analyst = opened[self.analyst] if self._has_analyst else None
        return Lineup.of(labeller, analyst, self.options, self.session.spec)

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
            **{name: getattr(self.options, name) for name in _OPTIONS_OF_BASIS},
        }
        if exclude := self.session.spec.exclude:  # It may change no dev row, so `data` can miss it.
            basis["exclude"] = {column: list(values) for column, values in exclude.items()}
        if (price := self.options.max_cost_per_1000) is not None:
            basis["max_cost_per_1000"] = price
        run = RunRecord.open(self.session.workspace.runs, self.session.task, basis, latest)
        if run.format == 1:  # It did not note what its proposers read, so dev alone judges them.
            for trial in run.waiting:
                trial.read = [*self.stage.train_pool.by_hash]
        kept = run.limits.model_dump(include={"max_calls", "max_cost"}, exclude_none=True)
        caps = (kept | self._caps()) or default
        limits = RunLimits(rounds=self.options.rounds, patience=self.options.patience, **caps)
        if limits != run.limits:
            run.limits, run.closed, run.stopped = limits, False, None
        return run

    def _announce(self, run: RunRecord) -> None:
        if run.closed:
            log.info(
                "Run %s has stopped already (%s). To go on, raise --rounds, --patience or the "
                "cap; another --seed starts a new run.",
                run.id,
                run.stopped,
            )
        elif run.trials:
            log.info("Resuming run %s.", run.id)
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
