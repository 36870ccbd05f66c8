"""Fine-tunes a prompt stage of any kind: trains its adapters, and keeps the best on dev."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.models import check_name
from promptopt.models.hf.weights import EngineSettings, find_weights, read_settings, require_extra
from promptopt.scoring.evaluation import Evaluation, fingerprint
from promptopt.stages.prompt.lora import (
    Checkpoint,
    Lora,
    LoraFit,
    Tuning,
    base_of,
    held_out,
    settings_of,
)
from promptopt.stages.prompt.stage import PromptSpec
from promptopt.stages.weights import Fit, WeightStore
from promptopt.training.context import Summary, Trainee, TrainingContext, basis_of
from promptopt.training.lora.plan import TrainingPhase, TrainingPlan, chat_examples, variants
from promptopt.training.synthetic.provenance import in_mix

log = logging.getLogger(__name__)

type DevRows = Callable[[], Awaitable[list[Row]]]


async def train(job: TrainingContext, trainee: Trainee[PromptSpec]) -> Summary | None:
    if not (lora := trainee.spec.lora):
        return None
    tuner = LoraTuner(job, trainee, lora)
    sample = partial(job.pipeline.root.sample_train_rows, trainee.spec.name)
    rows = await sample(tuner.learnable(), list, replace(job.context, on_train=True))
    plans = []
    for run in variants(lora, job.options.seed):
        examples = chat_examples(tuner.stage, in_mix(rows, run.mix, run.seed))
        plans.append(TrainingPlan(run, [TrainingPhase(examples, lora.epochs)]))
    return await tuner.tune(plans, lambda: sample(trainee.dev, list, job.context))


class LoraTuner:
    """Trains an adapter for each plan, and keeps the checkpoints that score best on dev."""

    def __init__(self, job: TrainingContext, trainee: Trainee[PromptSpec], lora: Lora) -> None:
        self.job, self.trainee, self.lora, self.name = job, trainee, lora, trainee.spec.name
        self.stage = job.pipeline.prompts[self.name]
        model = trainee.spec.model or job.context.model
        self._about = LoraFit(
            base=base_of(self.name, model),
            prompt=self.stage.wording,
            settings=settings_of(trainee.spec),
            hold_out=lora.hold_out,
        )
        require_extra("train", "torch", "transformers", "peft", "accelerate")
        provider, name = check_name(model)
        engine = job.snapshot.spec.models.engine.get(provider, {})
        shared = {key: engine[key] for key in EngineSettings.model_fields if key in engine}
        self._engine = read_settings(EngineSettings, shared, model)
        self._base = find_weights(name, self._engine.revision)

    def learnable(self) -> list[Row]:
        trainee, group = self.trainee, self.job.snapshot.spec.data.columns.group
        held = held_out(trainee.train, self.lora.hold_out, group)
        rows = [row for row in trainee.train if row.where not in held]
        rows += [*trainee.extra_for(rows), *(trainee.dev if self.job.options.final else ())]
        return [row for row in rows if row.text.strip()]

    async def tune(self, plans: Sequence[TrainingPlan], dev: DevRows) -> Summary:
        if empty := [plan.run for plan in plans if not plan.phases[0].examples]:
            raise InputError(f"{self.name!r} has no rows to learn from ({empty[0]}).")
        if self.job.options.final:
            chosen = self.job.snapshot.spec.fitted[self.name].read(LoraFit, self.name).checkpoints
            plans = [plan for plan in plans if any(str(plan.run) == c.run for c in chosen)]
            ending, make = basis_of(chosen), partial(self._refit, plans, chosen)
        else:
            plans, rows = _distinct(plans), await dev()
            ending = basis_of(fingerprint(rows), self.job.scorer(self.trainee, rows).objective)
            make = partial(self._choose, plans, rows)
        settings = self.lora.model_dump(exclude={"max_tokens"})
        contents = [(plan.run, _contents(plan)) for plan in plans]
        basis = basis_of(settings, self._base.identity, self._about, contents, ending)
        fit = await self.job.once(self.name, basis, make)
        return _summary(fit.read(LoraFit, self.name).checkpoints, plans, fit.final)

    async def _choose(self, plans: Sequence[TrainingPlan], dev: Sequence[Row], work: Path) -> Fit:
        """Checkpoints are scored as they will be used, so `eval` and a vote find those answers."""
        store, scorer = WeightStore(work / "checkpoints"), self.job.scorer(self.trainee, dev)
        scored: list[tuple[Checkpoint, Path]] = []
        for (run, epoch), folder in (await self._checkpoints(plans, work)).items():
            self.job.on_status(f"{self.name}: scoring {run}, epoch {epoch}, on dev")
            tuning = Tuning(self.name, self._about, {"1": store.add(folder)}, store, None)
            predictions = await self.stage.tuned(tuning).predict(dev, self.job.context)
            score = Evaluation(scorer, predictions).score
            log.info("%s, %s, epoch %d: dev %.3f", self.name, run, epoch, score)
            scored.append((Checkpoint(run=run, epoch=epoch, dev=round(score, 4)), folder))
        return self._fit(sorted(scored, key=lambda pair: -pair[0].dev)[: self.lora.keep])

    async def _refit(
        self, plans: Sequence[TrainingPlan], chosen: list[Checkpoint], work: Path
    ) -> Fit:
        made = await self._checkpoints(plans, work)
        return self._fit([(point, made[point.run, point.epoch]) for point in chosen])

    def _fit(self, kept: Sequence[tuple[Checkpoint, Path]]) -> Fit:
        store = self.job.pipeline.weights
        weights = {str(place): store.add(folder) for place, (_, folder) in enumerate(kept, 1)}
        values = self._about.model_copy(update={"checkpoints": [point for point, _ in kept]})
        return Fit(weights=weights, final=self.job.options.final).holding(values)

    async def _checkpoints(
        self, plans: Sequence[TrainingPlan], work: Path
    ) -> dict[tuple[str, int], Path]:
        """By run and epoch."""
        from promptopt.training.lora.fit import fit_adapter

        fit_one = partial(fit_adapter, self.job, self._base, self._engine, self.lora)
        made: dict[tuple[str, int], Path] = {}
        for number, plan in enumerate(plans, 1):
            title = self.name + f" ({number} of {len(plans)})" * (len(plans) > 1)
            folders = await self.job.blocking(partial(fit_one, plan, work / str(number), title))
            made |= {(str(plan.run), epoch): at for epoch, at in enumerate(folders, 1)}
        return made


def _contents(plan: TrainingPlan) -> str:
    """Hashed row by row, since every row holds the whole prompt."""
    return basis_of([(phase.epochs, [*map(basis_of, phase.examples)]) for phase in plan.phases])


def _distinct(plans: Sequence[TrainingPlan]) -> list[TrainingPlan]:
    """Two mixes may take the same rows, as `all` and `original` do when none is model-made."""
    firsts: dict[str, TrainingPlan] = {}
    for plan in plans:
        firsts.setdefault(basis_of(plan.run.seed, _contents(plan)), plan)
    return [*firsts.values()]


def _summary(kept: Sequence[Checkpoint], plans: Sequence[TrainingPlan], final: bool) -> Summary:
    notes, sizes = [], {}
    for run, phases in plans:
        sizes[str(run)] = [len(phase.examples) for phase in phases]
        contents = (f"{len(phase.examples):,} rows to epoch {phase.epochs}" for phase in phases)
        notes.append(f"Trained {run}: {', then '.join(contents)}.")
    before = " before the refit" * final
    notes += [f"Kept {c.run}, epoch {c.epoch}: dev {c.dev:.3f}{before}." for c in kept]
    return {"notes": notes, "rows": sizes, "checkpoints": [c.model_dump() for c in kept]}
