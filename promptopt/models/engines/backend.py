"""What `local:` and `vllm:` share: pinned weights, and an engine on a thread of its own."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from promptopt.models.adapter import Adapter
from promptopt.models.engines.worker import Engine, Worker
from promptopt.models.hf.gpu_memory import Resident
from promptopt.models.hf.weights import (
    EngineSettings,
    Weights,
    find_adapter,
    find_weights,
    read_settings,
)
from promptopt.models.request import Answer, Request


class EngineBackend[Settings: EngineSettings](ABC):
    """Neither imports its library nor loads weights until the first request."""

    provider: ClassVar[str]
    deciding: ClassVar[frozenset[str]]
    """The settings that can change an answer."""
    allowed: type[Settings]

    def __init__(self, name: str, engine: Mapping[str, Any]) -> None:
        self._name = name
        self.settings = read_settings(self.allowed, engine, f"{self.provider}:{name}")
        self._worker = Worker(Resident(self._load, lambda it: it.close(), lambda: self._share))

    @cached_property
    def identity(self) -> str:
        deciding = self.settings.model_dump(include=set(self.deciding))
        if self._adapter:
            deciding["adapter"] = self._adapter.identity
        return f"{self.provider}:{self.weights.identity} {json.dumps(deciding)}"

    async def ask(self, request: Request) -> Answer:
        if self._adapter and not request.adapter:
            request = replace(request, adapter=self._adapter)
        return await self._worker.ask(request)

    async def close(self) -> None:
        await self._worker.close()

    @cached_property
    def weights(self) -> Weights:
        return find_weights(self._name, self.settings.revision)

    @cached_property
    def _adapter(self) -> Adapter | None:
        return find_adapter(self.settings.adapter) if self.settings.adapter else None

    @cached_property
    def _share(self) -> float:
        return self._gpu_share()

    @abstractmethod
    def _gpu_share(self) -> float: ...

    @abstractmethod
    def _load(self) -> Engine: ...
