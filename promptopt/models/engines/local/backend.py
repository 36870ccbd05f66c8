"""`local:` runs a Hugging Face chat model in this process, through transformers."""

from promptopt.models.engines.backend import EngineBackend
from promptopt.models.engines.worker import Engine
from promptopt.models.hf.weights import LocalSettings, require_extra


class LocalBackend(EngineBackend[LocalSettings]):
    provider, allowed = "local", LocalSettings
    deciding = frozenset({"dtype", "max_model_len"})

    def _gpu_share(self) -> float:
        require_extra("local", "torch", "transformers", "llguidance")
        from promptopt.models.hf.loading import gpu_share

        return gpu_share(self.weights, self.settings)

    def _load(self) -> Engine:
        from promptopt.models.hf.loading import load_engine

        return load_engine(self.weights, self.settings)
