"""Faster stand-ins for `nn.Linear` on an x86 CPU. They serve inference only."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch

_ROTATED = 32
"""How many neighbouring channels are mixed before they are rounded to 8 bits."""


def cpu_has_bfloat16() -> bool:
    return _is_x86() and torch.cpu._is_avx512_bf16_supported()


def cpu_has_int8() -> bool:
    return _is_x86() and torch.cpu._is_avx2_supported()


def _is_x86() -> bool:
    return {"fbgemm", "onednn"} <= set(torch.backends.quantized.supported_engines)


def prepack_linear_layers(model: torch.nn.Module) -> None:
    """Store each layer's weights in the layout that its kernel reads. Results stay the same."""
    for parent, name, layer in _linear_layers(model):
        weight = layer.weight.detach()
        if weight.dtype == torch.bfloat16 and cpu_has_bfloat16():
            setattr(parent, name, _Bfloat16Linear(layer))
        elif weight.dtype == torch.float32 and cpu_has_int8() and _fits_float16(weight):
            setattr(parent, name, _Float16Linear(layer))


def quantize_linear_layers(model: Any, sample: tuple[int, ...]) -> None:
    """Compute in 8-bit integers. Reading the tokens of `sample` shows which channels run large."""
    sizes: dict[torch.nn.Module, torch.Tensor] = {}

    def measure(layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        tokens = torch.nn.functional.normalize(inputs[0].flatten(0, -2), dim=-1)
        sizes[layer] = tokens.norm(dim=0)

    hooks = [layer.register_forward_pre_hook(measure) for *_, layer in _linear_layers(model)]
    with torch.no_grad():
        model(torch.tensor([sample]), use_cache=False)
    for hook in hooks:
        hook.remove()
    for parent, name, layer in _linear_layers(model):
        if layer in sizes and layer.in_features % _ROTATED == 0:
            setattr(parent, name, _Int8Linear(layer, sizes.pop(layer)))


def _linear_layers(
    model: torch.nn.Module,
) -> Iterator[tuple[torch.nn.Module, str, torch.nn.Linear]]:
    for name, child in list(model.named_children()):
        if type(child) is torch.nn.Linear:
            yield model, name, child
        else:
            yield from _linear_layers(child)


def _fits_float16(weight: torch.Tensor) -> bool:
    """True of weights that were published in 16 bits, as nearly all language models are."""
    return bool(weight.half().float().sub_(weight).abs_().max() < 1e-7)


class _Linear(torch.nn.Module):
    """The attributes of `nn.Linear` that adapters and some models read."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self.bias = None if layer.bias is None else layer.bias.detach()
        self.weight = layer.weight.new_empty(0)  # T5, for one, looks up its dtype.


class _Bfloat16Linear(_Linear):
    """Holds its weights in oneDNN's layout. `nn.Linear` converts them at every call."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__(layer)
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), None)

    def forward(self, rows: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(rows, self._packed, self.bias, "none", [], "")


class _Float16Linear(_Linear):
    """Computes in float32 from weights held in 16 bits, so it reads half as much memory."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__(layer)
        self._packed = torch.ops.quantized.linear_prepack_fp16(layer.weight.detach(), self.bias)

    def forward(self, rows: torch.Tensor) -> Any:
        return torch.ops.quantized.linear_dynamic_fp16(rows, self._packed)


class _Int8Linear(_Linear):
    """Rounds each token's inputs to 8 bits, and multiplies by weights rounded to 7.

    A few input channels of a language model are far larger than the rest, and plain rounding
    would lose the rest. So each channel's size is first shared between inputs and weights (as in
    SmoothQuant), and then both are turned by a Hadamard matrix, which spreads what remains.
    Neither step changes the product. With 8-bit weights, AVX2's 16-bit sums would overflow.
    """

    def __init__(self, layer: torch.nn.Linear, input_sizes: torch.Tensor) -> None:
        super().__init__(layer)
        weight = layer.weight.detach()
        pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
        self._rotation = reduce(torch.kron, [pair] * (_ROTATED.bit_length() - 1))
        self._balance = (_floored(weight.norm(dim=0)) / _floored(input_sizes)).sqrt()
        weight = self._rotate(weight / self._balance)
        self._steps = weight.abs().amax(1).clamp_min(1e-12) / 64
        rounded = weight.div_(self._steps[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self._zeros = torch.zeros(self.out_features, dtype=torch.long)

    def forward(self, rows: torch.Tensor) -> Any:
        rows = self._rotate(rows * self._balance)
        largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
        step = largest.clamp_min_(1e-12) / 127
        rounded = torch.addcdiv(torch.tensor(128.5), rows, step, out=rows).to(torch.uint8)
        inputs, weights = (rounded, 1.0, 128), (self._packed, self._steps, self._zeros)
        plain_float: Any = (None, 1.0, 0, torch.float32, "none", [], "")
        product = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, *plain_float).mul_(step)
        return product if self.bias is None else product.add_(self.bias)

    def _rotate(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows.reshape(-1, _ROTATED) @ self._rotation).view(rows.shape)


def _floored(sizes: torch.Tensor) -> torch.Tensor:
    """A channel that is silent in the sample may not be in other text."""
    return sizes.clamp_min(sizes.median() / 10 + 1e-12)
