"""Runs a trained encoder with torch, in batches of like length."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from promptopt.kinds.counts import Counts
from promptopt.models.local_load import fast_dtype, lay_out_for_cpu, pick_device, pretrained
from promptopt.models.local_setup import Weights

_CPU_TOKENS, _GPU_TOKENS = 1024, 8192
"""In one batch, padding included."""

_CHARACTERS_A_TOKEN = 20
"""No more is tokenised than could be read, however long a text is."""

Inputs = dict[str, torch.Tensor]


class Classifier:
    def __init__(self, model: Any, tokenizer: Any, max_tokens: int) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.max_tokens = min(max_tokens, tokenizer.model_max_length)

    @classmethod
    def load(cls, folder: Path, max_tokens: int) -> "Classifier":
        device, weights = pick_device("auto"), Weights(str(folder), None, folder.name)
        model = pretrained(
            transformers.AutoModelForSequenceClassification,
            weights,
            dtype=fast_dtype(device),
            use_safetensors=True,
        ).to(device)
        if device.type == "cpu" and model.dtype == torch.bfloat16:
            lay_out_for_cpu(model)
        return cls(model, pretrained(transformers.AutoTokenizer, weights), max_tokens)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        most = self.max_tokens * _CHARACTERS_A_TOKEN
        readable = [text[:most].encode(errors="replace").decode() for text in texts]
        found = self.tokenizer(
            readable, truncation=True, max_length=self.max_tokens, split_special_tokens=True
        )
        return list(found["input_ids"])

    def batches(self, rows: Sequence[list[int]]) -> Iterator[tuple[list[int], Inputs]]:
        """Which rows, and their tensors. Memory is bounded, and a long row pads few others."""
        device, pad = self.model.device, self.tokenizer.pad_token_id or 0
        order = sorted(range(len(rows)), key=lambda at: len(rows[at]), reverse=True)
        done, tokens = 0, _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS
        while done < len(order):
            width = len(rows[order[done]])
            members = order[done : done + max(1, tokens // width)]
            ids = torch.tensor([rows[at] + [pad] * (width - len(rows[at])) for at in members])
            mask = torch.arange(width) < torch.tensor([[len(rows[at])] for at in members])
            yield members, {"input_ids": ids.to(device), "attention_mask": mask.long().to(device)}
            done += len(members)

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[str]) -> Counts:
        found = np.zeros((len(texts), self.model.config.num_labels))
        for members, inputs in self.batches(self.encode(texts)):
            found[members] = self.model(**inputs).logits.cpu().double().softmax(-1).numpy()
        return found

    def close(self) -> None:
        del self.model
        if torch.cuda.is_available():
            torch.cuda.empty_cache()


def gpu_share(folder: Path) -> float:
    if (device := pick_device("auto")).type != "cuda":
        return 0.0
    size = sum(path.stat().st_size for path in folder.glob("*.safetensors")) + 2 * 2**30
    return float(size / torch.cuda.mem_get_info(device)[1])
