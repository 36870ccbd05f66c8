"""Waits for a coroutine from ordinary code, also where a loop is running, as in a notebook."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any


def result_of[T](work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _on_a_thread(work)
    return asyncio.run(work)


def _on_a_thread[T](work: Coroutine[Any, Any, T]) -> T:
    """An interrupt cancels the work and waits for it to tidy up, so nothing goes on spending."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def run() -> T:
        with runner:
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(run)
        try:
            wait([done])
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
    return done.result()
