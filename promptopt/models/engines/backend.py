"""What `local:` and `vllm:` share: pinned weights, and an engine on a thread of its own."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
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
    """A model in this process. It imports and loads nothing until the first request."""

    provider: ClassVar[str]
    keyed_settings: ClassVar[frozenset[str]]
    """The settings that can change an answer, and so belong in the cache key."""
    loads_4bit: ClassVar[bool] = False
    """Whether an adapter that was trained on 4-bit weights can be run on them."""
    allowed: type[Settings]

    def __init__(self, name: str, engine: Mapping[str, Any]) -> None:
        self._name = name
        self.settings = read_settings(self.allowed, engine, f"{self.provider}:{name}")
        self._workers = {in_4bit: self._worker(in_4bit) for in_4bit in (False, True)}

    @cached_property
    def identity(self) -> str:
        keyed = self.settings.model_dump(include=set(self.keyed_settings))
        if self._adapter:
            keyed["adapter"] = self._adapter.identity
        return f"{self.provider}:{self.weights.identity} {json.dumps(keyed)}"

    async def ask(self, request: Request) -> Answer:
        if self._adapter and not request.adapter:
            request = replace(request, adapter=self._adapter)
        in_4bit = self.loads_4bit and request.adapter is not None and request.adapter.on_4bit
        return await self._workers[in_4bit].ask(request)

    async def close(self) -> None:
        for worker in self._workers.values():
            await worker.close()

    @cached_property
    def weights(self) -> Weights:
        return find_weights(self._name, self.settings.revision)

    @cached_property
    def _adapter(self) -> Adapter | None:
        return find_adapter(self.settings.adapter) if self.settings.adapter else None

    def _worker(self, in_4bit: bool) -> Worker:
        share = cache(partial(self._gpu_share, in_4bit))
        return Worker(Resident(partial(self._load, in_4bit), lambda it: it.close(), share))

    @abstractmethod
    def _gpu_share(self, in_4bit: bool) -> float: ...

    @abstractmethod
    def _load(self, in_4bit: bool) -> Engine: ...
