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
from promptopt.models.hf.weights import LocalSettings, Weights

log = logging.getLogger(__name__)


def load_engine(weights: Weights, settings: LocalSettings) -> LocalEngine:
    device = pick_device(settings.device)
    dtype = fast_dtype(device) if settings.dtype == "auto" else getattr(torch, settings.dtype)
    log.info("Loading %s (%s, %s)", weights.source, device, str(dtype).removeprefix("torch."))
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
    on_cpu = device.type == "cpu"

    runner: Runner
    if can_pack(model.config):
        runner, rows = PackedRunner(model), settings.batch_size or (64 if on_cpu else 256)
        if on_cpu and dtype == torch.bfloat16:
            lay_out_for_cpu(model)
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
        return torch.bfloat16 if _cpu_has_bfloat16() else torch.float32
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16


def _cpu_has_bfloat16() -> bool:
    has_onednn: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return has_onednn and torch.cpu._is_avx512_bf16_supported()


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


class _LaidOutLinear(torch.nn.Module):
    """Keeps its weights as oneDNN wants them. `nn.Linear` converts them at every call."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), None)
        self._bias = linear.bias
        self.in_features, self.out_features = linear.in_features, linear.out_features

    def forward(self, rows: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")


def lay_out_for_cpu(module: torch.nn.Module) -> None:
    for name, child in list(module.named_children()) if _cpu_has_bfloat16() else ():
        if type(child) is torch.nn.Linear:
            setattr(module, name, _LaidOutLinear(child))
        else:
            lay_out_for_cpu(child)
