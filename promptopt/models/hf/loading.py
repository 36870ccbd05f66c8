"""Loads a chat model with transformers, in the form that is fastest on this hardware."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers.utils.logging import set_tqdm_hook

from promptopt.errors import InputError
from promptopt.models.engines.local.adapters import Adapters
from promptopt.models.engines.local.decoder import Decoder
from promptopt.models.engines.local.packed import PackedRunner, can_pack
from promptopt.models.engines.local.runner import PlainRunner, Runner
from promptopt.models.engines.local.scheduler import Limits, LocalEngine
from promptopt.models.engines.tokens import ChatTokenizer
from promptopt.models.hf.cpu_layers import (
    cpu_has_bfloat16,
    cpu_has_int8,
    prepack_linear_layers,
    quantize_linear_layers,
)
from promptopt.models.hf.weights import LocalSettings, Weights
from promptopt.models.request import Message

log = logging.getLogger(__name__)

_CALIBRATION = (
    Message("user", "The train left at 7:45, and nobody knew why it was late. Where is it going?"),
    Message("assistant", '{"city": "unknown", "reasons": ["the text does not say"]}'),
    Message("user", "Thanks! Now do the same for: omg missed my bus again lol"),
)
"""Any ordinary chat would do: the same few channels run large on all text."""


def load_engine(weights: Weights, settings: LocalSettings) -> LocalEngine:
    device = pick_device(settings.device)
    on_cpu = device.type == "cpu"
    int8 = settings.dtype == "int8" and on_cpu and cpu_has_int8()
    if settings.dtype in ("auto", "int8"):
        dtype = torch.float32 if int8 else fast_dtype(device)
    else:
        dtype = getattr(torch, settings.dtype)
    shown = "int8" if int8 else str(dtype).removeprefix("torch.")
    log.info("Loading %s (%s, %s)", weights.source, device, shown)
    chat = ChatTokenizer(pretrained(transformers.AutoTokenizer, weights))
    model = pretrained(
        transformers.AutoModelForCausalLM, weights, dtype=dtype, use_safetensors=True
    )
    try:
        model.to(device)
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{weights.source} does not fit on the GPU. Name a smaller model, or use vllm: with "
            "the engine setting quantization or tensor_parallel_size."
        ) from error
    config = model.config.get_text_config()
    if int8:
        quantize_linear_layers(model.base_model, chat.prompt(_CALIBRATION))

    runner: Runner
    if can_pack(model.config):
        runner, rows = PackedRunner(model), settings.batch_size or (64 if on_cpu else 256)
        if on_cpu:
            prepack_linear_layers(model)
    else:
        log.info("local: runs %s models one row at a time; vllm: is faster", config.model_type)
        runner, rows = PlainRunner(model), 1

    limits = Limits(
        context=context_length(model, chat, settings.max_model_len),
        rows=rows,
        step_tokens=512 if on_cpu else 4096,
        cache_tokens=max(
            1, int(settings.cache_gb * 2**30 / _token_values(config) / dtype.itemsize)
        ),
    )
    ends = end_tokens(model, chat)
    decoder = Decoder(chat, ends, config.vocab_size, limits.context, limits.step_tokens)
    return LocalEngine(runner, Adapters(model), chat, decoder, limits)


def context_length(model: Any, chat: ChatTokenizer, most: int | None) -> int:
    stated = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    native: int = stated or chat.tokenizer.model_max_length
    return min(native, most or native)


def end_tokens(model: Any, chat: ChatTokenizer) -> list[int]:
    stated = model.generation_config.eos_token_id
    ends = [chat.tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])]
    return [end for end in dict.fromkeys(ends) if end is not None]


def gpu_share(weights: Weights, settings: LocalSettings) -> float:
    device = pick_device(settings.device)
    if device.type != "cuda":
        return 0.0
    config = pretrained(transformers.AutoConfig, weights)
    auto: Any = transformers.AutoModelForCausalLM
    with torch.device("meta"):
        outline = auto.from_config(config, trust_remote_code=False)
    size = outline.num_parameters() * (4 if settings.dtype == "float32" else 2)
    working_gb = 1.25 * settings.cache_gb + 2  # The store grows by quarters; then activations.
    return float(size + working_gb * 2**30) / torch.cuda.mem_get_info(device)[1]


def pick_device(name: str) -> torch.device:
    found = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if name not in ("auto", "cpu", found.type):
        raise InputError(f"This machine has no {name} device. Remove the engine setting `device`.")
    return torch.device("cpu") if name == "cpu" else found


def fast_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cpu":
        return torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16


@contextmanager
def no_bars() -> Iterator[None]:
    """A bar for reading or writing weights would tear the run's display. Downloads keep theirs."""
    hook = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(hook)


def pretrained(auto: Any, weights: Weights, **options: Any) -> Any:
    try:
        with no_bars():
            return auto.from_pretrained(
                weights.source, revision=weights.commit, trust_remote_code=False, **options
            )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load {weights.source}. It must have safetensors files, and need no code "
            f"of its own. ({error})"
        ) from error


def _token_values(config: Any) -> int:
    """How many numbers the cache holds for one token."""
    heads = getattr(config, "num_attention_heads", 1)
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    return int(2 * config.num_hidden_layers * key_heads * width)
