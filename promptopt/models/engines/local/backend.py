"""`local:` runs a Hugging Face chat model in this process, through transformers."""

from promptopt.models.engines.backend import EngineBackend
from promptopt.models.engines.worker import Engine
from promptopt.models.hf.weights import LocalSettings, require_extra


class LocalBackend(EngineBackend[LocalSettings]):
    """The back end of `local:` models."""

    provider, allowed = "local", LocalSettings
    keyed_settings = frozenset({"dtype", "max_model_len"})
    loads_4bit = True

    def _gpu_share(self, in_4bit: bool) -> float:
        require_extra("local", "torch", "transformers", "llguidance")
        from promptopt.models.engines.local.load import gpu_share

        return gpu_share(self.weights, self.settings, in_4bit)

    def _load(self, in_4bit: bool) -> Engine:
        from promptopt.models.engines.local.load import load_engine

        return load_engine(self.weights, self.settings, in_4bit)
