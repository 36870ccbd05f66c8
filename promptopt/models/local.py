"""`local:` runs a Hugging Face chat model in this process, through transformers."""

from promptopt.models.engine_backend import EngineBackend
from promptopt.models.local_setup import LocalSettings, require_extra
from promptopt.models.worker import Engine


class LocalBackend(EngineBackend[LocalSettings]):
    provider, allowed = "local", LocalSettings
    deciding = frozenset({"dtype", "max_model_len"})

    def _gpu_share(self) -> float:
        require_extra("local", "torch", "transformers", "llguidance")
        from promptopt.models.local_load import gpu_share

        return gpu_share(self.weights, self.settings)

    def _load(self) -> Engine:
        from promptopt.models.local_load import load_engine

        return load_engine(self.weights, self.settings)
