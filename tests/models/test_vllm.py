"""All four back ends against a real vLLM. Opt in with `-m vllm`; see docs/architecture.md.

PROMPTOPT_VLLM_PYTHON  a command that runs a Python in which `import vllm` works
PROMPTOPT_VLLM_SERVE   a command that takes MODEL PORT, and serves MODEL as "m" on 127.0.0.1
"""

import asyncio
import json
import os
import pickle
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from promptopt.kinds.base import closed_object
from promptopt.models import Adapter, Models, record_consent
from promptopt.models.engines.local.backend import LocalBackend
from tests.models.test_local import MODEL, PREFIX, SPANS, TEXTS, request

pytestmark = pytest.mark.vllm

SERVE = (
    'sh -c \'exec vllm serve "$0" --port "$1" --host 127.0.0.1 --served-model-name m '
    "--enable-prompt-tokens-details'"
)
ENGINE = {"max_model_len": 1024, "enforce_eager": True, "block_size": 32, "dtype": "bfloat16"}
IN_PROCESS = """
import asyncio, pickle, sys
from pathlib import Path
from promptopt.models.engines.vllm.backend import VllmBackend

async def ask(model, engine, rounds):
    backend = VllmBackend(model, engine)
    answers = [await asyncio.gather(*map(backend.ask, requests)) for requests in rounds]
    await backend.close()
    return answers

file = Path(sys.argv[1])
file.write_bytes(pickle.dumps(asyncio.run(ask(*pickle.loads(file.read_bytes())))))
"""


def labelling(text, choices):
    schema = closed_object({"label": {"type": "string", "enum": list(choices)}})
    return request(text, PREFIX[:1], schema=schema, choices=choices)


QUOTES = request(TEXTS[0], schema=SPANS)
YES_NO = labelling(TEXTS[0], ("yes", "no"))
OVERLAPPING = labelling("My back hurts.", ("pain", "pain relief", "pain in the back", "rash"))
TOO_LONG = request("word " * 9000, schema=SPANS)
# More first tokens than vLLM scores in one request.
MANY = labelling("x", tuple(f"{a}{b}" for a in "abcdefghilmnoprstu" for b in "abcdeghilmnoprstuw"))


