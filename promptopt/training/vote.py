"""Selects a vote's members by their dev scores."""

from promptopt.stages.compose.vote import SelectedVoters, Vote, VoteSpec, winner
from promptopt.stages.weights import Fit
from promptopt.training.context import Summary, Trainee, TrainingContext


async def train(job: TrainingContext, trainee: Trainee[VoteSpec]) -> Summary | None:
    if job.options.final:
        return None
    spec, vote = trainee.spec, job.pipeline.stages[trainee.spec.name]
    assert isinstance(vote, Vote)
    scorer, answers = job.scorer(trainee, trainee.dev), {}
    for name, member in vote.candidates.items():
        job.on_status(f"{spec.name}: scoring {name} on dev")
        answers[name] = [p.value for p in await member.predict(trainee.dev, job.context)]
    alone = {name: scorer.score(scorer.counts(values)) for name, values in answers.items()}
    ranked = sorted(alone, key=alone.__getitem__, reverse=True)

    def together(size: int) -> float:
        ballots = zip(*(answers[name] for name in ranked[:size]), strict=True)
        return scorer.score(scorer.counts([winner(votes) for votes in ballots]))

    # Only the size is searched. Picking freely among subsets would fit dev's noise.
    most = min(spec.size or len(ranked), len(ranked))
    size, notes = max(range(1, most + 1), key=together), []
    if spec.size and together(most) >= together(1):
        size = most
    elif spec.size:
        notes.append(f"A vote of {most} scores {together(most):.3f} on dev, below its best member.")
    selected, score = ranked[:size], together(size)
    fit = SelectedVoters(among=[*alone], size=spec.size, seated=selected)
    job.keep(spec.name, Fit().holding(fit))
    listing = ", ".join(f"{name} ({alone[name]:.3f})" for name in selected)
    notes += [f"Selected {size} of {len(ranked)}: {listing}.", f"Together: dev {score:.3f}."]
    return {"notes": notes, "seated": selected, "alone": alone, "together": score}
