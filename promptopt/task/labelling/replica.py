"""What runs on a Ray worker: the frozen pipeline with its own models."""

import asyncio
import os
import pickle
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from promptopt.errors import InputError, PromptoptError
from promptopt.kinds.base import Prediction
from promptopt.models import Models, ModelSettings, choose
from promptopt.models.endpoints import Endpoint
from promptopt.stages.base import Asking
from promptopt.task.frozen import Frozen
from promptopt.task.labelling.asking import ask_chunks
from promptopt.task.labelling.chunks import Chunk
from promptopt.task.labelling.journal import Breakdown
from promptopt.task.pipeline import Pipeline


@dataclass(frozen=True)
class Orders:
    """All that a worker is told. It takes addresses and keys from its own environment."""

    frozen: str
    model: str
    pack: int
    settings: ModelSettings
    chosen: dict[str, str]
    """The address at which the user agreed to each served model."""
    in_process: bool


@dataclass
class Report:
    """What came of one parcel. After a fault it holds the chunks that finished."""

    replica: str
    done: list[tuple[Chunk, list[Prediction]]] = field(default_factory=list)
    usage: Breakdown = field(default_factory=dict)
    """Since the replica started."""
    dropped: dict[str, list[str]] = field(default_factory=dict)
    fault: PromptoptError | None = None


class Replica:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._name = secrets.token_hex(8)
        self._folder = TemporaryDirectory(prefix="promptopt-")
        self._loop = asyncio.new_event_loop()
        self._models = Models(Path(self._folder.name, "cache.sqlite"), orders.settings)
        self._fault: PromptoptError | None = None
        # Consent is the driver's, and ends with this job.
        os.environ["XDG_CONFIG_HOME"] = self._folder.name
        # Ray sets this from the CPUs reserved, and a replica has its node to itself.
        os.environ.pop("OMP_NUM_THREADS", None)

    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        parcels = map(pickle.loads, batch["parcel"].to_pylist())
        return {"report": [pickle.dumps(self.label(parcel)) for parcel in parcels]}

    def label(self, parcel: list[Chunk]) -> Report:
        report = Report(self._name)

        def save(chunk: Chunk, predictions: list[Prediction]) -> None:
            chunk.rows = []  # The driver has them.
            report.done.append((chunk, predictions))

        try:
            if not self._fault:
                asking = Asking(self._models, self._orders.model, self._orders.pack)
                self._loop.run_until_complete(ask_chunks(self._pipeline, asking, parcel, save))
        except PromptoptError as fault:
            self._fault = fault
        report.usage, report.dropped = self._models.breakdown, self._models.dropped
        report.fault = self._fault
        return report

    @cached_property
    def _pipeline(self) -> Pipeline:
        for name, url in self._orders.chosen.items():
            if (own := Endpoint.of(name)).url != url:
                raise InputError(
                    f"A Ray worker would send your text to {own.url}, not to {url}. Set "
                    f"{own.variable('BASE_URL')} alike on every node before starting Ray."
                )
            choose(name)
        path = Path(self._folder.name, "frozen.json")
        path.write_text(self._orders.frozen, encoding="utf-8")
        try:
            return Frozen.load(path).pipeline
        finally:
            path.unlink()
