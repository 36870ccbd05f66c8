"""Puts one LoRA adapter at a time on a loaded model.

An adapter is added to each layer's output and never merged into its weights. Changing adapters
then costs nothing, and 16-bit weights do not round a small update away.
"""

from functools import lru_cache, partial
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from promptopt.errors import InputError
from promptopt.models.adapter import TENSORS, Adapter

KEPT = 16
"""Adapters held in memory. Another is read from disk again."""

type _Update = tuple[torch.nn.Module, torch.Tensor, torch.Tensor]


class Adapters:
    """Switches a model between adapters, and keeps the recent ones in memory."""

    def __init__(self, model: Any) -> None:
        self._active: Adapter | None = None
        self._hooks: list[torch.utils.hooks.RemovableHandle] = []
        self._updates = lru_cache(maxsize=KEPT)(partial(_read, model))

    def activate(self, adapter: Adapter | None) -> None:
        if adapter == self._active:
            return
        updates = self._updates(adapter) if adapter else []
        for hook in self._hooks:
            hook.remove()
        self._hooks = [
            layer.register_forward_hook(partial(_add, down, up)) for layer, down, up in updates
        ]
        self._active = adapter


def _add(
    down: torch.Tensor, up: torch.Tensor, _: Any, inputs: tuple[torch.Tensor], output: torch.Tensor
) -> None:
    output.view(-1, output.shape[-1]).addmm_(inputs[0].flatten(0, -2) @ down, up)


def _read(model: Any, adapter: Adapter) -> list[_Update]:
    scale, updates = adapter.scale, []
    try:
        tensors = load_file(adapter.folder / TENSORS)
        for name in [name for name in tensors if name.endswith(".lora_A.weight")]:
            down, up = tensors.pop(name), tensors.pop(name.replace(".lora_A.", ".lora_B."))
            path = name.removeprefix("base_model.model.").removesuffix(".lora_A.weight")
            if not hasattr(model.base_model, "language_model"):  # Loaded without its vision part.
                path = path.replace(".language_model.", ".")
            layer = model.get_submodule(path)
            if (len(up), down.shape[1]) != _shape(layer):
                raise ValueError(f"{path} has another size")
            down, up = (m.T.contiguous().to(model.device, model.dtype) for m in (down, up * scale))
            updates.append((layer, down, up))
        if tensors or not updates:
            raise ValueError("it holds more than updates to linear layers, or none")
    except (SafetensorError, AttributeError, LookupError, ValueError) as error:
        raise InputError(
            f"The adapter in {adapter.folder} does not fit {model.name_or_path} ({error}). "
            "Name the model that it was trained on."
        ) from error
    return updates


def _shape(layer: Any) -> tuple[int, int]:
    """GPT-2's linear layers have other names for their sizes."""
    return (layer.nf, layer.nx) if hasattr(layer, "nf") else (layer.out_features, layer.in_features)
