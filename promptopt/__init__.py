"""Turn labelled texts into a prompt that labels as the annotators did."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from promptopt.api import Task, init, score
    from promptopt.errors import PromptoptError
    from promptopt.labeller import Labeller, summarize
    from promptopt.labeller import Labeller as load

__all__ = ["Labeller", "PromptoptError", "Task", "init", "load", "score", "summarize"]

_HOMES = {
    "Labeller": "labeller.Labeller",
    "PromptoptError": "errors.PromptoptError",
    "Task": "api.Task",
    "init": "api.init",
    "load": "labeller.Labeller",
    "score": "api.score",
    "summarize": "labeller.summarize",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> Any:
        """Each is imported when first used, so that the command line starts quickly."""
        if name not in _HOMES:
            raise AttributeError(f"module 'promptopt' has no attribute {name!r}")
        module, _, attribute = _HOMES[name].partition(".")
        return getattr(import_module(f"promptopt.{module}"), attribute)
