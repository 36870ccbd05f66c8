"""What `local:` and `vllm:` do before they load a model."""

import asyncio
import subprocess
import sys

import pytest

from promptopt.errors import InputError
from promptopt.models.engines.local.backend import LocalBackend
from promptopt.models.engines.vllm.backend import VllmBackend
from promptopt.models.request import Message, Request

both = pytest.mark.parametrize("backend", [LocalBackend, VllmBackend])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_text("weights")
    return tmp_path


def fault_of(backend):
    async def ask():
        try:
            await backend.ask(Request((), (Message("user", "text"),)))
        finally:
            await backend.close()

    with pytest.raises(InputError) as caught:
        asyncio.run(ask())
    return str(caught.value)


@both
@pytest.mark.parametrize("key", ["trust_remote_code", "worker_cls", "otlp_traces_endpoint"])
def test_only_listed_settings_pass(backend, key):
    with pytest.raises(InputError, match=f"'{key}'. It takes: .*max_model_len"):
        backend("model", {key: True})


@both
@pytest.mark.parametrize("setting", [{"dtype": "load"}, {"max_model_len": 0}, {"revision": []}])
def test_a_bad_value_names_its_setting(backend, setting):
    with pytest.raises(InputError, match=f"'{next(iter(setting))}' of .*:model is wrong"):
        backend("model", setting)


@both
def test_identity_follows_the_weights_and_what_decides_an_answer(backend, folder):
    before = backend(str(folder), {}).identity
    speed_only = {"batch_size" if backend is LocalBackend else "max_num_seqs": 3}
    assert backend(str(folder), speed_only).identity == before
    assert backend(str(folder), {"dtype": "float32"}).identity != before
    (folder / "model.safetensors").write_text("trained weights")
    assert backend(str(folder), {}).identity != before


def test_identity_follows_the_adapter(folder):
    (adapter := folder / "adapter").mkdir()
    (adapter / "adapter_config.json").write_text("{}")
    seen = {VllmBackend(str(folder), {}).identity}
    for weights in ["some", "others"]:
        (adapter / "adapter_model.safetensors").write_text(weights)
        seen.add(VllmBackend(str(folder), {"adapter": str(adapter)}).identity)
    assert len(seen) == 3


def test_identity_imports_no_engine(folder):
    script = (
        "import sys; from promptopt.models.engines.local import backend as local\n"
        "from promptopt.models.engines.vllm import backend as vllm\n"
        "local.LocalBackend(sys.argv[1], {}).identity, vllm.VllmBackend(sys.argv[1], {}).identity\n"
        "print({'torch', 'transformers', 'vllm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True) == "set()\n"


@both
def test_a_wrong_folder_is_named(backend, tmp_path):
    with pytest.raises(InputError, match="absent' is not a folder that holds config"):
        _ = backend(str(tmp_path / "absent"), {}).identity


@pytest.mark.parametrize(
    ("backend", "module", "extra"),
    [(LocalBackend, "llguidance", "local"), (VllmBackend, "vllm", "vllm")],
)
def test_a_missing_extra_gets_its_remedy(backend, module, extra, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install "promptopt[{extra}] @ file:' in fault_of(backend(str(folder), {}))


def test_a_folder_that_is_no_model_is_named(folder):
    assert f"Cannot load {folder}" in fault_of(LocalBackend(str(folder), {}))
