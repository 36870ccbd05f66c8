"""Keeps the models busy with a bounded window of chunks, which finish in any order."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace

from promptopt.kinds.base import Prediction
from promptopt.stages.base import Asking
from promptopt.task.labelling.chunks import Chunk
from promptopt.task.pipeline import Pipeline

MOST_OPEN_ROWS = 200_000
MOST_OPEN_CHARACTERS = 50_000_000
_FEWEST_OPEN_ROWS = 256
_AMPLE_CALLS = 4096

Save = Callable[[Chunk, list[Prediction]], None]


async def ask_chunks(
    pipeline: Pipeline, asking: Asking, chunks: Iterable[Chunk], save: Save
) -> None:
    """After a fault the open chunks are dropped. Their answers so far are in the cache."""
    window = _window(pipeline, asking)
    running: dict[asyncio.Task[list[Prediction]], Chunk] = {}
    finished: asyncio.Queue[asyncio.Task[list[Prediction]]] = asyncio.Queue()
    rows = characters = 0

    async def save_one() -> None:
        nonlocal rows, characters
        task = await finished.get()
        chunk = running.pop(task)
        save(chunk, task.result())
        rows, characters = rows - len(chunk.rows), characters - chunk.characters

    try:
        for chunk in chunks:
            own = replace(asking, attempt=chunk.attempt, retrying=True)
            task = asyncio.create_task(pipeline.predict(chunk.rows, own))
            task.add_done_callback(finished.put_nowait)
            running[task] = chunk
            rows, characters = rows + len(chunk.rows), characters + chunk.characters
            while rows >= window or characters >= MOST_OPEN_CHARACTERS:
                await save_one()
        while running:
            await save_one()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def rehearse(
    pipeline: Pipeline, asking: Asking, chunks: Iterable[Chunk], count: Callable[[Chunk], None]
) -> None:
    """Shows dry models each request that a real run would make, if every answer served."""
    for chunk in chunks:
        own = replace(asking, attempt=chunk.attempt)
        for stage, rows in await pipeline.rehearse(chunk.rows, own):
            for request in stage.planned(rows, own):
                await stage.model(own).ask(request)
        count(chunk)
        await asyncio.sleep(0)  # Dry models never wait, and Ctrl-C is seen only in a wait.


def _window(pipeline: Pipeline, asking: Asking) -> int:
    """In rows. A chunk is open until its slowest row ends, so this is wider than the model."""
    width = max((asking.models.get(n).width for n in pipeline.model_names(asking.model)), default=0)
    calls = width if asking.models.batch else max(2 * width, min(16 * width, _AMPLE_CALLS))
    wanted = (stage.width for stage in pipeline.root.walk())
    return min(max(calls * asking.pack, _FEWEST_OPEN_ROWS, *wanted), MOST_OPEN_ROWS)