def write_adapter(folder, rank):
    """A random LoRA in peft's layout."""
    folder.mkdir()
    torch.manual_seed(0)
    width, layers = 576, 30
    shapes = {"A": (rank, width), "B": (width, rank)}
    weights = {
        f"base_model.model.model.layers.{layer}.self_attn.q_proj.lora_{side}.weight": (
            0.2 / rank**0.25 * torch.randn(shape)
        )
        for layer in range(layers)
        for side, shape in shapes.items()
    }
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["q_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return Adapter(folder.name, folder)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    """One request through each of two adapters, and through none."""
    folder = tmp_path_factory.mktemp("adapters")
    adapters = [write_adapter(folder / f"rank-{rank}", rank) for rank in (8, 48)]
    return [replace(OVERLAPPING, adapter=adapter) for adapter in (*adapters, None)]


@pytest.fixture(scope="module")
def reference(adapted):
    async def ask():
        backend = LocalBackend(MODEL, {"dtype": "float32", "device": "cpu"})
        answers = await asyncio.gather(*map(backend.ask, [YES_NO, OVERLAPPING, MANY, *adapted]))
        await backend.close()
        return [answer.probabilities for answer in answers]

    return asyncio.run(ask())


@pytest.fixture(scope="module")
def in_process(tmp_path_factory, adapted):
    """The adapters come last, so vLLM has to start again to take them."""
    folder = tmp_path_factory.mktemp("vllm")
    sampled = request("Say something.", (), temperature=1.0, max_tokens=12)
    rounds = [
        [QUOTES, TOO_LONG, replace(QUOTES, max_tokens=4)],
        [YES_NO, OVERLAPPING, MANY],
        [request(TEXTS[4], schema=SPANS)],
        *([asked] for asked in (sampled, sampled, replace(sampled, attempt=1))),
        adapted,
    ]
    (file := folder / "exchange").write_bytes(pickle.dumps((MODEL, ENGINE, rounds)))
    python = shlex.split(os.environ.get("PROMPTOPT_VLLM_PYTHON", "")) or [sys.executable]
    stdout = subprocess.check_output(
        [*python, "-c", IN_PROCESS, file], cwd=Path(__file__).parents[2], timeout=900
    )
    *plain, last = pickle.loads(file.read_bytes())
    return {"plain": plain, "adapted": last, "stdout": stdout}


def test_in_process_writes_json_and_an_over_long_row_fails_alone(in_process):
    quotes, too_long, short = in_process["plain"][0]
    assert (quotes.finish, too_long.finish, short.finish) == ("stop", "too_long", "cut_off")
    assert "blurred vision" in json.loads(quotes.text)["ADR"]
    assert quotes.text == json.dumps(json.loads(quotes.text))


def test_in_process_probabilities_agree_with_local(in_process, reference):
    for answer, expected in zip(in_process["plain"][1], reference[:3], strict=True):
        assert answer.probabilities == pytest.approx(expected, abs=0.08)
        assert sum(answer.probabilities.values()) == pytest.approx(1)


def test_in_process_reuses_the_prefix(in_process):
    (answer,) = in_process["plain"][2]
    assert 32 <= answer.tokens.cached < answer.tokens.input


def test_in_process_sampling_repeats_for_an_attempt(in_process):
    once, again, retry = (answers[0].text for answers in in_process["plain"][3:])
    assert once == again != retry


def test_in_process_adapters_share_an_engine_and_agree_with_local(in_process, reference):
    for answer, own in zip(in_process["adapted"], reference[3:], strict=True):
        for other in reference[3:]:
            assert (answer.probabilities == pytest.approx(other, abs=0.08)) == (other is own)


def test_in_process_leaves_stdout_to_the_command(in_process):
    assert in_process["stdout"] == b""


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*shlex.split(os.environ.get("PROMPTOPT_VLLM_SERVE") or SERVE), MODEL, str(port)]
    environment = os.environ | {"VLLM_NO_USAGE_STATS": "1"}
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            wait_for(server, port)
            yield f"http://127.0.0.1:{port}"
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGTERM)


def wait_for(server, port):
    for _ in range(600):
        assert server.poll() is None, "vLLM exited before it served"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(1)
    pytest.fail("vLLM did not start")


@pytest.fixture(params=["mine", "openai", "anthropic"])
def served(request, address, cache, monkeypatch):
    provider = request.param
    path = "" if provider == "anthropic" else "/v1"
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", address + path)
    record_consent(f"{provider}:m")

    async def ask(requests):
        async with Models(cache) as models:
            return await models.get(f"{provider}:m").ask_all(requests)

    return provider, lambda *requests: asyncio.run(ask(requests))


def test_served_writes_json_and_an_over_long_row_fails_alone(served):
    _, ask = served
    quotes, too_long = ask(QUOTES, TOO_LONG)
    assert (quotes.finish, too_long.finish) == ("stop", "too_long")
    assert "blurred vision" in json.loads(quotes.text)["ADR"]
    (second,) = ask(request(TEXTS[4], schema=SPANS))
    assert 32 <= second.tokens.cached < second.tokens.input
    assert second.tokens.output > 0


def test_served_chooses_a_label(served):
    provider, ask = served
    (answer,) = ask(YES_NO)
    assert (label := json.loads(answer.text)["label"]) in YES_NO.choices
    if provider == "anthropic":
        assert answer.probabilities is None
    else:
        # The server lets the model space its JSON freely, so the values are not those of local:.
        assert 0.5 < answer.probabilities[label] < 1
        assert sum(answer.probabilities.values()) == pytest.approx(1)
