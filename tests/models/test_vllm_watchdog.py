import signal
import subprocess
import sys

import pytest

from promptopt.models.engines.vllm.watchdog import Watchdog


@pytest.fixture
def engine():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process
        process.kill()


def test_the_engine_ends_when_its_owner_is_killed(engine):
    owner = (
        "import os; from promptopt.models.engines.vllm.watchdog import Watchdog\n"
        f"guard = Watchdog([{engine.pid}]); os.kill(os.getpid(), 9)"
    )
    assert subprocess.call([sys.executable, "-c", owner]) == -signal.SIGKILL
    assert engine.wait(20) == -signal.SIGTERM


def test_a_dismissed_guard_ends_nothing(engine):
    Watchdog([engine.pid]).dismiss()
    engine.communicate(b"\n")
    assert engine.returncode == 0
