"""The settings of a `retrieve` stage."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, LinkKind
from promptopt.stages.base import NAME, BuildContext, Stage, StageNode, StageSpec
from promptopt.stages.prompt.stage import PromptSpec

Retriever = Literal[
    "generator", "edit", "exact", "overlap", "acronym", "description", "embedding", "ngrams"
]
Aid = Literal["mentions", "abbreviations", "coordination"]


class Tune(BaseModel):
    """How `train` fine-tunes the embedding of mentions."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    epochs: int = Field(5, ge=1, le=100)
    learning_rate: float = Field(2e-4, gt=0, le=0.01)
    synonyms: float = Field(0.25, ge=0, le=1000)
    """Names drawn from the dictionary in each epoch, for each distinct train mention."""


class RetrieveSpec(StageSpec):
    """The settings of a `retrieve` stage in a task file."""

    type: Literal["retrieve"]
    name: str = Field("retrieve", pattern=NAME)
    retrievers: tuple[Retriever, ...] = Field(
        ("exact", "acronym", "ngrams", "embedding"), min_length=1
    )
    aids: tuple[Aid, ...] = ("mentions", "abbreviations", "coordination")
    fusion: Literal["fitted", "best"] = "fitted"
    """A weighted sum that `train` fits, or each term's best score from any retriever."""
    candidates: int = Field(30, ge=1, le=200)
    min_confidence: float | None = Field(None, ge=0, le=1)
    """Below it, a mention is left with no term."""
    embedding_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    tune: Tune | None = None
    generator: PromptSpec = PromptSpec(type="prompt", name="generator")
    describe_mentions: PromptSpec = PromptSpec(type="prompt", name="describe-mentions")
    describe_terms: PromptSpec = PromptSpec(type="prompt", name="describe-terms")
    terms_a_request: int = Field(50, ge=1, le=100)

    @model_validator(mode="after")
    def _asks_nothing_else(self) -> Self:
        if any(p.asks for p in (self.generator, self.describe_mentions, self.describe_terms)):
            raise ValueError("a retriever's prompt cannot ask a question of its own")
        return self

    @property
    def tunes(self) -> Tune | None:
        return self.tune if "embedding" in self.retrievers else None

    @property
    def learns(self) -> bool:
        return self.fusion == "fitted" or "mentions" in self.aids or bool(self.tunes)

    @property
    def separable(self) -> tuple[str, ...]:
        """The parts that it could do without."""
        return (*(self.retrievers if len(self.retrievers) > 1 else ()), *self.aids)

    def without(self, part: str) -> Self:
        retrievers = tuple(name for name in self.retrievers if name != part)
        aids = tuple(name for name in self.aids if name != part)
        return self.model_copy(update={"retrievers": retrievers, "aids": aids})

    def build(self, kind: Kind, parts: BuildContext) -> Stage:
        from promptopt.stages.retrieve.stage import Retrieve

        return Retrieve.of(self, coded(kind, "retrieve"), parts)

    def inner(self, kind: Kind, rows: Sequence[Row]) -> Iterator[StageNode]:
        """Only the generator has gold to learn from."""
        bare = [row for row in rows if row.gold is None]
        for prompt, own in self.prompts(coded(kind, "retrieve")):
            yield StageNode(prompt, own, rows if prompt is self.generator else bare)

    def prompts(self, kind: LinkKind) -> Iterator[tuple[PromptSpec, Kind]]:
        if "description" in self.retrievers:
            yield self.describe_terms, kind.describing()
            yield self.describe_mentions, kind.describing()
        if "generator" in self.retrievers:
            yield self.generator, kind.naming()


def coded(kind: Kind, stage: str) -> LinkKind:
    if not isinstance(kind, LinkKind):
        raise InputError(f"A {stage} stage needs a dictionary. Give `init` one with --terms.")
    return kind
