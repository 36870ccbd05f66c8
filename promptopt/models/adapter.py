"""A LoRA adapter in peft's layout, as a request names it."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from promptopt.errors import InputError

CONFIG, TENSORS = "adapter_config.json", "adapter_model.safetensors"
ON_4BIT = "trained_on_4bit.txt"
"""Lies beside an adapter that learnt on 4-bit weights, and so belongs on them."""

# Each makes an adapter more than two matrices a layer and one scale.
_UNSUPPORTED = ("use_dora", "lora_bias", "modules_to_save", "rank_pattern", "alpha_pattern")


@dataclass(frozen=True)
class Adapter:
    """The folder that holds an adapter's weights and configuration."""

    identity: str
    """Changes when the weights do. Cache keys hold this and not the folder."""
    folder: Path = field(compare=False)

    @property
    def rank(self) -> int:
        return self._shape[0]

    @property
    def scale(self) -> float:
        return self._shape[1]

    @cached_property
    def on_4bit(self) -> bool:
        return (self.folder / ON_4BIT).is_file()

    @cached_property
    def _shape(self) -> tuple[int, float]:
        if not (self.folder / TENSORS).is_file():
            raise InputError(f"{self.folder} has no {TENSORS}. Save the adapter with peft.")
        path = self.folder / CONFIG
        try:
            config = json.loads(path.read_bytes())
            rank = int(config["r"])
            scale = config["lora_alpha"] / (math.sqrt(rank) if config.get("use_rslora") else rank)
        except (OSError, ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise InputError(f"{path} must give a LoRA's `r` and `lora_alpha`.") from error
        if used := [name for name in _UNSUPPORTED if config.get(name)]:
            raise InputError(f"{path} sets {used[0]}. Only plain LoRA adapters can be run.")
        return rank, scale
