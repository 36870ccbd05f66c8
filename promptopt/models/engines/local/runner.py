"""What the engine asks of a model, and the plain way to do it, which suits any architecture."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch

from promptopt.models.engines.tokens import Ids


@dataclass(frozen=True, eq=False)
class Context:
    """Tokens that the model has read. It never changes, so any number of rows can continue it."""

    tokens: Ids = ()
    cache: Any = None
    """The runner's record of their keys and values."""


class Feed(NamedTuple):
    context: Context
    tokens: Ids
    guess: Ids = ()
    """What may well come next. A runner may read ahead into it, to save steps."""


class Read(NamedTuple):
    context: Context
    logits: torch.Tensor
    """For the token that comes next: float32, on the CPU."""
    ahead: tuple[Read, ...] = ()
    """After each token of the guess that was read."""


class Runner(Protocol):
    def run(self, feeds: Sequence[Feed]) -> list[Read]: ...

    def cut(self, context: Context, length: int) -> Context:
        """As much of the first `length` tokens as can be reused."""


class PlainRunner:
    """One row at a time, each with a copy of the model's own cache."""

    def __init__(self, model: Any) -> None:
        self._model = model
        takes = inspect.signature(model.forward).parameters
        names = ("cache", "past_key_values", "cache_params")  # By release and architecture.
        self._cache_name = next((name for name in names if name in takes), names[0])
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}

    def run(self, feeds: Sequence[Feed]) -> list[Read]:
        return [self._read(feed.context, feed.tokens) for feed in feeds]

    def cut(self, context: Context, length: int) -> Context:
        return context if length == len(context.tokens) else Context()

    def _read(self, context: Context, tokens: Ids) -> Read:
        ids = torch.tensor([tokens], device=self._model.device)
        cache = {self._cache_name: copy.deepcopy(context.cache)}
        output = self._model(ids, use_cache=True, **cache, **self._options)
        longer = Context(context.tokens + tokens, output[self._cache_name])
        return Read(longer, output.logits[0, -1].float().cpu())
