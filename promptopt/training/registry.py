"""Which function trains which type of stage, and the order in which they run."""

import pkgutil
from collections.abc import Collection, Sequence

from promptopt.data.rows import Row
from promptopt.task.pipeline import Pipeline
from promptopt.training.context import Summary, Trainee, TrainingContext

TRAINERS = {
    "encoder": "promptopt.training.encoder.train:train",
    "prompt": "promptopt.training.lora.train:train",
    "judge": "promptopt.training.judge:train",
    "vote": "promptopt.training.vote:train",
    "retrieve": "promptopt.training.retrieve.train:train",
    "route": "promptopt.training.route:train",
}
"""By stage type, an `async (TrainingContext, Trainee) -> Summary`, or None if nothing was fitted.

They are named here and imported when needed, since most need torch.
"""

FOLLOW_PROMPTS = ("route",)
"""These fits depend on a prompt's answers and need no weights, so `optimize` redoes them."""


def needs_training(pipeline: Pipeline) -> bool:
    """A prompt stage does only if it is to be fine-tuned."""
    specs = (node.spec for node in pipeline.spec.pipeline.walk(pipeline.kind, []))
    return any(getattr(spec, "lora", getattr(spec, "type", "") in TRAINERS) for spec in specs)


async def train_stages(
    job: TrainingContext, extra: Sequence[Row] = (), types: Collection[str] = TRAINERS
) -> dict[str, Summary]:
    """Inner stages first, so that each is fitted on what the trained ones give it."""
    spec = job.snapshot.spec
    scored = job.dataset.scored("dev", spec) if job.dataset.splits["dev"] else []
    splits = job.dataset.train, scored, extra
    nodes = [list(spec.pipeline.walk(spec.build(), rows)) for rows in splits]
    names = {node.spec.name for node in nodes[0]}
    job.snapshot = job.snapshot.with_fits({n: f for n, f in spec.fitted.items() if n in names})
    summaries = {}
    for train, dev, more in zip(*nodes, strict=True):
        if (stage_type := getattr(train.spec, "type", "")) in types:
            job.on_status(f"training {train.spec.name}")
            trainee = Trainee(train.spec, train.kind, train.rows, dev.rows, more.rows)
            summary = await pkgutil.resolve_name(TRAINERS[stage_type])(job, trainee)
            if summary is not None:
                summaries[train.spec.name] = summary
    return summaries
