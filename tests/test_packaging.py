"""Installs promptopt as users do, into a new environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import git
from tests.corpora import write_corpus

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[1]


def call(*command, status=0):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env=own)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The folder of the base install's programs, and the address that it came from."""
    folder = tmp_path_factory.mktemp(request.param)
    unwanted = shutil.ignore_patterns(".*", "runs", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=unwanted)
    if request.param == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
        address = next(folder.glob("*.whl")).as_uri()
    else:
        for step in (["init"], ["add", "."], ["commit", "-m", "Release"]):
            git("-C", source, *step)
        address = f"git+file://localhost{source}"
    call(sys.executable, "-m", "venv", folder / "env")
    call(folder / "env/bin/pip", "install", "--no-compile", f"promptopt @ {address}")
    yield folder / "env/bin", address
    shutil.rmtree(folder)


def test_hosted_work_needs_no_torch(installed, workspace, server, monkeypatch):
    programs, address = installed
    promptopt, python = programs / "promptopt", programs / "python"
    assert "No module named 'torch'" in call(python, "-c", "import torch", status=1)
    assert list(programs.parent.glob("lib/*/site-packages/promptopt/py.typed"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")

    call(promptopt, "init", "t", *write_corpus("spans"), "--model", "openai:gpt-6-luna")
    run = json.loads(call(promptopt, "optimize", "t", "--only", "miner", "--json"))
    assert run["test"]["after"] > run["test"]["before"]
    call(promptopt, "report", "t", "-o", "t.html")
    call(promptopt, "freeze", "t", "-o", "t.json")
    done = json.loads(call(promptopt, "label", "t.json", "data/dev.jsonl", "-o", "o.csv", "--json"))
    assert (done["rows"], done["failed"]) == (60, 0)
    assert f'pip install "promptopt[local] @ {address}' in call(promptopt, "demo", status=2)


def test_the_demo_runs_with_the_local_extra(installed, workspace):
    programs, address = installed
    call(programs / "pip", "install", "--no-compile", f"promptopt[local] @ {address}")
    result = json.loads(call(programs / "promptopt", "demo", "--json"))
    assert result["test"]["after"] > 0
    assert len(result["labelled"]) == 8
