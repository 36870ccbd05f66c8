"""Runs a trained encoder with torch, in batches of similar length."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from promptopt.data.text import replace_surrogates
from promptopt.kinds.counts import Counts
from promptopt.models.hf.cpu_layers import prepack_linear_layers
from promptopt.models.hf.loading import fast_dtype, pick_device, pretrained
from promptopt.models.hf.weights import Weights

GPU_TOKENS, _CORE_TOKENS = 8192, 256
"""Tokens in one batch, padding included, for a GPU and for each CPU core."""

_READ_FIRST_TOKEN = ("bert", "camembert", "electra", "roberta", "xlm-roberta")
"""These share a layer layout, and their heads look at the first token alone."""

_CHARACTERS_PER_TOKEN = 20
"""A generous bound, so that the part of a text that would be cut off is not tokenised."""

type Inputs = dict[str, torch.Tensor]


class Classifier:
    """A loaded encoder and its tokenizer, which give class probabilities for texts."""

    def __init__(self, model: Any, tokenizer: Any, max_tokens: int) -> None:
        self.model, self.tokenizer = model, tokenizer
        # Some tokenizers state no limit, and RoBERTa's positions begin at two.
        positions = getattr(model.config, "max_position_embeddings", max_tokens + 2) - 2
        self.max_tokens = min(max_tokens, tokenizer.model_max_length, positions)

    @classmethod
    def load(cls, folder: Path, max_tokens: int, on: str = "auto") -> Classifier:
        device, weights = pick_device(on), Weights(str(folder), None, folder.name)
        model = pretrained(
            transformers.AutoModelForSequenceClassification,
            weights,
            dtype=fast_dtype(device),
            use_safetensors=True,
        ).to(device)
        if device.type == "cpu":
            prepack_linear_layers(model)
        if model.config.model_type in _READ_FIRST_TOKEN:
            # Past its attention, the last layer's work on the other tokens is never read.
            model.base_model.encoder.layer[-1].attention.output.register_forward_pre_hook(
                lambda _, states: tuple(state[:, :1] for state in states)
            )
        return cls(model, pretrained(transformers.AutoTokenizer, weights), max_tokens)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        most = self.max_tokens * _CHARACTERS_PER_TOKEN
        readable = [replace_surrogates(text[:most]) for text in texts]
        found = self.tokenizer(
            readable, truncation=True, max_length=self.max_tokens, split_special_tokens=True
        )
        return list(found["input_ids"])

    def batches(self, rows: Sequence[list[int]], tokens: int) -> Iterator[tuple[list[int], Inputs]]:
        """Row indexes and padded CPU tensors, for batches of rows of similar length."""
        done, pad = 0, self.tokenizer.pad_token_id or 0
        order = sorted(range(len(rows)), key=lambda at: len(rows[at]), reverse=True)
        while done < len(order):
            width = len(rows[order[done]])
            members = order[done : done + max(1, tokens // width)]
            ids = torch.tensor([rows[at] + [pad] * (width - len(rows[at])) for at in members])
            mask = torch.arange(width) < torch.tensor([[len(rows[at])] for at in members])
            yield members, {"input_ids": ids, "attention_mask": mask.long()}
            done += len(members)

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[str]) -> Counts:
        found = np.zeros((len(texts), self.model.config.num_labels))
        device = self.model.device
        tokens = _CORE_TOKENS * torch.get_num_threads() if device.type == "cpu" else GPU_TOKENS
        order, logits = list[int](), []
        for members, inputs in self.batches(self.encode(texts), min(tokens, GPU_TOKENS)):
            order += members
            logits.append(self.model(**{name: t.to(device) for name, t in inputs.items()}).logits)
        if order:  # Copied once, so that a GPU works while the next batch is padded.
            found[order] = torch.cat(logits).cpu().double().softmax(-1).numpy()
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
