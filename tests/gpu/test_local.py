"""`local:` on a GPU against the CPU in float32, with random weights."""

import asyncio
import gc
import json

import pytest
import torch

from promptopt.errors import Stopped
from promptopt.kinds.base import closed_object
from promptopt.models.engines.local import attention
from promptopt.models.engines.local.backend import LocalBackend
from promptopt.models.engines.local.packed import ARCHITECTURES, PackedRunner
from promptopt.models.request import Message, Request
from tests.corpora import rows_of
from tests.models import test_local_runners as runners
from tests.models.test_local_families import (
    FAMILIES,
    PREFIX,
    answers,
    check_4bit_adapter,
    requests,
    save_family,
)

pytestmark = pytest.mark.gpu

QUOTES = {"type": "array", "items": {"type": "string", "pattern": "^[a-z]{1,6}$"}, "maxItems": 2}


def many(**fields):
    """Under three prefixes, one of them empty, so that a step holds rows that share little."""
    prefixes = PREFIX, (), (Message("system", "Label the post. " * 20),)
    rows = enumerate(rows_of("classify", "dev"))
    return [Request(prefixes[n % 3], (Message("user", r["text"]),), **fields) for n, r in rows]


@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES))
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float16, 0.02)])
@torch.inference_mode()
def test_packed_rows_get_the_cpus_logits(architecture, dtype, tolerance):
    """In 16 bits this is FlashAttention. With one expert, rounding cannot change the routing."""
    features = {"initializer_range": 0.1, "num_experts": 1, "num_experts_per_tok": 1}
    model, reference = (runners.tiny(architecture, **features) for _ in range(2))
    for weight, own in zip(model.parameters(), reference.parameters(), strict=True):
        weight.data = weight.data.to(dtype)  # Rotary frequencies stay in float32, as when loaded.
        own.copy_(weight)
    runners.check_random_trees(PackedRunner(model.cuda()), reference, tolerance)


def test_flash_attention_is_used_where_the_gpu_has_it():
    expected = torch.cuda.get_device_capability() >= (8, 0)
    assert attention._has_flash(torch.device("cuda"), torch.float16, 128) == expected
    assert not attention._has_flash(torch.device("cuda"), torch.float32, 128)


@pytest.mark.parametrize("family", FAMILIES)
def test_class_probabilities_agree_with_the_cpus(tmp_path, family):
    save_family(tmp_path, family, initializer_range=0.1)
    asked = many(choices=("no", "yes", "yes, severe"))[:24]
    on_gpu = answers(tmp_path, asked, device="cuda", dtype="auto")
    for found, exact in zip(on_gpu, answers(tmp_path, asked), strict=True):
        assert found.probabilities == pytest.approx(exact.probabilities, abs=0.03)


@pytest.mark.parametrize(("dtype", "share"), [("float32", 1), ("float16", 0.85), ("auto", 0.5)])
def test_spans_agree_with_the_cpus(tmp_path, dtype, share):
    """Random weights leave many close calls, which rounding to 16 bits can turn."""
    save_family(tmp_path, "qwen3")
    asked = many(schema=closed_object({"ADR": QUOTES, "Drug": QUOTES}))
    found = [a.text for a in answers(tmp_path, asked, device="cuda", dtype=dtype, batch_size=16)]
    exact = [answer.text for answer in answers(tmp_path, asked)]
    assert all(set(json.loads(text)) == {"ADR", "Drug"} for text in found)
    assert len(set(exact)) > 5
    print(
        same := sum(a == b for a, b in zip(found, exact, strict=True)),
        "of",
        len(exact),
        "agree in",
        dtype,
    )
    assert same >= share * len(exact)


def test_sampling_repeats_the_cpus_draws(tmp_path):
    save_family(tmp_path, "llama")
    asked = requests(temperature=1.0, max_tokens=8)
    assert answers(tmp_path, asked, device="cuda") == answers(tmp_path, asked)


def test_an_overflow_gives_no_answer(tmp_path):
    model = save_family(tmp_path, "llama")
    model.model.layers[0].mlp.down_proj.weight.data *= 1e5
    model.save_pretrained(tmp_path)
    with pytest.raises(Stopped, match="NaN"):
        answers(tmp_path, requests(choices=("a", "b")), device="cuda", dtype="float16")


def test_an_adapter_that_learnt_on_4bit_weights_runs_on_them(tmp_path):
    pytest.importorskip("bitsandbytes")
    check_4bit_adapter(tmp_path, "cuda")


@pytest.mark.parametrize(("share", "loaded"), [(0.1, 2), (0.5, 1)])
def test_models_that_do_not_fit_together_take_turns_and_free_their_memory(tmp_path, share, loaded):
    model = save_family(tmp_path, "llama", hidden_size=512, intermediate_size=16_384)
    size, cache_gb = model.num_parameters() * 2, share * torch.cuda.mem_get_info()[1] / 2**30
    answers(tmp_path, requests(choices=("a", "b")), device="cuda", dtype="auto")
    gc.collect()
    before = torch.cuda.memory_allocated()  # With cuBLAS's workspace, which stays.

    def models_in_memory():
        return int((torch.cuda.memory_allocated() - before) / size + 0.2)

    async def ask():
        backends = [LocalBackend(str(tmp_path), {"cache_gb": cache_gb}) for _ in range(2)]
        found = []
        for request in requests(choices=("a", "b")):
            found.append(await asyncio.gather(*(backend.ask(request) for backend in backends)))
        held = models_in_memory()
        for backend in backends:
            await backend.close()
        return found, held

    found, held = asyncio.run(ask())
    assert all(first.text == second.text for first, second in found)
    assert (held, models_in_memory()) == (loaded, 0)
