"""What runs on a Ray worker: the frozen tasks with their own models."""

import asyncio
import os
import pickle
import secrets
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from promptopt.errors import InputError, PromptoptError
from promptopt.kinds.base import Prediction
from promptopt.labelling.chain import Chain
from promptopt.labelling.chunks import Chunk
from promptopt.labelling.journal import Breakdown
from promptopt.labelling.scheduler import ask_chunks
from promptopt.models import Models, ModelSettings, record_consent
from promptopt.models.endpoints import Endpoint
from promptopt.stages.base import PredictContext


@dataclass(frozen=True)
class Orders:
    """All that a worker is told. It takes addresses and keys from its own environment."""

    chain: bytes
    """Pickled, so that a worker that lacks its weights can say so."""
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
        self._report = Report(secrets.token_hex(8))
        self._loop = asyncio.new_event_loop()
        # Ray sets this from the CPUs reserved, and a replica has its node to itself.
        os.environ.pop("OMP_NUM_THREADS", None)

    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        parcels = map(pickle.loads, batch["parcel"].to_pylist())
        return {"report": [pickle.dumps(self.label(parcel)) for parcel in parcels]}

    def label(self, parcel: list[Chunk]) -> Report:
        """After a fault, the parcels that Ray has already queued here are not asked."""
        report = self._report = replace(self._report, done=[])
        if not report.fault:
            try:
                self._loop.run_until_complete(self._ask(parcel, report))
            except PromptoptError as fault:
                report.fault = fault
        return report

    async def _ask(self, parcel: list[Chunk], report: Report) -> None:
        def save(chunk: Chunk, predictions: list[Prediction]) -> None:
            report.done.append((replace(chunk, rows=[]), predictions))

        chain, context = self._loaded
        try:
            await ask_chunks(chain, context, parcel, save)
        finally:
            report.usage, report.dropped = context.models.breakdown, context.models.dropped

    @cached_property
    def _loaded(self) -> tuple[Chain, PredictContext]:
        """The folder goes at once and the cache stays open, so even a kill leaves no text here."""
        orders = self._orders
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ["XDG_CONFIG_HOME"] = folder  # The driver's consent ends with this job.
            models = Models(Path(folder, "cache.sqlite"), orders.settings)
            for name, url in orders.chosen.items():
                _check_address(name, url)
                record_consent(name)
            chain, context = pickle.loads(orders.chain), PredictContext(models, "", orders.pack)
            chain.models(context)
            return chain, context


def _check_address(name: str, chosen: str) -> None:
    if (own := Endpoint.of(name)).url != chosen:
        raise InputError(
            f"A Ray worker would send your text to {own.url}, not to {chosen}. Set "
            f"{own.variable('BASE_URL')} alike on every node before starting Ray."
        )
