"""The loss on the answers of a batch, with no token read twice and none padded.

A batch runs as one sequence: the tokens that all its rows start with, once, and then the rest of
each row. An attention function registered with transformers shows each token only the shared
prefix and its own row, so loss and gradients are those of the rows run one by one.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from transformers import AttentionInterface

from promptopt.models.engines.local.packed import can_pack
from promptopt.models.engines.tokens import Ids, common_length

_ATTENTION = "promptopt_shared_prefix"
_MOST_SCORES = 400**2


class TokenizedExample(NamedTuple):
    """The token ids of a prompt and of its answer."""

    prompt: Ids
    answer: Ids

    @property
    def read(self) -> Ids:
        """The last token is predicted, but never read."""
        return (self.prompt + self.answer)[:-1]


def enable_packing(model: Any) -> None:
    """Let the model run packed batches, if its architecture allows."""
    if can_pack(model.config):
        AttentionInterface.register(_ATTENTION, _attend)
        model.set_attn_implementation(_ATTENTION)


def shared_prefix(samples: Sequence[TokenizedExample]) -> int:
    return min(common_length(samples[0].prompt, sample.prompt[:-1]) for sample in samples)


def passes(samples: Sequence[TokenizedExample], tokens: int) -> Iterator[list[TokenizedExample]]:
    """A batch in parts of about this many tokens beyond the shared prefix, to bound memory."""
    shared, part, size = shared_prefix(samples), list[TokenizedExample](), 0
    for sample in samples:
        length = len(sample.read) - shared
        if part and size + length > tokens:
            yield part
            part, size = [], 0
        part.append(sample)
        size += length
    yield part


def answer_loss(model: Any, samples: Sequence[TokenizedExample]) -> torch.Tensor:
    """The sum over all answer tokens. Logits are computed at those positions alone."""
    packs = model.config._attn_implementation == _ATTENTION
    logits = _packed(model, samples) if packs else _one_by_one(model, samples)
    wanted = [token for sample in samples for token in sample.answer]
    return cross_entropy(
        logits.float(), torch.tensor(wanted, device=logits.device), reduction="sum"
    )


def _one_by_one(model: Any, samples: Sequence[TokenizedExample]) -> torch.Tensor:
    logits = []
    for sample in samples:
        ids, count = torch.tensor([sample.read], device=model.device), len(sample.answer)
        logits.append(model(ids, logits_to_keep=count, use_cache=False).logits[0, -count:])
    return torch.cat(logits)


def _packed(model: Any, samples: Sequence[TokenizedExample]) -> torch.Tensor:
    shared = shared_prefix(samples)
    rests = [sample.read[shared:] for sample in samples]
    ids = [*samples[0].prompt[:shared], *chain(*rests)]
    ends = zip(samples, accumulate(map(len, rests)), strict=True)
    kept = [shared + at for sample, end in ends for at in range(end - len(sample.answer), end)]
    layout = _PackedBatch(shared, [len(rest) for rest in rests], model.device)
    logits: torch.Tensor = model(
        torch.tensor([ids], device=model.device),
        position_ids=layout.positions[None],
        logits_to_keep=torch.tensor(kept, device=model.device),
        use_cache=False,
        layout=layout,
    ).logits[0]
    return logits


class _PackedBatch:
    """The positions and attention masks of a packed batch, with short rows joined in blocks."""

    def __init__(self, shared: int, lengths: list[int], device: Any) -> None:
        most, blocks = 96 if device.type == "cpu" else 1024, [0]
        for length in lengths:
            if blocks[-1] and blocks[-1] + length > most:
                blocks.append(0)
            blocks[-1] += length
        self.sizes = [shared + blocks[0], *blocks[1:]]
        """The first block holds the shared prefix too."""
        places = [(-1, at) for at in range(shared)]
        places += [(row, shared + at) for row, size in enumerate(lengths) for at in range(size)]
        self._places = torch.tensor(places, device=device)
        self._shared, self.positions = shared, self._places[:, 1]
        self._masks: dict[int | None, list[torch.Tensor]] = {}

    def in_view(self, tokens: torch.Tensor) -> list[torch.Tensor]:
        """For each block, the shared prefix and its own tokens, along the second last axis."""
        first, *others = torch.split(tokens, self.sizes, -2)
        start = first.narrow(-2, 0, self._shared)
        return [first, *(torch.cat([start, block], -2) for block in others)]

    def masks(self, window: int | None, dtype: torch.dtype) -> list[torch.Tensor]:
        if window not in self._masks:
            blocks = zip(
                torch.split(self._places, self.sizes), self.in_view(self._places), strict=True
            )
            self._masks[window] = [_mask(own, seen, window).to(dtype) for own, seen in blocks]
        return self._masks[window]


def _mask(own: torch.Tensor, others: torch.Tensor, window: int | None) -> torch.Tensor:
    """Each line of both is a token's row, or -1 in the shared prefix, and its position."""
    rows, behind = others[:, 0], own[:, 1:] - others[:, 1]
    seen = ((own[:, :1] == rows) | (rows < 0)) & (behind >= 0)
    return torch.where(seen & (behind < window) if window else seen, 0.0, -torch.inf)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    layout: _PackedBatch,
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    queries = torch.split(query[0] * scaling, layout.sizes, -2)
    masks = layout.masks(sliding_window, value.dtype)
    blocks = zip(queries, layout.in_view(key[0]), layout.in_view(value[0]), masks, strict=True)
    return torch.cat([_mix(*block).transpose(0, 1) for block in blocks])[None], None


def _mix(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor
) -> torch.Tensor:
    """On a CPU, plain products beat the fused kernel, but they keep every score in memory."""
    if query.device.type != "cpu" or mask.numel() > _MOST_SCORES:
        # The fused kernels that take a mask need a key head for each query head.
        key, value = (t.repeat_interleave(len(query) // len(t), 0)[None] for t in (key, value))
        return scaled_dot_product_attention(query[None], key, value, mask, scale=1.0)[0]
    # Query heads that share a key head become more rows of the same product.
    scores = query.reshape(len(key), -1, key.shape[-1]) @ key.mT
    weights = (scores.view(len(query), *mask.shape) + mask).softmax(-1)
    return (weights.view(scores.shape) @ value).view(len(query), len(mask), -1)
