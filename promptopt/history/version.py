"""The record of a version. Each is a committed file, so every clone has it."""

from typing import Literal

from pydantic import BaseModel

FORMAT = 1

Proposer = Literal["person", "analyst", "miner", "trainer"]
Gate = Literal["initial", "accepted", "ungated", "forced", "restored", "trained"]


class Score(BaseModel, frozen=True):
    """One version's result on one split."""

    split: str
    model: str
    data: str
    """A hash of the rows and their gold."""
    objective: str
    score: float
    interval: tuple[float, float]
    metrics: dict[str, float]
    rows: int
    failed: int
    wrong: str = ""
    """On dev, the numbers of the rows that were not exactly right."""

    @property
    def basis(self) -> tuple[str, str, str, str]:
        """Two scores can be compared only if this is the same."""
        return self.split, self.model, self.data, self.objective


class Origin(BaseModel, frozen=True):
    """Why a version exists."""

    proposer: Proposer
    gate: Gate
    reason: str
    analyst: str | None = None
    """The model that proposed it."""
    gain: tuple[float, float] | None = None
    """A 95% paired bootstrap interval for its gain on dev."""
    dev_looks: int | None = None
    """How many prompts dev had scored by then. The more, the more optimistic its score."""
    run: str | None = None
    trial: int | None = None


class Version(Origin, frozen=True):
    """The record of one version: its number, content hash, origin and scores."""

    format: int = FORMAT
    number: int
    hash: str
    created: str
    items: dict[str, str] = {}
    """A hash of each item that is new or changed, by `stage/id`."""
    scores: tuple[Score, ...] = ()

    @property
    def name(self) -> str:
        return f"v{self.number}"

    def score(self, split: str) -> Score | None:
        """The one measured last."""
        return next((score for score in reversed(self.scores) if score.split == split), None)

    def scored(self, *scores: Score) -> Version:
        """With these scores, in place of any on the same basis."""
        if all(score == self.score(score.split) for score in scores):
            return self
        bases = {score.basis for score in scores}
        kept = [score for score in self.scores if score.basis not in bases]
        return self.model_copy(update={"scores": (*kept, *scores)})
