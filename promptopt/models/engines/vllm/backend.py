"""`vllm:` runs a vLLM engine for this process."""

import os

from promptopt.models.engines.backend import EngineBackend
from promptopt.models.engines.worker import Engine
from promptopt.models.hf.weights import VllmSettings, require_extra


class VllmBackend(EngineBackend[VllmSettings]):
    """The back end of `vllm:` models."""

    provider, allowed = "vllm", VllmSettings
    keyed_settings = frozenset({"dtype", "max_model_len", "quantization", "kv_cache_dtype"})

    def _gpu_share(self, in_4bit: bool) -> float:
        return self.settings.gpu_memory_utilization

    def _load(self, in_4bit: bool) -> Engine:
        require_extra("vllm", "vllm")
        # vLLM reads these on import. It would report usage to its makers, and log to stdout.
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("VLLM_RAISE_ON_LOGIT_NANS", "1")  # Or it would write token 0.
        from promptopt.models.engines.vllm.engine import VllmEngine

        return VllmEngine(self.weights, self.settings)
