"""Builds the `local:` engine for a model, with the dtype and limits that suit the hardware."""

import logging
from typing import Any

import torch
import transformers

from promptopt.errors import InputError
from promptopt.models.engines.local.adapters import Adapters
from promptopt.models.engines.local.decoder import Decoder
from promptopt.models.engines.local.packed import PackedRunner, can_pack
from promptopt.models.engines.local.runner import PlainRunner, Runner
from promptopt.models.engines.local.scheduler import EngineLimits, LocalEngine
from promptopt.models.engines.tokens import ChatTokenizer
from promptopt.models.hf.cpu_layers import (
    cpu_has_int8,
    prepack_linear_layers,
    quantize_linear_layers,
)
from promptopt.models.hf.loading import (
    chat_model_class,
    context_length,
    end_tokens,
    fast_dtype,
    load_chat_model,
    load_chat_tokenizer,
    pick_device,
    pretrained,
)
from promptopt.models.hf.weights import LocalSettings, Weights
from promptopt.models.request import Message

log = logging.getLogger(__name__)

_GB = 2**30
_CALIBRATION = (
    Message("user", "The train left at 7:45, and nobody knew why it was late. Where is it going?"),
    Message("assistant", '{"city": "unknown", "reasons": ["the text does not say"]}'),
    Message("user", "Thanks! Now do the same for: omg missed my bus again lol"),
)
"""Read once before rounding to int8, to find the channels that run large. Any chat would do."""


def load_engine(weights: Weights, settings: LocalSettings, in_4bit: bool = False) -> LocalEngine:
    device, config = pick_device(settings.device), pretrained(transformers.AutoConfig, weights)
    int8 = settings.dtype == "int8" and device.type == "cpu" and cpu_has_int8() and not in_4bit
    dtype = torch.float32 if int8 else _dtype(settings, device, config)
    shown = "4-bit" if in_4bit else "int8" if int8 else str(dtype).removeprefix("torch.")
    log.info("Loading %s (%s, %s)", weights.source, device, shown)
    chat = ChatTokenizer(load_chat_tokenizer(weights))
    try:
        model = load_chat_model(weights, config, device, dtype, in_4bit=in_4bit)
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{weights.source} does not fit on the GPU. Name a smaller model, or use vllm: with "
            "the engine setting quantization or tensor_parallel_size."
        ) from error
    if int8:
        quantize_linear_layers(model.base_model, chat.prompt(_CALIBRATION))
    return build_engine(model, chat, settings)


def build_engine(model: Any, chat: ChatTokenizer, settings: LocalSettings) -> LocalEngine:
    config, on_cpu = model.config.get_text_config(), model.device.type == "cpu"
    runner: Runner
    if can_pack(model.config):
        runner, rows = PackedRunner(model), settings.batch_size or (64 if on_cpu else 256)
        if on_cpu:
            prepack_linear_layers(model)
    else:
        log.info("local: runs %s models one row at a time; vllm: is faster", config.model_type)
        runner, rows = PlainRunner(model), 1

    token_bytes = _cached_values(config) * model.dtype.itemsize
    limits = EngineLimits(
        context=context_length(model, chat.tokenizer, settings.max_model_len),
        rows=rows,
        step_tokens=512 if on_cpu else 8192,
        cache_tokens=max(1, int(_cache_bytes(settings, model.device) / token_bytes)),
    )
    ends = end_tokens(model, chat.tokenizer)
    decoder = Decoder(chat, ends, config.vocab_size, limits.context, limits.step_tokens)
    return LocalEngine(runner, Adapters(model), chat, decoder, limits)


def gpu_share(weights: Weights, settings: LocalSettings, in_4bit: bool = False) -> float:
    """The share of the GPU's memory that the engine will need. No weights are read."""
    device = pick_device(settings.device)
    if device.type != "cuda":
        return 0.0
    config = pretrained(transformers.AutoConfig, weights)
    with torch.device("meta"):
        outline = chat_model_class(config).from_config(config, trust_remote_code=False)
    weight_bytes = 1 if in_4bit else _dtype(settings, device, config).itemsize
    # The cache grows by a quarter at a time, and a step's activations take up to 2 GB.
    working = 1.25 * _cache_bytes(settings, device) + 2 * _GB
    return float(outline.num_parameters() * weight_bytes + working) / _gpu_bytes(device)


def _dtype(settings: LocalSettings, device: torch.device, config: Any) -> torch.dtype:
    if settings.dtype in ("auto", "int8"):
        return fast_dtype(device, config)
    named: torch.dtype = getattr(torch, settings.dtype)
    return named


def _cache_bytes(settings: LocalSettings, device: torch.device) -> float:
    if settings.cache_gb:
        return settings.cache_gb * _GB
    return _gpu_bytes(device) / 5 if device.type == "cuda" else 4 * _GB


def _gpu_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[1]


def _cached_values(config: Any) -> int:
    """How many numbers the cache holds for one token. In Gemma 4, layers differ in this."""
    total = 0
    for layer in config.per_layer_config:
        heads = getattr(layer, "num_attention_heads", 1)
        width = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        total += 2 * (getattr(layer, "num_key_value_heads", None) or heads) * width
    return total
