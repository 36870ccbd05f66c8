"""One line of progress on stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live

from promptopt.report.terminal.printing import plain

LOG_SECONDS = 30


@contextmanager
def live_line(describe: Callable[[], str]) -> Iterator[None]:
    console = Console(stderr=True)
    if console.is_interactive:
        with Live(
            console=console,
            get_renderable=lambda: plain(describe(), "cyan"),
            transient=True,
            redirect_stdout=False,
        ):
            yield
        return
    done = threading.Event()

    def tick() -> None:
        while not done.wait(LOG_SECONDS):
            sys.stderr.write(f"{plain(describe())}\n")

    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        done.set()
