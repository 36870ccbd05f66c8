"""Attention for one packed step, in which each token sees only the slots of its own row.

A recent CUDA GPU runs FlashAttention on all rows at once. Other hardware runs masked products.
Queries are [heads, tokens, width], a layer of the store is [keys' heads then values' heads, slots,
width], and results are [tokens, heads, width].
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

type Slots = NDArray[np.int64]


class StepRow(NamedTuple):
    """One row of a step: the slots of all its tokens, and the positions of the new ones."""

    slots: Slots
    positions: range


class StepAttention:
    """Plans a step's attention once, and runs it for each layer."""

    def __init__(self, rows: Sequence[StepRow], device: torch.device) -> None:
        self._rows, self._device = rows, device
        self._longest = max(len(row.slots) for row in rows)
        self._plans: dict[int | None, _FlashPlan] = {}

    def __call__(
        self, query: torch.Tensor, layer: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        window = window if window and window < self._longest else None
        if _has_flash(query.device, query.dtype, query.shape[-1]):
            if window not in self._plans:
                self._plans[window] = _FlashPlan(self._rows, window, self._device)
            return self._plans[window].attend(query, layer, scale)
        queries = torch.split(query * scale, [block.tokens for block in self._blocks], dim=1)
        pairs = zip(self._blocks, queries, strict=True)
        return torch.cat([block.attend(part, layer, window) for block, part in pairs])

    @cached_property
    def _blocks(self) -> list[_MaskedBlock]:
        return list(_masked_blocks(self._rows, self._device))


@cache
def _has_flash(device: torch.device, dtype: torch.dtype, width: int) -> bool:
    if device.type != "cuda":
        return False
    like = torch.empty(1, 1, 1, width, device=device, dtype=dtype)
    shapes = torch.backends.cuda.SDPAParams(like, like, like, None, 0.0, False, False)
    usable = width % 8 == 0 and torch.backends.cuda.can_use_flash_attention(shapes)
    return usable and _flash_agrees(device, dtype, width)


def _flash_agrees(device: torch.device, dtype: torch.dtype, width: int) -> bool:
    """Checks the kernel on a small step, since torch may change what its private operator does."""
    rows = [
        StepRow(np.arange(9), range(6, 9)),
        StepRow(np.array([0, 1, 2, 3, 9, 10]), range(5, 6)),
        StepRow(np.array([11, 12]), range(2)),
    ]
    layer = torch.randn(4, 13, width, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    query, scale = layer[:, :6].flip(2), width**-0.5
    block = _MaskedBlock(rows, np.arange(13), device)
    try:
        return all(
            _FlashPlan(rows, window, device)
            .attend(query, layer, scale)
            .allclose(block.attend(query * scale, layer, window), atol=0.1)
            for window in (None, 3)
        )
    except RuntimeError:
        return False


class _FlashPlan:
    """Reads a prefix once for all the rows that share it, then each row's own tokens.

    The two results are mixed by the sums of their softmax weights, which gives the same as one
    softmax over both. A sliding window moves with each token, so under one no prefix is shared.
    """

    def __init__(self, rows: Sequence[StepRow], window: int | None, device: torch.device) -> None:
        groups = [(0, list(rows))] if window else _by_prefix(rows)
        prefixes = [members[0].slots[:shared] for shared, members in groups]
        owns = [
            row.slots[max(0, row.positions.start - window) if window else shared :]
            for shared, members in groups
            for row in members
        ]
        queries = [sum(len(row.positions) for row in members) for _, members in groups]
        self._prefixes = _Ragged(queries, prefixes, device) if any(map(len, prefixes)) else None
        self._owns = _Ragged([len(row.positions) for row in rows], owns, device)
        self._window = {"window_size_left": window - 1, "window_size_right": 0} if window else {}

    def attend(self, query: torch.Tensor, layer: torch.Tensor, scale: float) -> torch.Tensor:
        query = query.transpose(0, 1)
        own, own_sum = self._owns.attend(query, layer, True, scale=scale, **self._window)
        if not self._prefixes:
            return own
        shared, shared_sum = self._prefixes.attend(query, layer, False, scale=scale)
        # The kernel gives +inf as the log of the sum over an empty prefix.
        share = shared_sum.sub_(own_sum).nan_to_num_(posinf=-1e4).sigmoid_()
        return own.lerp_(shared, share.T[..., None].to(own.dtype))


class _Ragged:
    """Runs of queries, each with its own slots, in the form that FlashAttention takes."""

    def __init__(self, queries: list[int], slots: list[Slots], device: torch.device) -> None:
        lengths = [queries, [len(some) for some in slots]]
        starts = np.pad(np.cumsum(lengths, axis=1), ((0, 0), (1, 0))).astype(np.int32)
        # Told that every run has one query, the kernel would lay its sums out in another order.
        self._sizes = *torch.from_numpy(starts).to(device), max(2, *queries), max(lengths[1])
        self._slots = torch.from_numpy(np.concatenate(slots)).to(device)

    def attend(
        self, query: torch.Tensor, layer: torch.Tensor, causal: bool, **options: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The result, and the log of each softmax's sum as [heads, tokens]."""
        key, value = layer.index_select(1, self._slots).transpose(0, 1).chunk(2, dim=1)
        mixed, log_sums, *_ = torch.ops.aten._flash_attention_forward(
            query, key, value, *self._sizes, 0.0, causal, False, **options
        )
        return mixed, log_sums


def _by_prefix(rows: Sequence[StepRow]) -> list[tuple[int, list[StepRow]]]:
    """Runs of neighbouring rows, each with the number of leading slots that they share."""
    groups: list[tuple[int, list[StepRow]]] = []
    for row in rows:
        shared, members = groups[-1] if groups else (0, [])
        common = min(shared, row.positions.start)
        if common and not (same := members[0].slots[:common] == row.slots[:common]).all():
            common = int(same.argmin())
        # A row joins if that saves more reads than the shorter prefix loses.
        if common and common * len(members) > shared * (len(members) - 1):
            members.append(row)
            groups[-1] = common, members
        else:
            groups.append((row.positions.start, [row]))
    return groups


class _MaskedBlock:
    """Neighbouring tokens that attend in one product, over all the slots that any of them sees."""

    def __init__(self, parts: list[StepRow], slots: Slots, device: torch.device) -> None:
        behind = []  # For each token and slot, how far back the slot is; negative if unseen.
        padding = -len(slots) % 32  # A CPU compiles a kernel for each new shape.
        for seen, positions in parts:
            places = np.full(len(slots) + padding, positions.stop, dtype=np.int32)
            places[np.searchsorted(slots, seen)] = np.arange(len(seen))
            behind.append(np.array(positions, dtype=np.int32)[:, None] - places)
        self._behind = torch.from_numpy(np.concatenate(behind)).to(device)
        self._slots = torch.from_numpy(np.pad(slots, (0, padding), mode="edge")).to(device)
        self._gathered: dict[int, torch.Tensor] = {}
        self._masks: dict[int | None, torch.Tensor] = {}
        self.tokens = len(self._behind)

    def attend(self, query: torch.Tensor, layer: torch.Tensor, window: int | None) -> torch.Tensor:
        heads, size, width = layer.shape
        if heads not in self._gathered:
            starts = torch.arange(heads, device=layer.device)[:, None] * size
            self._gathered[heads] = (starts + self._slots).flatten()
        seen = layer.view(-1, width).index_select(0, self._gathered[heads])
        key, value = seen.view(2, heads // 2, -1, width)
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


def _masked_blocks(rows: Sequence[StepRow], device: torch.device) -> Iterator[_MaskedBlock]:
    """Merge neighbours while reading their shared slots once saves more than masking wastes."""
    most_tokens, overhead = (128, 16_000) if device.type == "cpu" else (1024, 2_000_000)

    def cost(tokens: int, slots: Slots) -> int:  # In token-slot pairs.
        return (tokens + 12) * len(slots) + overhead

    parts: list[StepRow] = []
    slots, tokens = np.empty(0, dtype=np.int64), 0
    for row in rows:
        for start in range(0, len(row.positions), most_tokens):
            piece = row.positions[start : start + most_tokens]
            seen = row.slots[: piece.stop]
            merged = np.union1d(slots, seen)
            apart = cost(tokens, slots) + cost(len(piece), seen)
            if parts and cost(tokens + len(piece), merged) > apart:
                yield _MaskedBlock(parts, slots, device)
                parts, merged, tokens = [], np.sort(seen), 0
            parts.append(StepRow(seen, piece))
            slots, tokens = merged, tokens + len(piece)
    yield _MaskedBlock(parts, slots, device)
