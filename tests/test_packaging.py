"""Installs promptopt as users do, into a new environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from tests.conftest import git
from tests.docs.pages import ROOT, blocks, commands
from tests.docs.reader import labeller_or_any_answer, write_example_files

pytestmark = pytest.mark.packaging

PYTHONS = ("3.14", "3.15")


def call(*command, status=0):
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    own.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command compiles its imports again.
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env=own)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


def interpreter(version):
    """A version manager's stand-in can be on PATH and not run, so it is tried."""
    program = shutil.which(f"python{version}")
    if not program or subprocess.run([program, "-c", ""], capture_output=True).returncode:
        advice = f"Install it, for example with `uv python install {version}`."
        pytest.fail(f"This needs python{version} on PATH. {advice}", pytrace=False)
    return program


@pytest.fixture(scope="module", params=[*product(("wheel", "git"), PYTHONS)], ids="-".join)
def installed(request, tmp_path_factory):
    """The folder of the base install's programs, and the address that it came from."""
    origin, version = request.param
    folder = tmp_path_factory.mktemp(origin)
    call(interpreter(version), "-m", "venv", folder / "env")
    unwanted = shutil.ignore_patterns(".*", "runs", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=unwanted)
    if origin == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
        address = next(folder.glob("*.whl")).as_uri()
    else:
        for step in (["init"], ["add", "."], ["commit", "-m", "Release"]):
            git("-C", source, *step)
        address = f"git+file://localhost{source}"
    call(folder / "env/bin/pip", "install", "--no-compile", f"promptopt @ {address}")
    yield folder / "env/bin", address
    shutil.rmtree(folder)


def test_the_readmes_steps_need_no_torch(installed, workspace, server, monkeypatch):
    programs, address = installed
    promptopt, python = programs / "promptopt", programs / "python"
    assert "No module named 'torch'" in call(python, "-c", "import torch", status=1)
    assert list(programs.parent.glob("lib/*/site-packages/promptopt/py.typed"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    server.reply = labeller_or_any_answer
    write_example_files()

    printed = {
        arguments[0]: json.loads(call(promptopt, *arguments, "--json"))
        for _, text in blocks(ROOT / "README.md")
        for arguments in commands(text)
    }
    assert printed["optimize"]["test"]["after"] > printed["optimize"]["test"]["before"]
    assert 'id="contents"' in Path("ade.html").read_text(encoding="utf-8")
    assert (printed["label"]["rows"], printed["label"]["failed"]) == (8, 0)
    assert f'pip install "promptopt[local] @ {address}' in call(promptopt, "demo", status=2)


@pytest.mark.real_model
def test_the_demo_runs_with_the_local_extra(installed, workspace):
    programs, address = installed
    call(programs / "pip", "install", "--no-compile", f"promptopt[local] @ {address}")
    result = json.loads(call(programs / "promptopt", "demo", "--json"))
    assert result["gain_shown"]
    assert len(result["labelled"]) == 8
