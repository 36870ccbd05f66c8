"""Runs many rows as one unpadded sequence, over one store of keys and values.

Each token that the model reads gets a slot in the store. A context is a list of slots, so rows
share their prefix's. An attention function registered with transformers shows each token only
the slots of its own context; the rest of the model works token by token and needs no change.
"""

import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface

from promptopt.models.engines.local.attention import Slots, StepAttention, StepRow
from promptopt.models.engines.local.runner import Context, Feed, Read, summarise
from promptopt.models.engines.tokens import Ids

ARCHITECTURES = frozenset(
    {"gemma3_text", "gemma4_text", "granite", "llama", "ministral", "ministral3", "mistral"}
    | {"olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"}
)
"""Those whose tokens meet in plain or sliding attention alone. Each is tested."""

_SMALL_STEP = 40
"""A step of so few tokens mostly waits for the weights to arrive from memory."""


def can_pack(config: Any) -> bool:
    config = config.get_text_config()
    # These two kinds of rotary embedding change with the longest row of the batch.
    rope = str(getattr(config, "rope_parameters", ""))
    return config.model_type in ARCHITECTURES and "dynamic" not in rope and "longrope" not in rope


class PackedRunner:
    """Reads all the feeds of a step in one forward pass."""

    def __init__(self, model: Any) -> None:
        AttentionInterface.register("promptopt_packed", _attend)
        model.set_attn_implementation("promptopt_packed")
        self._model = model
        self._store = _Store()

    def run(self, feeds: Sequence[Feed]) -> Iterator[Read]:
        # Guesses fill a small step, where they cost next to nothing.
        spare = max(0, _SMALL_STEP - sum(len(feed.tokens) for feed in feeds)) // len(feeds)
        guesses = [feed.guess()[:spare] if spare else () for feed in feeds]
        news = [feed.tokens + guess for feed, guess in zip(feeds, guesses, strict=True)]
        ends = list(accumulate(map(len, news)))
        fresh = self._store.free_slots(ends[-1])
        contexts, rows, wanted = [], [], list[int]()
        for feed, guess, new, end in zip(feeds, guesses, news, ends, strict=True):
            old = feed.context
            context = self._store.context(old.tokens + new, old.cache, fresh[end - len(new) : end])
            contexts.append(context)
            rows.append(StepRow(context.cache, range(len(old.tokens), len(context.tokens))))
            wanted += range(end - len(guess) - 1, end)
        on_device = partial(torch.tensor, device=self._model.device)
        output = self._model(
            on_device([list(chain(*news))]),
            position_ids=on_device([list(chain(*(row.positions for row in rows)))]),
            logits_to_keep=on_device(wanted),
            use_cache=False,
            packing=(self._store, on_device(fresh), StepAttention(rows, self._model.device)),
        )
        return self._reads(feeds, guesses, contexts, output.logits[0])

    def cut(self, context: Context, length: int) -> Context:
        if length == len(context.tokens):
            return context
        return self._store.context(context.tokens[:length], context.cache[:length])

    def _reads(
        self,
        feeds: Sequence[Feed],
        guesses: list[Ids],
        contexts: list[Context],
        logits: torch.Tensor,
    ) -> Iterator[Read]:
        options = ([f.options, *[()] * len(g)] for f, g in zip(feeds, guesses, strict=True))
        scores = iter(summarise(logits, list(chain(*options))))
        for context, guess in zip(contexts, guesses, strict=True):
            own = enumerate(islice(scores, len(guess) + 1), len(context.tokens) - len(guess))
            first, *ahead = (Read(self.cut(context, length), one) for length, one in own)
            yield first._replace(ahead=tuple(ahead))


class _Store:
    """Keys and values by layer and slot. A slot is free once no living context holds it."""

    def __init__(self) -> None:
        self._layers: dict[int, torch.Tensor] = {}
        self._contexts: weakref.WeakSet[Context] = weakref.WeakSet()
        self._free: Slots = np.empty(0, dtype=np.int64)
        self.size = 0

    def context(self, tokens: Ids, *slots: Slots | None) -> Context:
        context = Context(tokens, np.concatenate([part for part in slots if part is not None]))
        self._contexts.add(context)
        return context

    def free_slots(self, count: int) -> Slots:
        """Looks for slots that have come free only when those found last time run out."""
        if len(self._free) < count:
            free = np.ones(self.size, dtype=bool)
            for context in self._contexts:
                free[context.cache] = False
            if (short := count - int(free.sum())) > 0:
                self.size = int((self.size + short) * 1.25) + 1024
            self._free = np.flatnonzero(np.pad(free, (0, self.size - len(free)), constant_values=1))
        slots, self._free = np.split(self._free, [count])
        return slots

    def write(self, layer: int, slots: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        """`new` is [keys' heads then values' heads, tokens, width]. Gives the whole layer."""
        held = self._layers.get(layer, new[:, :0])
        if held.shape[1] < self.size:
            room = new.new_zeros(new.shape[0], self.size - held.shape[1], new.shape[2])
            held = self._layers[layer] = torch.cat([held, room], dim=1)
        return held.index_copy_(1, slots, new)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    packing: tuple[_Store, torch.Tensor, StepAttention],
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    store, fresh, attention = packing
    layer = store.write(module.layer_idx, fresh, torch.cat([key[0], value[0]]))
    return attention(query[0], layer, scaling, sliding_window)[None], None
