"""A majority vote among stages, which stops asking about a row once its winner cannot change."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field, PositiveInt

from promptopt.data.rows import Row, Value
from promptopt.errors import InputError
from promptopt.kinds.base import UNASKED, Kind, Prediction
from promptopt.stages.base import (
    NAME,
    BuildContext,
    Findings,
    Pick,
    PredictContext,
    Stage,
    StageNode,
    StageSpec,
    Variant,
)
from promptopt.stages.compose.judge import Judge
from promptopt.stages.compose.voters import voters_of

if TYPE_CHECKING:
    from promptopt.stages.registry import AnySpec

type Votes = Sequence[Value | None]
"""In the order asked. None abstains."""


class VoteSpec(StageSpec):
    """A `vote` stage as a task file states it."""

    type: Literal["vote"]
    name: str = Field("vote", pattern=NAME)
    members: tuple[AnySpec, ...] = Field(min_length=1)
    size: PositiveInt | None = None
    """How many members `train` selects, best on dev first. It takes fewer if that vote would
    score below the best member alone. If unset, it takes the number that scores best."""
    ask_all: bool = False
    """The labels are the same either way, but the confidence is then a share of all members."""

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        return (StageNode(member, kind, rows) for member in self.members)

    def build(self, kind: Kind, parts: BuildContext) -> Vote:
        inner = [member.build(kind, parts) for member in self.members]
        if any(stage.kind.labels != kind.labels for stage in inner):
            raise InputError(f"Every member of {self.name!r} must answer the same question.")
        voters = {name: voter for stage in inner for name, voter in voters_of(stage).items()}
        if not (fit := parts.fitted.get(self.name)):
            return Vote(self, inner, voters, [*voters])
        chosen = fit.read(SelectedVoters, self.name)
        current = (chosen.among, chosen.size) == ([*voters], self.size)
        return Vote(self, inner, voters, [n for n in chosen.seated if current and n in voters])


class SelectedVoters(BaseModel):
    """The `values` of a vote's fit. It holds for these candidates and this `size` alone."""

    among: list[str]
    size: int | None = None
    seated: list[str]
    """The selected members, best first. Task files store them under this name."""


def winner(votes: Votes) -> Value | None:
    """A tie goes to the answer that was given first."""
    tally = Counter(vote for vote in votes if vote is not None)
    return max(tally, key=tally.__getitem__, default=None)


def settled(votes: Votes, left: int) -> bool:
    """Whether the leading answer wins even if all the members left give one other answer."""
    if (leader := winner(votes)) is None or votes.count(leader) < left:
        return False
    return all(winner([*votes, *[rival] * left]) == leader for rival in set(votes))


class Vote(Stage):
    """Asks the `selected` of its `candidates` in turn, and gives the commonest answer."""

    def __init__(
        self,
        spec: VoteSpec,
        inner: Sequence[Stage],
        voters: Mapping[str, Stage],
        selected: Sequence[str],
    ) -> None:
        self.spec, self.name, self.kind = spec, spec.name, inner[0].kind
        self.inner, self.candidates, self.selected = inner, voters, selected

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        if not self.selected and not context.dry_run:
            raise self.untrained()
        members = [self.candidates[name] for name in self.selected or self.candidates]
        said: list[list[Prediction]] = [[] for _ in rows]
        waiting = list(range(len(rows)))
        for turn, member in enumerate(members):
            asked = [rows[index] for index in waiting]
            if isinstance(member, Judge) and member.stage in members[:turn]:
                firsts = [said[index][members.index(member.stage)] for index in waiting]
                predictions = await member.review(asked, firsts, context)
            else:
                predictions = await member.predict(asked, context)
            for index, prediction in zip(waiting, predictions, strict=True):
                said[index].append(prediction)
            left = len(members) - turn - 1
            if not (waiting := [i for i in waiting if self._is_open(said[i], left)]):
                break
        return [self._count(predictions) for predictions in said]

    def require_trained(self, model: str) -> None:
        if not self.selected:
            raise self.untrained()

    def require_voting(self, name: str) -> None:
        """A fine-tuned stage need not be selected yet, since it is trained before that."""
        voting = {stage.name for own in self.selected for stage in self.candidates[own].walk()}
        tuned = {stage.name for stage in self.walk() if getattr(stage, "tuning", None)}
        if voting and name in {stage.name for stage in self.walk()} - voting - tuned:
            raise InputError(
                f"`train` left {name!r} out of the vote {self.name!r}, so no edit to it could "
                "change a label. Name another --stage."
            )

    async def sample_train_rows(
        self, name: str, rows: Sequence[Row], pick: Pick, context: PredictContext
    ) -> list[Row]:
        self.require_voting(name)
        return await super().sample_train_rows(name, rows, pick, context)

    def variants(self) -> Iterator[Variant]:
        for stage in self.inner:
            alone = Variant(next(iter(voters_of(stage))), stage)
            yield from stage.variants() if isinstance(stage, Judge) else [alone]
        spec = self.spec.model_copy(update={"ask_all": True})
        everyone = Vote(spec, self.inner, self.candidates, self.selected)
        yield Variant(f"{self.name}, asking all {len(self.selected)}", everyone)

    def findings(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
        lines = []
        for turn, name in enumerate(self.selected):
            answered = [(p.steps[turn].value, p.value) for p in predictions if len(p.steps) > turn]
            failed = sum(own is None for own, _ in answered)
            outvoted = sum(own not in (None, final) for own, final in answered)
            lines.append(
                {"member": name, "asked": len(answered), "failed": failed, "outvoted": outvoted}
            )
        return {self.name: lines}

    def _is_open(self, said: Sequence[Prediction], left: int) -> bool:
        if self.spec.ask_all or any(prediction.unasked for prediction in said):
            return True
        return not settled([prediction.value for prediction in said], left)

    def _count(self, said: Sequence[Prediction]) -> Prediction:
        votes = [prediction.value for prediction in said if prediction.value is not None]
        repeats = sum(prediction.repeats for prediction in said)
        result = Prediction(None, stage=self.name, repeats=repeats, steps=tuple(said))
        if any(prediction.unasked for prediction in said):
            return replace(result, error=UNASKED)
        if (value := winner(votes)) is None:
            return replace(result, error=f"every member failed: {said[0].error}")
        return replace(result, value=value, confidence=votes.count(value) / len(votes))
