"""Loads models and tokenizers with transformers, on the best device and in its fastest dtype."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers.utils.logging import set_tqdm_hook

from promptopt.errors import InputError
from promptopt.models.hf.cpu_layers import cpu_has_bfloat16
from promptopt.models.hf.weights import Weights, require_extra


def pick_device(name: str) -> torch.device:
    found = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if name not in ("auto", "cpu", found.type):
        raise InputError(f"This machine has no {name} device. Remove the engine setting `device`.")
    return torch.device("cpu") if name == "cpu" else found


def fast_dtype(device: torch.device, config: Any = None) -> torch.dtype:
    """The fastest dtype on this device in which the model that `config` describes is sound."""
    if device.type == "cpu":
        return torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    # Gemma's activations pass the largest number that float16 holds.
    return torch.float32 if "gemma" in getattr(config, "model_type", "") else torch.float16


def load_chat_tokenizer(weights: Weights) -> Any:
    """Mistral's own tokenizer class has no chat template, so its models get the usual class."""
    options = {"mistral_format": False, "fix_mistral_regex": True}
    return pretrained(transformers.AutoTokenizer, weights, **options)


def chat_model_class(config: Any) -> Any:
    """Some chat models, such as Mistral 3, are registered only as models that also take images."""
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def load_chat_model(
    weights: Weights, config: Any, device: torch.device, dtype: torch.dtype, *, in_4bit: bool
) -> Any:
    options: dict[str, Any] = {"dtype": dtype, "use_safetensors": True}
    if not in_4bit:
        return pretrained(chat_model_class(config), weights, **options).to(device)
    require_extra("4bit", "bitsandbytes", "accelerate")
    options["quantization_config"] = transformers.BitsAndBytesConfig(  # type: ignore[no-untyped-call]
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
    )
    return pretrained(chat_model_class(config), weights, device_map=device, **options)


def context_length(model: Any, tokenizer: Any, most: int | None) -> int:
    stated = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    native: int = stated or tokenizer.model_max_length
    return min(native, most or native)


def end_tokens(model: Any, tokenizer: Any) -> list[int]:
    stated = model.generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])]
    return [end for end in dict.fromkeys(ends) if end is not None]


@contextmanager
def no_bars() -> Iterator[None]:
    """Hides the progress bars for reading and writing weights, which would garble our own."""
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
