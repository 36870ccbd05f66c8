"""`local:` runs a Hugging Face chat model in this process, through transformers."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from promptopt.models.local_setup import (
    LocalSettings,
    Weights,
    find_weights,
    read_settings,
    require_extra,
)
from promptopt.models.memory import Resident
from promptopt.models.request import Answer, Request
from promptopt.models.worker import Engine, Worker


class LocalBackend:
    """Neither imports torch nor loads weights until the first request."""

    def __init__(self, name: str, engine: Mapping[str, Any]) -> None:
        self._name = name
        self._settings = read_settings(LocalSettings, engine, f"local:{name}")
        self._worker = Worker(Resident(self._load, lambda it: it.close(), lambda: self._share))

    @cached_property
    def identity(self) -> str:
        deciding = self._settings.model_dump(include={"dtype", "max_model_len"})
        return f"local:{self._weights.identity} {json.dumps(deciding)}"

    async def ask(self, request: Request) -> Answer:
        return await self._worker.ask(request)

    async def close(self) -> None:
        await self._worker.close()

    @cached_property
    def _weights(self) -> Weights:
        return find_weights(self._name, self._settings.revision)

    @cached_property
    def _share(self) -> float:
        require_extra("local", "torch", "transformers", "llguidance")
        from promptopt.models.local_load import gpu_share

        return gpu_share(self._weights, self._settings)

    def _load(self) -> Engine:
        from promptopt.models.local_load import load_engine

        return load_engine(self._weights, self._settings)
