"""Keeps the models busy with a bounded number of pending chunks, which finish in any order."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace

from promptopt.kinds.base import Prediction
from promptopt.labelling.chain import Chain
from promptopt.labelling.chunks import Chunk
from promptopt.stages.base import Asked, PredictContext

MAX_PENDING_ROWS = 200_000
MAX_PENDING_CHARACTERS = 50_000_000
_MIN_PENDING_ROWS = 256
_AMPLE_CALLS = 4096

type Save = Callable[[Chunk, list[Prediction]], None]


async def ask_chunks(
    chain: Chain, context: PredictContext, chunks: Iterable[Chunk], save: Save
) -> None:
    """After an error the pending chunks are dropped. Their answers so far are in the cache."""
    limit = _pending_rows(chain, context)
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
            own = replace(context, attempt=chunk.attempt, retrying=True)
            task = asyncio.create_task(chain.root.predict(chunk.rows, own))
            task.add_done_callback(finished.put_nowait)
            running[task] = chunk
            rows, characters = rows + len(chunk.rows), characters + chunk.characters
            while rows >= limit or characters >= MAX_PENDING_CHARACTERS:
                await save_one()
        while running:
            await save_one()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def dry_run_chunks(
    chain: Chain, context: PredictContext, chunks: Iterable[Chunk], count: Callable[[Chunk], None]
) -> int:
    """Adds up the usage on dry-run models, and returns how many rows would reach one."""
    chain.models(context)
    llm_rows = 0
    for chunk in chunks:
        asked: list[Asked] = []
        own = replace(context, attempt=chunk.attempt, on_rows=asked.append)
        await chain.root.predict(chunk.rows, own)
        shown = {row.where for _, rows in asked for row in rows if row.text.strip()}
        llm_rows += sum(
            copies
            for row, copies in zip(chunk.rows, chunk.copies, strict=True)
            if row.where in shown
        )
        count(chunk)
        await asyncio.sleep(0)  # Dry models never wait, and Ctrl-C is seen only in a wait.
    return llm_rows


def _pending_rows(chain: Chain, context: PredictContext) -> int:
    """More than the model's concurrency, since a chunk waits for its slowest row."""
    width = max((model.concurrency for model in chain.models(context)), default=0)
    calls = width if context.models.batch else max(2 * width, min(16 * width, _AMPLE_CALLS))
    wanted = (stage.width for stage in chain.root.walk())
    return min(max(calls * context.pack, _MIN_PENDING_ROWS, *wanted), MAX_PENDING_ROWS)
