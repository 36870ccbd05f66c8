"""What the engine asks of a model, and the plain way to do it, which suits any architecture."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol

import torch

from promptopt.models.engines.tokens import Ids, not_a_number

_LIKELIEST = 16


@dataclass(frozen=True, eq=False)
class Context:
    """Tokens that the model has read. It never changes, so any number of rows can continue it."""

    tokens: Ids = ()
    cache: Any = None
    """The runner's record of their keys and values."""


class Feed(NamedTuple):
    """Tokens for the model to read after a context."""

    context: Context
    tokens: Ids
    options: Ids = ()
    """Possible next tokens, whose logits are wanted."""
    guess: Callable[[], Ids] = tuple
    """Gives what may well come next. A runner may read that too, to save steps."""


class NextTokenScores(NamedTuple):
    """What a model expects next. Copying every logit from a GPU would take longer than the step."""

    logits: torch.Tensor
    """Of the whole vocabulary, on the model's device."""
    likeliest: list[int]
    """A few tokens, the best first."""
    of_options: list[float]


class Read(NamedTuple):
    """The result of a feed."""

    context: Context
    scores: NextTokenScores
    ahead: tuple[Read, ...] = ()
    """After each token of the guess that was read."""


class Runner(Protocol):
    """Runs a model's forward passes, and keeps the keys and values of what it has read."""

    def run(self, feeds: Sequence[Feed]) -> Iterator[Read]:
        """Starts the work. Only iterating waits for a GPU, so the caller can do more first."""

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

    def run(self, feeds: Sequence[Feed]) -> Iterator[Read]:
        return iter([*map(self._read, feeds)])

    def cut(self, context: Context, length: int) -> Context:
        return context if length == len(context.tokens) else Context()

    def _read(self, feed: Feed) -> Read:
        ids = torch.tensor([feed.tokens], device=self._model.device)
        cache = {self._cache_name: copy.deepcopy(feed.context.cache)}
        output = self._model(ids, use_cache=True, **cache, **self._options)
        longer = Context(feed.context.tokens + feed.tokens, output[self._cache_name])
        return Read(longer, summarise(output.logits[0, -1:], [feed.options])[0])


def summarise(logits: torch.Tensor, options: Sequence[Ids]) -> list[NextTokenScores]:
    """The scores of each row of `logits`, with a few copies from the device for all of them."""
    width = logits.shape[1]
    top = logits.topk(min(_LIKELIEST, width))  # NaN counts as the largest.
    if not all(map(math.isfinite, top.values[:, 0].tolist())):
        raise not_a_number()
    places = [row * width + token for row, tokens in enumerate(options) for token in tokens]
    wanted = iter(logits.flatten()[places].tolist())
    rows = zip(logits, top.indices.tolist(), options, strict=True)
    return [
        NextTokenScores(row, best, [*islice(wanted, len(tokens))]) for row, best, tokens in rows
    ]
