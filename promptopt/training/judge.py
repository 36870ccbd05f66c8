"""Fine-tunes a judge, and switches it off if dev scores lower with it than without."""

from promptopt.stages.compose.judge import HARMFUL, Judge, JudgeSpec
from promptopt.training.context import Summary, Trainee, TrainingContext
from promptopt.training.lora.judge import train as fine_tune


async def train(job: TrainingContext, trainee: Trainee[JudgeSpec]) -> Summary | None:
    name = trainee.spec.name
    earlier = job.snapshot.spec.fitted.get(name)
    if (summary := await fine_tune(job, trainee)) is None:
        return None
    if job.options.final:  # Dev has joined train, so its earlier verdict stands.
        harmful = bool(earlier and earlier.values.get(HARMFUL))
    else:
        alone, judged = await _dev_scores(job, trainee)
        if harmful := judged < alone:
            summary["notes"].append(
                f"It lowers dev from {alone:.3f} to {judged:.3f}, so only a vote may still ask it."
            )
    fit = job.snapshot.spec.fitted[name]
    values = {key: value for key, value in fit.values.items() if key != HARMFUL}
    job.keep(name, fit.model_copy(update={"values": values | ({HARMFUL: True} if harmful else {})}))
    return summary


async def _dev_scores(job: TrainingContext, trainee: Trainee[JudgeSpec]) -> tuple[float, float]:
    """Of the stage that the judge checks, without the judge and with it."""
    stages = job.pipeline.root.walk()
    judge = next(s for s in stages if isinstance(s, Judge) and s.prompt.name == trainee.spec.name)
    firsts = await judge.stage.predict(trainee.dev, job.context)
    verdicts = await judge.review(trainee.dev, firsts, job.context)
    scorer = job.scorer(trainee, trainee.dev)
    alone, judged = (scorer.counts([p.value for p in said]) for said in (firsts, verdicts))
    return scorer.score(alone), scorer.score(judged)
