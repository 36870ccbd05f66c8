"""Both runners against a model's own forward pass, on tiny models with random weights."""

import random
from functools import partial
from itertools import pairwise

import pytest
import torch
import transformers

from promptopt.models.engines.local import attention
from promptopt.models.engines.local.packed import ARCHITECTURES, PackedRunner, can_pack
from promptopt.models.engines.local.runner import Context, Feed, PlainRunner

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
MIXED = {"sliding_window": 9, "layer_types": ["sliding_attention", "full_attention"]}
FEATURES = {
    "gemma2": MIXED,
    "gemma3_text": MIXED,
    "gemma4_text": MIXED
    | {
        "num_hidden_layers": 4,
        "layer_types": MIXED["layer_types"] * 2,
        "num_kv_shared_layers": 2,
        "global_head_dim": 16,
        "num_global_key_value_heads": 1,
        "attention_k_eq_v": True,
        "vocab_size_per_layer_input": 50,
        "hidden_size_per_layer_input": 8,
    },
    "ministral": MIXED,
    "ministral3": {  # Its queries are scaled by their position, from the 16th on.
        "max_position_embeddings": 2048,
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 1e4,
            "factor": 128.0,
            "original_max_position_embeddings": 16,
            "llama_4_scaling_beta": 0.1,
        },
    },
    "phi3": {"sliding_window": 9},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mistral": {"sliding_window": 9},
    "qwen2": MIXED | {"use_sliding_window": True},
    "qwen3": MIXED | {"use_sliding_window": True},
    "smollm3": MIXED | {"use_sliding_window": True, "no_rope_layers": [1, 0]},
}


@pytest.fixture(autouse=True)
def inference():
    with torch.inference_mode():
        yield


def tiny(architecture, **features):
    torch.manual_seed(0)
    options = SIZES | FEATURES.get(architecture, {}) | features
    config = transformers.AutoConfig.for_model(architecture, **options)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def check_random_trees(runner, reference, tolerance=1e-3):
    """Contexts fork, are cut short and are dropped, so that slots are shared and reused."""
    rng = random.Random(0)

    def some(*lengths):
        return tuple(rng.choices(range(3, 50), k=rng.choice(lengths)))

    contexts, compared = [Context()], []
    for _ in range(8):
        parents = rng.choices(contexts, k=rng.randint(1, 4))
        feeds = [
            Feed(parent, some(1, 1, 3, 12, 140), some(0, 2), partial(tuple, some(0, 3)))
            for parent in parents
        ]
        reads = list(runner.run(feeds))
        for feed, read in zip(feeds, reads, strict=True):
            assert read.context.tokens == feed.context.tokens + feed.tokens
            assert read.scores.of_options == read.scores.logits[list(feed.options)].tolist()
            for count, one in enumerate([read, *read.ahead]):
                assert one.context.tokens == read.context.tokens + feed.guess()[:count]
                expected = reference(torch.tensor([one.context.tokens])).logits[0, -1]
                logits = one.scores.logits.float().cpu()
                torch.testing.assert_close(logits, expected, atol=tolerance, rtol=0)
                assert logits[one.scores.likeliest[0]] == logits.max()
                compared.append(count)
        last = reads[-1].context
        shortened = runner.cut(last, rng.randint(1, len(last.tokens)))
        contexts = [shortened, rng.choice(contexts), *(read.context for read in reads)]
    return compared


@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES))
def test_packed_rows_get_the_models_own_logits(architecture):
    model = tiny(architecture)
    assert can_pack(model.config)
    assert any(check_random_trees(PackedRunner(model), tiny(architecture))), "no guess was read"


def simulated_flash(query, key, value, starts, key_starts, *rest, scale, **window):
    """What FlashAttention gives for runs of tokens. `tests/gpu` runs the real kernel."""
    causal, reach, mixed, sums = rest[3], window.get("window_size_left", torch.inf), [], []
    key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1) for t in (key, value))
    for (a, b), (c, d) in zip(pairwise(starts), pairwise(key_starts), strict=True):
        scores = torch.einsum("qhw,khw->hqk", query[a:b], key[c:d]) * scale
        behind = torch.arange(a - b, 0)[:, None] - torch.arange(c - d, 0)
        if causal:
            scores = scores.masked_fill((behind < 0) | (behind > reach), -torch.inf)
        mixed.append(torch.einsum("hqk,khw->qhw", scores.softmax(-1), value[c:d]))
        sums.append(scores.logsumexp(-1).nan_to_num(neginf=torch.inf))
    return torch.cat(mixed), torch.cat(sums, 1)


@pytest.mark.parametrize("architecture", ["llama", "gemma4_text"])
def test_the_plan_for_flash_attention_gives_the_models_own_logits(architecture, monkeypatch):
    monkeypatch.setattr(attention, "_has_flash", lambda *_: True)
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", simulated_flash, raising=False)
    check_random_trees(PackedRunner(tiny(architecture)), tiny(architecture))


def test_a_flash_kernel_that_behaves_otherwise_is_not_used(monkeypatch):
    def agrees():
        return attention._flash_agrees(torch.device("cpu"), torch.float32, 64)

    def other_sums(*arguments, **options):
        mixed, sums = simulated_flash(*arguments, **options)
        return mixed, sums.T.reshape(sums.shape)

    assert not agrees()  # A CPU has no such kernel.
    for kernel in (simulated_flash, other_sums):
        monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", kernel)
        assert agrees() == (kernel is simulated_flash)


@pytest.mark.parametrize("architecture", ["gemma2", "gpt2", "lfm2"])
def test_other_architectures_are_right_on_the_plain_path(architecture):
    model = tiny(architecture)
    assert not can_pack(model.config)
    check_random_trees(PlainRunner(model), model)


def test_positions_that_depend_on_the_batch_are_not_packed():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    assert not can_pack(tiny("llama", rope_parameters=rope).config)


def test_slots_of_finished_rows_are_reused():
    runner = PackedRunner(tiny("llama"))
    runner.run([Feed(Context(), (5,) * 200)])
    size = runner._store.size
    for _ in range(10):
        runner.run([Feed(Context(), (5,) * 200)])
    assert runner._store.size == size
