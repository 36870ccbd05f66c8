"""`local:` loads each current model family from disk, as a tiny model with random weights."""

import asyncio
import json
from datetime import datetime

import peft
import pytest
import tokenizers
import torch
import transformers

from promptopt.errors import Stopped
from promptopt.kinds.base import closed_object
from promptopt.models import Adapter
from promptopt.models.adapter import ON_4BIT
from promptopt.models.engines.choices import weigh
from promptopt.models.engines.local.backend import LocalBackend
from promptopt.models.engines.tokens import ChatTokenizer
from promptopt.models.hf.loading import chat_model_class, fast_dtype, load_chat_model
from promptopt.models.hf.weights import find_weights
from promptopt.models.request import Message, Request
from tests.models.test_local_runners import FEATURES, SIZES
from tests.training.conftest import TEMPLATE

PREFIX = (Message("system", "Say whether the text reports a side effect."),)
TEXTS = ["It gave me a rash.", "No trouble", "I sleep badly since I started on the new pills."]
VOCABULARY = 260
LINEAR_ATTENTION = {
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 32,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
LONG_ROPE = {
    "max_position_embeddings": 4096,
    "original_max_position_embeddings": 1024,
    "rope_parameters": {"rope_type": "longrope", "short_factor": [1] * 4, "long_factor": [2] * 4},
}
VISION = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
FAMILIES = {  # The checkpoint's type: its text model, that model's features, its vision part.
    "llama": ("llama", {}, None),
    "llama4_text": ("llama4_text", {"intermediate_size_mlp": 48, "num_local_experts": 2}, None),
    "qwen3": ("qwen3", {}, None),
    "qwen3_5": ("qwen3_5_text", LINEAR_ATTENTION, {"depth": 1, "hidden_size": 32, "num_heads": 2}),
    "gemma3": ("gemma3_text", {}, VISION | {"num_hidden_layers": 1}),
    "gemma4": ("gemma4_text", {"vocab_size_per_layer_input": VOCABULARY}, {}),
    "mistral3": ("ministral3", {}, VISION | {"num_hidden_layers": 1}),
    "phi3": ("phi3", LONG_ROPE, None),
}


def byte_tokenizer(template=TEMPLATE):
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator([], VOCABULARY, 2, False, ["<pad>", "<s>", "<turn>", "<eos>"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()),
        eos_token="<turn>",
        chat_template=template,
    )


def save_family(folder, family, **sizes):
    text_type, features, vision = FAMILIES[family]
    text = SIZES | FEATURES.get(text_type, {}) | features | {"vocab_size": VOCABULARY} | sizes
    if vision is None:
        config = transformers.AutoConfig.for_model(family, **text)
    else:
        parts = {"text_config": text | {"model_type": text_type}, "vision_config": vision or None}
        config = transformers.AutoConfig.for_model(family, **parts)
    torch.manual_seed(0)
    whole = transformers.AutoModelForImageTextToText if vision else chat_model_class(config)
    model = whole.from_config(config).eval()
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return model


def answers(folder, requests, **settings):
    async def ask():
        backend = LocalBackend(str(folder), {"dtype": "float32", "device": "cpu"} | settings)
        try:
            return await asyncio.gather(*map(backend.ask, requests))
        finally:
            await backend.close()

    return asyncio.run(ask())


def requests(**fields):
    return [Request(PREFIX, (Message("user", text),), **fields) for text in TEXTS]


@torch.no_grad()
def chance_of_a(model, folder, request):
    """By one whole forward pass, for the choices `a` and `b`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    chat = [message._asdict() for message in request.messages]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    ids += tokenizer.encode('{"label": "')
    logits = model(torch.tensor([ids], device=model.device)).logits[0, -1]
    return logits[tokenizer.convert_tokens_to_ids(["a", "b"])].float().softmax(-1)[0].item()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_its_own_probabilities_and_writes_json(tmp_path, family):
    model = save_family(tmp_path, family)
    choosing = requests(choices=("a", "b"))
    writing = requests(schema=closed_object({"ADR": {"enum": ["rash", "none"]}}))[0]
    *chosen, written = answers(tmp_path, [*choosing, writing])
    for request, answer in zip(choosing, chosen, strict=True):
        expected = chance_of_a(model, tmp_path, request)
        assert answer.probabilities["a"] == pytest.approx(expected, abs=1e-3)
    assert json.loads(written.text)["ADR"] in ("rash", "none")


def test_int8_stays_near_float32_and_has_its_own_cache_key(tmp_path):
    save_family(tmp_path, "llama", initializer_range=0.1)
    choosing = requests(choices=("a", "b"))
    pairs = zip(answers(tmp_path, choosing, dtype="int8"), answers(tmp_path, choosing), strict=True)
    for rounded, exact in pairs:
        assert rounded.probabilities == pytest.approx(exact.probabilities, abs=0.03)
    assert len({LocalBackend(str(tmp_path), {"dtype": d}).identity for d in ("int8", "auto")}) == 2


@pytest.mark.parametrize("family", ["llama", "phi3"])  # Packed, and one row at a time.
@pytest.mark.parametrize("fields", [{"choices": ("a", "b")}, {"schema": {"type": "object"}}, {}])
def test_logits_that_are_not_numbers_give_no_answer(tmp_path, family, fields):
    model = save_family(tmp_path, family)
    model.model.layers[0].mlp.down_proj.weight.data *= 1e5  # Past the range of float16.
    model.save_pretrained(tmp_path)
    with pytest.raises(Stopped, match="dtype to float32"):
        answers(tmp_path, requests(max_tokens=4, **fields), dtype="float16")
    assert answers(tmp_path, requests(max_tokens=4, **fields))


def test_scores_from_any_engine_must_be_numbers():
    weighing = weigh({"a": (1,), "b": (2,)})
    next(weighing)
    with pytest.raises(Stopped, match="NaN"):
        weighing.send([[0.0, float("nan")]])


def test_gemma_is_never_given_float16():
    gpu = torch.device("mps")
    assert fast_dtype(gpu, transformers.LlamaConfig()) == torch.float16
    assert fast_dtype(gpu, transformers.Gemma3TextConfig()) == torch.float32


def test_a_template_sees_no_clock_and_no_thinking():
    template = "{{ strftime_now('%Y-%m-%d') }} {{ enable_thinking }}"
    chat = ChatTokenizer(byte_tokenizer(template))
    day, thinking = chat.tokenizer.decode(chat.prompt(PREFIX)).split()
    assert day < f"{datetime.now():%Y-%m-%d}"
    assert thinking == "False"


def test_an_adapter_from_the_whole_model_fits_its_text_part(tmp_path):
    model = save_family(tmp_path / "m", "qwen3_5")
    config = peft.LoraConfig(target_modules=["down_proj"], init_lora_weights=False)
    (adapted := peft.get_peft_model(model, config)).save_pretrained(tmp_path / "a")
    request = requests(choices=("a", "b"), adapter=Adapter("a", tmp_path / "a"))[0]
    expected = chance_of_a(adapted, tmp_path / "m", request)
    assert answers(tmp_path / "m", [request])[0].probabilities["a"] == pytest.approx(expected, 1e-2)


def check_4bit_adapter(folder, device):
    save_family(base := folder / "m", "llama", hidden_size=64, intermediate_size=64, head_dim=16)
    config, on = transformers.AutoConfig.from_pretrained(base), torch.device(device)
    model = load_chat_model(find_weights(str(base)), config, on, torch.float32, in_4bit=True)
    lora = peft.LoraConfig(target_modules=["down_proj"], init_lora_weights=False)
    (adapted := peft.get_peft_model(model, lora)).save_pretrained(folder / "a")
    unmarked = requests(choices=("a", "b"), adapter=Adapter("a", folder / "a"))
    expected = [chance_of_a(adapted, base, request) for request in unmarked]

    def chances(asked):
        return [answer.probabilities["a"] for answer in answers(base, asked, device=device)]

    assert chances(unmarked) != pytest.approx(expected, rel=0.02)
    (folder / "a" / ON_4BIT).touch()
    marked = requests(choices=("a", "b"), adapter=Adapter("a", folder / "a"))
    assert chances(marked) == pytest.approx(expected, rel=0.02)


def test_an_adapter_that_learnt_on_4bit_weights_runs_on_them(tmp_path):
    pytest.importorskip("bitsandbytes")
    check_4bit_adapter(tmp_path, "cpu")
