"""`vllm:` checks each adapter once. A scripted vLLM stands in, since the real one needs a GPU."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest

from promptopt.errors import InputError
from promptopt.models import Adapter
from promptopt.models.hf.weights import VllmSettings, Weights
from tests.models.test_local_families import byte_tokenizer, requests

MODULES = "exceptions", "inputs", "lora.request", "sampling_params", "v1.engine.exceptions"


@pytest.fixture
def engine():
    """Only the adapter called `known` changes its scores."""

    def generate(prompt, params, use_tqdm, lora_request):
        logprobs = [{7: SimpleNamespace(logprob=-1.0 if lora_request == "known" else -2.0)}]
        return [SimpleNamespace(outputs=[SimpleNamespace(logprobs=logprobs)])]

    vllm = MagicMock(VLLMValidationError=ZeroDivisionError, EngineDeadError=ZeroDivisionError)
    vllm.LoRARequest = lambda name, number, folder: name
    llm = vllm.LLM.return_value
    llm.generate.side_effect, llm.get_tokenizer.return_value = generate, byte_tokenizer()
    llm.llm_engine.model_config.max_model_len, llm.llm_engine.step.return_value = 1000, []
    with patch.dict(sys.modules, {"vllm": vllm} | {f"vllm.{name}": vllm for name in MODULES}):
        from promptopt.models.engines.vllm.engine import VllmEngine

        started = VllmEngine(Weights("m", None, "m"), VllmSettings())
        yield started, llm
        started.close()


def ask_with(engine, name, folder):
    (folder / "adapter_model.safetensors").touch()
    (folder / "adapter_config.json").write_text('{"r": 8, "lora_alpha": 8}')
    for ticket, request in enumerate(requests(adapter=Adapter(name, folder))):
        engine.add(ticket, request)
        engine.step()


def test_an_adapter_that_has_an_effect_is_checked_once_and_used(engine, tmp_path):
    engine, llm = engine
    ask_with(engine, "known", tmp_path)
    assert llm.generate.call_count == 2  # With the adapter, and without.
    sent = llm.llm_engine.add_request.call_args_list
    assert [call.kwargs["lora_request"] for call in sent] == ["known"] * 3


def test_an_adapter_that_vllm_ignores_is_refused(engine, tmp_path):
    engine, llm = engine
    with pytest.raises(InputError, match="vLLM ignores the adapter"):
        ask_with(engine, "unknown", tmp_path)
    assert not llm.llm_engine.add_request.called
