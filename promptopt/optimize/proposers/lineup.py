"""Which proposers a run uses, given its models and options."""

import re
from dataclasses import dataclass
from importlib.util import find_spec

from promptopt.models import Model
from promptopt.optimize.options import RunOptions
from promptopt.optimize.proposers.analyst import Analyst
from promptopt.optimize.proposers.base import Proposer
from promptopt.optimize.proposers.guideline import Guideline
from promptopt.optimize.proposers.miner import Additions, Examples
from promptopt.task.spec import TaskSpec

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = 6e9
"""Parameters. What a smaller model writes as the analyst has not raised test scores."""

_SIZE = re.compile(r"(?<![\w.])(?:e|(\d+)x)?(?:(\d+(?:\.\d+)?)b|(\d{2,4})m)(?![a-z])")


@dataclass(frozen=True)
class Lineup:
    """The proposers of each step of the loop. A step may have none."""

    examples: list[Proposer]
    additions: list[Proposer]
    analyst: Analyst | None
    corrects: bool
    corrects_early: bool
    """A small model gains most from a correction, so that gets its calls before anything else."""

    @classmethod
    def of(
        cls, labeller: Model, analyst: Model | None, options: RunOptions, spec: TaskSpec
    ) -> Lineup:
        mines, size = options.only != "analyst", "small" if is_small(labeller.name) else "large"
        draws = mines and spec.limits.nearest > 0  # `nearest: 0` keeps train out of frozen files.
        embeddings = spec.embedding_model
        # Unless the labeller needs torch anyway, embeddings would add it to every `label` job.
        if labeller.in_process and find_spec("sentence_transformers"):
            embeddings = embeddings or EMBEDDING_MODEL
        examples: list[Proposer] = (
            [Examples(size, spec.limits.nearest, embeddings)] if draws else []
        )
        additions: list[Proposer] = [Additions(size)] if mines else []
        if analyst and options.analyst_mode != "single" and not is_small(analyst.name):
            additions.append(Guideline(analyst))
        mode = options.analyst_mode
        if analyst and mode == "auto" and is_small(analyst.name):
            mode = "single"
        reviser = Analyst(analyst, mode) if analyst else None
        return cls(examples, additions, reviser, draws, size == "small")


def is_small(name: str) -> bool:
    """By the size in its name. One that gives none is small if it runs through `local:`."""
    sizes = [
        int(experts or 1) * (float(billions) * 1e9 if billions else int(millions) * 1e6)
        for experts, billions, millions in _SIZE.findall(name.lower().replace("_", "-"))
    ]
    return max(sizes) < SMALL if sizes else name.startswith("local:")
