"""`vllm:` runs a vLLM engine for this process."""

import os

from promptopt.models.engines.backend import EngineBackend
from promptopt.models.engines.worker import Engine
from promptopt.models.hf.weights import VllmSettings, require_extra


class VllmBackend(EngineBackend[VllmSettings]):
    provider, allowed = "vllm", VllmSettings
    deciding = frozenset({"dtype", "max_model_len", "quantization", "kv_cache_dtype"})

    def _gpu_share(self) -> float:
        return self.settings.gpu_memory_utilization

    def _load(self) -> Engine:
        require_extra("vllm", "vllm")
        # vLLM reads these on import. It would report usage to its makers, and log to stdout.
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        from promptopt.models.engines.vllm.engine import VllmEngine

        return VllmEngine(self.weights, self.settings)
