"""Runs many rows as one unpadded sequence, over one store of keys and values.

Each token that the model reads gets a slot in the store. A context is a list of slots, so rows
share their prefix's. An attention function registered with transformers shows each token only
the slots of its own context; the rest of the model works token by token and needs no change.
"""

import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AttentionInterface

from promptopt.models.engines.local.runner import Context, Feed, Read

ARCHITECTURES = frozenset(
    {"gemma3_text", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3"}
)
"""Those whose tokens meet in plain or sliding attention alone. Each is tested."""

SMALL_STEP = 40

type Slots = NDArray[np.int64]


def can_pack(config: Any) -> bool:
    # These two kinds of rotary embedding change with the longest row of the batch.
    rope = str(getattr(config, "rope_parameters", ""))
    return config.model_type in ARCHITECTURES and "dynamic" not in rope and "longrope" not in rope


class PackedRunner:
    def __init__(self, model: Any) -> None:
        AttentionInterface.register("promptopt_packed", _attend)
        model.set_attn_implementation("promptopt_packed")
        self._model = model
        self._store = _Store()

    def run(self, feeds: Sequence[Feed]) -> list[Read]:
        # A small step mostly waits for the weights to arrive from memory, so guesses are cheap.
        spare = max(0, SMALL_STEP - sum(len(feed.tokens) for feed in feeds)) // len(feeds)
        return self._run([feed._replace(guess=feed.guess[:spare]) for feed in feeds])

    def cut(self, context: Context, length: int) -> Context:
        return self._store.context(context.tokens[:length], context.cache[:length])

    def _run(self, feeds: list[Feed]) -> list[Read]:
        on_device = partial(torch.tensor, device=self._model.device)
        news = [feed.tokens + feed.guess for feed in feeds]
        ends = list(accumulate(map(len, news)))
        fresh = self._store.free_slots(ends[-1])
        contexts, positions, wanted = [], [], list[int]()
        for (old, _, guess), new, end in zip(feeds, news, ends, strict=True):
            slots = fresh[end - len(new) : end]
            contexts.append(self._store.context(old.tokens + new, old.cache, slots))
            positions.append(range(len(old.tokens), len(old.tokens) + len(new)))
            wanted += range(end - len(guess) - 1, end)
        blocks = list(_blocks(contexts, positions, self._model.device))
        output = self._model(
            on_device([list(chain(*news))]),
            position_ids=on_device([list(chain(*positions))]),
            logits_to_keep=on_device(wanted),
            use_cache=False,
            packing=(self._store, on_device(fresh), blocks),
        )
        logits = output.logits[0].float().cpu().split([len(feed.guess) + 1 for feed in feeds])
        return list(map(self._read, contexts, logits, strict=True))

    def _read(self, context: Context, logits: torch.Tensor) -> Read:
        lengths = enumerate(logits, start=len(context.tokens) - len(logits) + 1)
        first, *ahead = (Read(self.cut(context, length), row) for length, row in lengths)
        return first._replace(ahead=tuple(ahead))


class _Store:
    """Keys and values by layer and slot. A slot is free once no living context holds it."""

    def __init__(self) -> None:
        self._layers: dict[int, torch.Tensor] = {}
        self._contexts: weakref.WeakSet[Context] = weakref.WeakSet()
        self.size = 0

    def context(self, tokens: tuple[int, ...], *slots: Slots | None) -> Context:
        context = Context(tokens, np.concatenate([part for part in slots if part is not None]))
        self._contexts.add(context)
        return context

    def free_slots(self, count: int) -> Slots:
        free = np.ones(self.size + count, dtype=bool)
        for context in self._contexts:
            free[context.cache] = False
        slots = np.flatnonzero(free)[:count]
        if slots[-1] >= self.size:
            self.size = int(slots[-1] * 1.25) + 1024
        return slots

    def write(self, layer: int, slots: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        """`new` is [keys' heads then values' heads, tokens, width]. Gives the whole layer."""
        held = self._layers.get(layer, new[:, :0])
        if held.shape[1] < self.size:
            room = new.new_zeros(new.shape[0], self.size - held.shape[1], new.shape[2])
            held = self._layers[layer] = torch.cat([held, room], dim=1)
        return held.index_copy_(1, slots, new)


class _Block:
    """Neighbouring tokens that attend in one product, over all the slots that any of them sees."""

    def __init__(self, parts: list[tuple[Slots, range]], slots: Slots, device: Any) -> None:
        behind = []  # For each token and slot, how far back the slot is; negative if unseen.
        padding = -len(slots) % 32  # A CPU compiles a kernel for each new shape.
        for seen, positions in parts:
            places = np.full(len(slots) + padding, positions.stop, dtype=np.int32)
            places[np.searchsorted(slots, seen)] = np.arange(len(seen))
            behind.append(np.array(positions, dtype=np.int32)[:, None] - places)
        self._behind = torch.from_numpy(np.concatenate(behind)).to(device)
        self._slots = torch.from_numpy(np.pad(slots, (0, padding), mode="edge")).to(device)
        self._rows: torch.Tensor | None = None
        self._masks: dict[int | None, torch.Tensor] = {}
        self.tokens = len(self._behind)

    def attend(self, query: torch.Tensor, layer: torch.Tensor, window: int | None) -> torch.Tensor:
        heads, size, width = layer.shape
        if self._rows is None:
            starts = torch.arange(heads, device=layer.device)[:, None] * size
            self._rows = (starts + self._slots).flatten()
        key, value = (
            layer.view(-1, width).index_select(0, self._rows).view(2, heads // 2, -1, width)
        )
        # Query heads that share a key head become more rows of the same product.
        grouped = query.reshape(len(key), -1, width)
        scores = (grouped @ key.mT).view(len(query), self.tokens, -1)
        weights = scores.add_(self._mask(window, scores.dtype)).softmax(-1)
        mixed: torch.Tensor = weights.view(len(key), grouped.shape[1], -1) @ value
        return mixed.view(query.shape).transpose(0, 1)

    def _mask(self, window: int | None, dtype: torch.dtype) -> torch.Tensor:
        if window not in self._masks:
            hidden = self._behind < 0
            if window:
                hidden |= self._behind >= window
            self._masks[window] = torch.where(hidden, -torch.inf, 0.0).to(dtype)
        return self._masks[window]


def _blocks(contexts: list[Context], positions: list[range], device: Any) -> Iterator[_Block]:
    """Merge neighbours while reading their shared slots once saves more than masking wastes."""
    most_tokens, overhead = (128, 16_000) if device.type == "cpu" else (1024, 2_000_000)

    def cost(tokens: int, slots: Slots) -> int:  # In token-slot pairs.
        return (tokens + 12) * len(slots) + overhead

    parts: list[tuple[Slots, range]] = []
    slots, tokens = np.empty(0, dtype=np.int64), 0
    for context, span in zip(contexts, positions, strict=True):
        for start in range(0, len(span), most_tokens):
            piece = span[start : start + most_tokens]
            seen = context.cache[: piece.stop]
            merged = np.union1d(slots, seen)
            apart = cost(tokens, slots) + cost(len(piece), seen)
            if parts and cost(tokens + len(piece), merged) > apart:
                yield _Block(parts, slots, device)
                parts, merged, tokens = [], np.sort(seen), 0
            parts.append((seen, piece))
            slots, tokens = merged, tokens + len(piece)
    yield _Block(parts, slots, device)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    packing: tuple[_Store, torch.Tensor, list[_Block]],
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    store, fresh, blocks = packing
    layer = store.write(module.layer_idx, fresh, torch.cat([key[0], value[0]]))
    queries = torch.split(query[0] * scaling, [block.tokens for block in blocks], dim=1)
    mixed = [
        block.attend(part, layer, sliding_window)
        for block, part in zip(blocks, queries, strict=True)
    ]
    return torch.cat(mixed)[None], None
