"""What both in-process back ends settle before they load: settings, libraries and weights."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from promptopt.errors import InputError
from promptopt.models.adapter import CONFIG, ON_4BIT, TENSORS, Adapter


class EngineSettings(BaseModel, frozen=True, allow_inf_nan=False):
    """The settings that `local:` and `vllm:` both take."""

    adapter: str | None = None
    """For the requests that name none of their own."""
    revision: str | None = None
    dtype: Literal["auto", "bfloat16", "float16", "float32", "int8"] = "auto"
    """`int8` is for `local:` on an x86 CPU. On other devices it means `auto`."""
    max_model_len: PositiveInt | None = None


class LocalSettings(EngineSettings, frozen=True):
    """The engine settings of `local:`."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    batch_size: PositiveInt | None = None
    cache_gb: PositiveFloat | None = None


class VllmSettings(EngineSettings, frozen=True):
    """The engine settings of `vllm:`. All but `adapter` go to vLLM; None leaves its default."""

    dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    quantization: str | None = Field(None, pattern=r"^[\w-]+$")
    kv_cache_dtype: str | None = Field(None, pattern=r"^\w+$")
    gpu_memory_utilization: float = Field(0.85, gt=0, le=1)
    tensor_parallel_size: PositiveInt | None = None
    pipeline_parallel_size: PositiveInt | None = None
    cpu_offload_gb: NonNegativeFloat | None = None
    max_num_seqs: PositiveInt | None = None
    max_num_batched_tokens: PositiveInt | None = None
    max_loras: PositiveInt | None = None
    block_size: PositiveInt | None = None
    enable_prefix_caching: bool | None = None
    enforce_eager: bool | None = None


def read_settings[Settings: BaseModel](
    allowed: type[Settings], engine: Mapping[str, Any], model: str
) -> Settings:
    """The settings may come from someone else's file, so only the listed ones pass."""
    if unknown := [key for key in engine if key not in allowed.model_fields]:
        raise InputError(
            f"{model} does not take the engine setting {unknown[0]!r}. "
            f"It takes: {', '.join(allowed.model_fields)}."
        )
    try:
        return allowed.model_validate(dict(engine))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"The engine setting {fault['loc'][0]!r} of {model} is wrong: {fault['msg']}."
        ) from None


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {' and '.join(missing)}, from the `{extra}` extra. "
            f"Run: {install_command(extra)}"
        )


def install_command(extra: str) -> str:
    """The name on PyPI is someone else's, so this names the place that pip installed from."""
    origin = json.loads(distribution("promptopt").read_text("direct_url.json") or "{}")
    if not origin:
        return f'pip install ".[{extra}]"  # in a clone of promptopt'
    place = origin["url"]
    if vcs := origin.get("vcs_info"):  # Older pips want a host in such a URL.
        place = f"{vcs['vcs']}+{place}@{vcs['commit_id']}".replace(":///", "://localhost/")
    return f'pip install "promptopt[{extra}] @ {place}"'


@dataclass(frozen=True)
class Weights:
    """An exact version of a model's files."""

    source: str
    """A folder, or a repository on the Hugging Face Hub."""
    commit: str | None
    """None for a folder."""
    identity: str


def find_weights(name: str, revision: str | None = None, marker: str = "config.json") -> Weights:
    """Pins a name to exact weights without reading them. A downloaded copy comes first."""
    folder = Path(name).expanduser()
    if (folder / marker).is_file():
        return Weights(str(folder.resolve()), None, f"{folder.resolve()}@{_stamp(folder)}")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        path = try_to_load_from_cache(name, marker, revision=revision)
        if not isinstance(path, str):
            path = hf_hub_download(name, marker, revision=revision)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name!r} is not a folder that holds {marker}, and the Hugging Face Hub did not "
            f"give it. Check the name and the network; for a gated model set HF_TOKEN. ({error})"
        ) from error
    commit = Path(path).parent.name
    return Weights(name, commit, f"{name}@{commit}")


def find_adapter(name: str) -> Adapter:
    """An adapter that the engine settings name: a folder, or a repository on the Hub."""
    found = find_weights(name, marker=CONFIG)
    if found.commit is None:
        return Adapter(found.identity, Path(found.source))

    from huggingface_hub import snapshot_download

    folder = snapshot_download(
        name, revision=found.commit, allow_patterns=[CONFIG, TENSORS, ON_4BIT]
    )
    return Adapter(found.identity, Path(folder))


def _stamp(folder: Path) -> str:
    """Changes when a file does. Hashing many gigabytes would hold up every run."""
    files = sorted((path.name, path.stat()) for path in folder.iterdir() if path.is_file())
    listing = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in files]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
