"""Turn labelled texts into a prompt that labels as the annotators did."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from promptopt.api.labeller import Labeller, summarize
    from promptopt.api.labeller import Labeller as load
    from promptopt.api.task import Task, init, score
    from promptopt.errors import PromptoptError
    from promptopt.scoring.user_metrics import register as metric

__all__ = ["Labeller", "PromptoptError", "Task", "init", "load", "metric", "score", "summarize"]

_HOMES = {
    "Labeller": "api.labeller.Labeller",
    "PromptoptError": "errors.PromptoptError",
    "Task": "api.task.Task",
    "init": "api.task.init",
    "load": "api.labeller.Labeller",
    "metric": "scoring.user_metrics.register",
    "score": "api.task.score",
    "summarize": "api.labeller.summarize",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> Any:
        """Each is imported when first used, so that the command line starts quickly."""
        if name not in _HOMES:
            raise AttributeError(f"module 'promptopt' has no attribute {name!r}")
        module, _, attribute = _HOMES[name].rpartition(".")
        return getattr(import_module(f"promptopt.{module}"), attribute)
