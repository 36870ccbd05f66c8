"""What `train` produces for a retrieve stage, and how it is stored."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from promptopt.data.text import digest
from promptopt.stages.retrieve.embedding import Embedder, Shifts, embedder
from promptopt.stages.retrieve.index import Array
from promptopt.stages.retrieve.spec import RetrieveSpec
from promptopt.stages.retrieve.train_mentions import TrainMentions
from promptopt.stages.weights import Fit, WeightStore

MENTIONS, EMBEDDING = "mentions", "embedding"
"""The roles of its two folders of weights."""
VECTORS, SHIFTS = "vectors.npy", "shifts.npz"


class RetrievalFit(BaseModel):
    """The part of a retrieve stage's fit that the task file records."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    shape: str
    commit: str | None = None
    """Of the embedding model."""
    embedded_rows: int = 0
    min_confidence: float = 0
    fusion: dict[str, float] = {}


@dataclass(frozen=True)
class FittedRetrieval:
    """A retrieve stage's fit, with its train mentions and tuned embedding loaded."""

    fitted: RetrievalFit
    train_mentions: TrainMentions = field(default_factory=TrainMentions)
    tuned: Embedder | None = None
    """Embeds mentions. Names keep the vectors of the base model, so tuning builds no new index."""
    shifts: Shifts | None = None
    vectors: Array | None = None
    """Of the train mentions."""

    @classmethod
    def load(cls, fitted: RetrievalFit, fit: Fit, store: WeightStore) -> FittedRetrieval:
        folders = {role: store.path(key) for role, key in fit.weights.items()}
        kept = folders.get(MENTIONS)
        vectors = np.load(kept / VECTORS) if kept and (kept / VECTORS).exists() else None
        tuned, shifts = load_tuned(folders[EMBEDDING]) if EMBEDDING in folders else (None, None)
        return cls(
            fitted, TrainMentions.load(kept) if kept else TrainMentions(), tuned, shifts, vectors
        )


def load_tuned(folder: Path) -> tuple[Embedder, Shifts]:
    with np.load(folder / SHIFTS) as stored:
        return embedder(str(folder)), Shifts(stored["terms"], stored["by"])


def shape_of(spec: RetrieveSpec, dictionary: str) -> str:
    """A fit holds only for the dictionary and the settings that it was made with."""
    settings = spec.model_dump_json(include={"retrievers", "aids", "fusion", "embedding_model"})
    return digest(dictionary + settings)
