"""One run: a method, a seed, and what all the runs share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.optimisers.corpus import Corpus
from promptopt.data.rows import Value

OURS = ("promptopt", "promptopt-no-miner")
PEER_OPTIMISERS = ("gepa", "miprov2")
IN_DSPY = (*PEER_OPTIMISERS, "random-16", "knn")
METHODS = (*OURS, *IN_DSPY, "lookup")
UNSEEDED = ("knn", "lookup")

PATIENCE = 3600
"""Seconds that a client waits. A busy server must not cause repeated calls."""


@dataclass(frozen=True)
class Job:
    method: str
    seed: int
    results: Path
    corpus: Corpus
    setting: dict[str, Any]
    """What the runs of one results folder must agree on."""
    budget: dict[str, Any]
    """This method's own limits."""
    url: str
    served_as: str
    dspy_python: str
    concurrency: int

    @property
    def name(self) -> str:
        return f"{self.method}-{self.seed}"

    @property
    def file(self) -> Path:
        return self.results / f"{self.name}.json"

    @property
    def work(self) -> Path:
        return self.results / "work" / self.name


class Point(NamedTuple):
    """A prompt that was the search's best so far."""

    spent: dict[str, int]
    """The proxy's tally for the search at that moment."""
    predictions: list[Value | None]
    """On test."""


class Outcome(NamedTuple):
    points: list[Point]
    """The last is the final prompt. The test pass of point N is the proxy's phase `test-N`."""
    notes: dict[str, Any]
