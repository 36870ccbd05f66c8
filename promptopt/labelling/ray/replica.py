"""What runs on a Ray worker: the frozen tasks with their own models."""

import asyncio
import os
import pickle
import secrets
from collections.abc import Sequence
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
class ReplicaConfig:
    """All that a worker is told. It takes addresses and keys from its own environment."""

    chain: bytes
    """Pickled, so that a worker that lacks its weights can say so."""
    pack: int
    settings: ModelSettings
    chosen: dict[str, str]
    """The address at which the user agreed to each served model."""
    in_process: bool


@dataclass
class BlockResult:
    """The predictions for one block of chunks. After an error, only those that finished."""

    replica: str
    done: list[tuple[Chunk, list[Prediction]]] = field(default_factory=list)
    usage: Breakdown = field(default_factory=dict)
    """Since the replica started."""
    dropped: dict[str, list[str]] = field(default_factory=dict)
    fault: PromptoptError | None = None


class Replica:
    """A Ray actor that loads the frozen tasks once, and labels each block that it is sent."""

    def __init__(self, config: ReplicaConfig) -> None:
        self._config = config
        self._report = BlockResult(secrets.token_hex(8))
        self._loop = asyncio.new_event_loop()
        # Ray sets this from the CPUs reserved, and a replica has its node to itself.
        os.environ.pop("OMP_NUM_THREADS", None)

    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        blocks = map(pickle.loads, batch["block"].to_pylist())
        return {"report": [pickle.dumps(self.label(block)) for block in blocks]}

    def label(self, block: Sequence[Chunk]) -> BlockResult:
        """After a fault, the blocks that Ray has already queued here are not asked."""
        report = self._report = replace(self._report, done=[])
        if not report.fault:
            try:
                self._loop.run_until_complete(self._ask(block, report))
            except PromptoptError as fault:
                report.fault = fault
        return report

    async def _ask(self, block: Sequence[Chunk], report: BlockResult) -> None:
        def save(chunk: Chunk, predictions: list[Prediction]) -> None:
            report.done.append((replace(chunk, rows=[]), predictions))

        chain, context = self._loaded
        try:
            await ask_chunks(chain, context, block, save)
        finally:
            report.usage, report.dropped = context.models.breakdown, context.models.dropped

    @cached_property
    def _loaded(self) -> tuple[Chain, PredictContext]:
        """The cache's file is deleted while open, so a killed worker leaves no text on disk."""
        config = self._config
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ["XDG_CONFIG_HOME"] = folder  # The driver's consent ends with this job.
            models = Models(Path(folder, "cache.sqlite"), config.settings)
            for name, url in config.chosen.items():
                _check_address(name, url)
                record_consent(name)
            chain, context = pickle.loads(config.chain), PredictContext(models, "", config.pack)
            chain.models(context)
            return chain, context


def _check_address(name: str, chosen: str) -> None:
    if (own := Endpoint.of(name)).url != chosen:
        raise InputError(
            f"A Ray worker would send your text to {own.url}, not to {chosen}. Set "
            f"{own.variable('BASE_URL')} alike on every node before starting Ray."
        )
