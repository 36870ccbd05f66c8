"""A user with no keys and no Git identity, their command line, and a scripted model."""

import json
import logging
import os
import shutil
import signal
import subprocess
from copy import deepcopy
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from tempfile import mkdtemp

import pytest

from promptopt.cli import main
from promptopt.models import record_consent
from tests.corpora import labeller, write_corpus
from tests.fake_server import FakeServer

pytest_plugins = ["tests.fast"]


@pytest.fixture(scope="session", autouse=True)
def _bare_environment():
    """HOME stays as it is, so that downloaded models are found."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.endswith(
                ("_API_KEY", "_BASE_URL", "_PRICES", "_EXTRA_BODY")
            ) or name.startswith("GIT_"):
                patch.delenv(name)
        for name in ("EMAIL", "FORCE_COLOR"):
            patch.delenv(name, raising=False)
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("COLUMNS", "120")
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell's background job ignores it, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def _homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def _own_settings(_homes, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, mkdtemp(dir=_homes))  # pytest's mktemp lists all earlier folders.
    log = logging.getLogger("promptopt")
    handlers, level = log.handlers[:], log.level
    yield
    log.handlers = handlers  # The command line sets both.
    log.setLevel(level)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    """`cli("log", "t")` runs a command in this process, in the current folder."""

    def __init__(self, capsys, once):
        self._capsys = capsys
        self._once = once

    def __call__(self, *arguments, status=0):
        """Fails unless the command exits with `status`. None allows any."""
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        outcome = Outcome(exit.value.code or 0, *self._capsys.readouterr())
        assert status in (None, outcome.status), outcome.out + outcome.err
        return outcome

    def json(self, *arguments, status=0):
        return self(*arguments, "--json", status=status).json

    def refused(self, *arguments, status=2):
        """The message of a command that must fail, and print no result."""
        outcome = self(*arguments, status=status)
        assert not outcome.out
        return outcome.err

    def init(self, kind, *options):
        """Makes the task `t`, for the model fake:m, from the spans or classify corpus."""
        here = Path.cwd()
        untouched = here.name == "workspace" and [*here.parent.rglob("*")] == [here]
        if options or not untouched:
            return self._init(kind, *options)
        return self._once(kind, lambda: self._init(kind))

    def _init(self, kind, *options):
        usual = batched([*write_corpus(kind), "--model", "fake:m"], 2, strict=True)
        kept = [part for pair in usual if pair[0] not in options for part in pair]
        return self.json("init", "t", *kept, *options)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty folder, which is the current one."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    return folder


@pytest.fixture
def server(monkeypatch):
    """The scripted labeller behind the model fake:m. Set `server.reply` for another script."""
    with FakeServer(labeller) as fake:
        monkeypatch.setenv("FAKE_BASE_URL", fake.url)
        yield fake


@pytest.fixture(scope="session")
def made():
    """What tests have made once for all, by name."""
    return {}


@pytest.fixture
def once(made, tmp_path_factory):
    """Does some work in the current folder. Later tests get a copy of it, and what it returned."""

    def do(name, work):
        if name not in made:
            result = work()
            made[name] = shutil.copytree(".", tmp_path_factory.mktemp("made") / "w"), result
        else:
            shutil.copytree(made[name][0], ".", dirs_exist_ok=True)
            record_consent("fake:m")
        return deepcopy(made[name][1])

    return do


@pytest.fixture
def cli(workspace, server, capsys, once):
    return Cli(capsys, once)


def git(*arguments, check=True):
    """Git as the user runs it, with an identity for this one command."""
    identity = ["-c", "user.name=user", "-c", "user.email=user@example.org"]
    command = ["git", *identity, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    assert not (check and done.returncode), done.stderr
    return done.stdout.rstrip()


def add_rule(text, id="mine", folder="prompts/t"):
    """Edits the working copy as a person would."""
    with Path(folder, "rules.yaml").open("a", encoding="utf-8") as file:
        file.write(f"by-hand-{id}:\n  - id: {id}\n    text: {json.dumps(text)}\n")
