"""`vllm:` runs a vLLM engine for this process."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from promptopt.models.local_setup import (
    VllmSettings,
    Weights,
    find_weights,
    read_settings,
    require_extra,
)
from promptopt.models.memory import Resident
from promptopt.models.request import Answer, Request
from promptopt.models.worker import Engine, Worker


class VllmBackend:
    """Neither imports vLLM nor loads weights until the first request."""

    def __init__(self, name: str, engine: Mapping[str, Any]) -> None:
        self._name = name
        self._settings = read_settings(VllmSettings, engine, f"vllm:{name}")
        share = self._settings.gpu_memory_utilization
        self._worker = Worker(Resident(self._load, lambda it: it.close(), lambda: share))

    @cached_property
    def identity(self) -> str:
        names = {"dtype", "max_model_len", "quantization", "kv_cache_dtype"}
        deciding = self._settings.model_dump(include=names)
        deciding["adapter"] = self._adapter and self._adapter.identity
        return f"vllm:{self._weights.identity} {json.dumps(deciding)}"

    async def ask(self, request: Request) -> Answer:
        return await self._worker.ask(request)

    async def close(self) -> None:
        await self._worker.close()

    @cached_property
    def _weights(self) -> Weights:
        return find_weights(self._name, self._settings.revision)

    @cached_property
    def _adapter(self) -> Weights | None:
        name = self._settings.adapter
        return find_weights(name, marker="adapter_config.json") if name else None

    def _load(self) -> Engine:
        require_extra("vllm", "vllm")
        # vLLM reads these on import. It would report usage to its makers, and log to stdout.
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        from promptopt.models.vllm_engine import VllmEngine

        return VllmEngine(self._weights, self._adapter, self._settings)
