"""vLLM's engine is a child process. After `kill -9` it would live on, and keep the GPU."""

import subprocess
import sys
from collections.abc import Iterable

# The read ends when the last holder of the pipe is gone, however it died.
_WATCH = """
import contextlib, os, signal, sys
sys.stdin.read()
for pid in sys.argv[1:]:
    with contextlib.suppress(ProcessLookupError):
        os.kill(int(pid), signal.SIGTERM)
"""


class Watchdog:
    """Ends the given processes if this one dies first."""

    def __init__(self, pids: Iterable[int]) -> None:
        command = [sys.executable, "-I", "-S", "-c", _WATCH, *map(str, pids)]
        self._watcher = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def dismiss(self) -> None:
        with self._watcher:
            self._watcher.kill()
