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
from promptopt.training.lora.plan import Step, TrainingPlan, exchanges, runs
from promptopt.training.synthetic.provenance import in_mix

log = logging.getLogger(__name__)

type DevRows = Callable[[], Awaitable[list[Row]]]


async def train(job: TrainingContext, trainee: Trainee[PromptSpec]) -> Summary | None:
    if not (lora := trainee.spec.lora):
        return None
    tuner = Tuner(job, trainee, lora)
    sample = partial(job.pipeline.root.sample_train_rows, trainee.spec.name)
    rows = await sample(tuner.learnable(), list, replace(job.context, on_train=True))
    courses = [
        TrainingPlan(
            run, [Step(exchanges(tuner.stage, in_mix(rows, run.mix, run.seed)), lora.epochs)]
        )
        for run in runs(lora, job.options.seed)
    ]
    return await tuner.tune(courses, lambda: sample(trainee.dev, list, job.context))


class Tuner:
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

    async def tune(self, courses: Sequence[TrainingPlan], dev: DevRows) -> Summary:
        if empty := [course.run for course in courses if not course.steps[0].exchanges]:
            raise InputError(f"{self.name!r} has no rows to learn from ({empty[0]}).")
        if self.job.options.final:
            chosen = self.job.snapshot.spec.fitted[self.name].read(LoraFit, self.name).checkpoints
            courses = [c for c in courses if any(str(c.run) == point.run for point in chosen)]
            ending, make = basis_of(chosen), partial(self._refit, courses, chosen)
        else:
            courses, rows = _distinct(courses), await dev()
            ending = basis_of(fingerprint(rows), self.job.scorer(self.trainee, rows).objective)
            make = partial(self._choose, courses, rows)
        settings = self.lora.model_dump(exclude={"max_tokens"})
        taught = [(course.run, _contents(course)) for course in courses]
        basis = basis_of(settings, self._base.identity, self._about, taught, ending)
        fit = await self.job.once(self.name, basis, make)
        return _summary(fit.read(LoraFit, self.name).checkpoints, courses, fit.final)

    async def _choose(self, courses: Sequence[TrainingPlan], dev: Sequence[Row], work: Path) -> Fit:
        """Checkpoints are scored as they will be used, so `eval` and a vote find those answers."""
        store, scorer = WeightStore(work / "checkpoints"), self.job.scorer(self.trainee, dev)
        scored: list[tuple[Checkpoint, Path]] = []
        for (run, epoch), folder in (await self._checkpoints(courses, work)).items():
            self.job.on_status(f"{self.name}: scoring {run}, epoch {epoch}, on dev")
            tuning = Tuning(self.name, self._about, {"1": store.add(folder)}, store, None)
            predictions = await self.stage.tuned(tuning).predict(dev, self.job.context)
            score = Evaluation(scorer, predictions).score
            log.info("%s, %s, epoch %d: dev %.3f", self.name, run, epoch, score)
            scored.append((Checkpoint(run=run, epoch=epoch, dev=round(score, 4)), folder))
        return self._fit(sorted(scored, key=lambda pair: -pair[0].dev)[: self.lora.keep])

    async def _refit(
        self, courses: Sequence[TrainingPlan], chosen: list[Checkpoint], work: Path
    ) -> Fit:
        made = await self._checkpoints(courses, work)
        return self._fit([(point, made[point.run, point.epoch]) for point in chosen])

    def _fit(self, kept: Sequence[tuple[Checkpoint, Path]]) -> Fit:
        store = self.job.pipeline.weights
        weights = {str(place): store.add(folder) for place, (_, folder) in enumerate(kept, 1)}
        values = self._about.model_copy(update={"checkpoints": [point for point, _ in kept]})
        return Fit(weights=weights, final=self.job.options.final).holding(values)

    async def _checkpoints(
        self, courses: Sequence[TrainingPlan], work: Path
    ) -> dict[tuple[str, int], Path]:
        """By run and epoch."""
        from promptopt.training.lora.fit import fit_adapter

        teach = partial(fit_adapter, self.job, self._base, self._engine, self.lora)
        made: dict[tuple[str, int], Path] = {}
        for number, course in enumerate(courses, 1):
            title = self.name + f" ({number} of {len(courses)})" * (len(courses) > 1)
            folders = await self.job.blocking(partial(teach, course, work / str(number), title))
            made |= {(str(course.run), epoch): at for epoch, at in enumerate(folders, 1)}
        return made


def _contents(course: TrainingPlan) -> str:
    """Hashed row by row, since every row holds the whole prompt."""
    return basis_of([(step.epochs, [*map(basis_of, step.exchanges)]) for step in course.steps])


def _distinct(courses: Sequence[TrainingPlan]) -> list[TrainingPlan]:
    """Two mixes may take the same rows, as `all` and `original` do when none is model-made."""
    firsts: dict[str, TrainingPlan] = {}
    for course in courses:
        firsts.setdefault(basis_of(course.run.seed, _contents(course)), course)
    return [*firsts.values()]


def _summary(kept: Sequence[Checkpoint], courses: Sequence[TrainingPlan], final: bool) -> Summary:
    notes, sizes = [], {}
    for run, steps in courses:
        sizes[str(run)] = [len(step.exchanges) for step in steps]
        taught = (f"{len(step.exchanges):,} rows to epoch {step.epochs}" for step in steps)
        notes.append(f"Trained {run}: {', then '.join(taught)}.")
    before = " before the refit" * final
    notes += [f"Kept {c.run}, epoch {c.epoch}: dev {c.dev:.3f}{before}." for c in kept]
    return {"notes": notes, "rows": sizes, "checkpoints": [c.model_dump() for c in kept]}
