"""Trains a judge in two steps: why labels are right or wrong, and then real labels to check."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import median_low

from promptopt.data.rows import Row
from promptopt.kinds.base import Kind
from promptopt.models import Model
from promptopt.stages.compose.judge import Judge, JudgeSpec, mock
from promptopt.stages.prompt.stage import PromptStage
from promptopt.training.context import Summary, Trainee, TrainingContext
from promptopt.training.lora.plan import (
    ChatExample,
    TrainingPhase,
    TrainingPlan,
    chat_examples,
    variants,
)
from promptopt.training.lora.train import LoraTuner
from promptopt.training.synthetic.generate import wording, write
from promptopt.training.synthetic.provenance import TRANSLATED_FROM, in_mix

RATIONALE_TOKENS = 160


async def train(job: TrainingContext, trainee: Trainee[JudgeSpec]) -> Summary | None:
    spec, kind = trainee.spec, trainee.kind
    if not spec.lora:
        return None
    tuner, stages = LoraTuner(job, trainee, spec.lora), job.pipeline.root.walk()
    judge = next(s for s in stages if isinstance(s, Judge) and s.prompt.name == spec.name)
    rows = tuner.learnable()
    job.on_status(f"{spec.name}: labelling the rows that it will check")
    real = await judge.cases(_checkable(judge, rows), replace(job.context, on_train=True))
    plans = []
    for run in variants(spec.lora, job.options.seed):
        cases = balanced_cases(kind, in_mix(rows, run.mix, run.seed), spec.cases)
        if spec.teacher:
            job.on_status(f"{spec.name}: asking {spec.teacher} for {len(cases):,} rationales")
            first = await explained(job.context.models.get(spec.teacher), tuner.stage, cases)
        else:
            first = chat_examples(tuner.stage, cases)
        phases = [TrainingPhase(first, spec.lora.epochs)]
        if verdicts := in_mix(real, run.mix, run.seed):
            phases.append(TrainingPhase(chat_examples(tuner.stage, verdicts), spec.verdict_epochs))
        plans.append(TrainingPlan(run, phases))
    summary = await tuner.tune(plans, lambda: judge.cases(trainee.dev, job.context))
    summary["notes"] += _notes(spec, plans[0])
    return summary


def balanced_cases(kind: Kind, rows: Sequence[Row], most: int) -> list[Row]:
    """As many of each class, half with the right provisional label and half with a wrong one.

    Every seed gets the same cases, so the teacher is paid once.
    """
    classes = [group for label in kind.labels if (group := [r for r in rows if r.gold == label])]
    if not classes:
        return []
    size, random = max(2, min(most // len(classes), median_low(map(len, classes)))), Random(0)
    drawn = (random.sample(group, min(len(group), size - size % 2)) for group in classes)
    return [mock(kind, row, wrong=n % 2 == 1) for group in drawn for n, row in enumerate(group)]


def _checkable(judge: Judge, rows: Sequence[Row]) -> list[Row]:
    """The translations, and the train rows that the checked stage has not learnt from."""
    translated = [row for row in rows if TRANSLATED_FROM in row.columns]
    return judge.stage.unseen([r for r in rows if TRANSLATED_FROM not in r.columns]) + translated


async def explained(teacher: Model, stage: PromptStage, cases: Sequence[Row]) -> list[ChatExample]:
    plain = chat_examples(stage, cases)
    system = wording("teacher", "system", instructions=stage.prompt.system)
    questions = (
        (wording("teacher", "row", case=e.messages[-1].content, label=e.answer), RATIONALE_TOKENS)
        for e in plain
    )
    reasons = await write(teacher, "teacher", system, "reason", questions)
    return [e._replace(rationale=reason) for e, reason in zip(plain, reasons, strict=True)]


def _notes(spec: JudgeSpec, plan: TrainingPlan) -> list[str]:
    first = plan.phases[0].examples
    explained = sum(bool(example.rationale) for example in first)
    notes = [
        f"{spec.teacher} explained {explained:,} of {len(first):,} cases."
        if spec.teacher
        else f"It learnt no rationales. `--set {spec.name}.teacher=MODEL` adds them."
    ]
    if len(plan.phases) == 1:
        notes.append(
            "It had no second step, which needs translations, or a `hold_out` in the stage that it "
            "checks."
        )
    return notes
