"""Rows a second of `local:` and of a plain transformers pipeline, on one 16-example prompt.

    python benchmarks/local_speed.py SPANS_FILE CLASSIFY_FILE

Both get the same messages, weights, dtype, device and threads, and decode greedily. Loading and a
first call on another prompt are not timed. `local:` is timed from before it has read the examples.
The pipeline is slow, so it labels only the first rows; `local:` is timed on those and on more.
Only the times on the same rows are compared.
"""

import argparse
import asyncio
import json
import random
import time

import torch
import transformers

from promptopt.data.columns import infer_columns
from promptopt.data.read import read_rows
from promptopt.kinds.base import closed_object
from promptopt.models.engines.local.backend import LocalBackend
from promptopt.models.hf.loading import fast_dtype, pick_device
from promptopt.models.request import CHOICE_KEY, Message, Request

EXAMPLES = 16
MAX_TOKENS = 64
TARGET = 5
WARM_UP = Request((), (Message("user", "Hello"),), {"type": "object"}, max_tokens=4)


def requests_from(path: str, count: int) -> list[Request]:
    rows = list(read_rows(path, infer_columns(path)))
    random.Random(0).shuffle(rows)
    if isinstance(rows[0].gold, str):
        choices = tuple(sorted({row.gold for row in rows}))
        schema = closed_object({CHOICE_KEY: {"type": "string", "enum": list(choices)}})
        instruction = f"Label the text as one of {', '.join(choices)}. Answer in JSON."
        answers = [{CHOICE_KEY: row.gold} for row in rows[:EXAMPLES]]
    else:
        choices, types = (), sorted({span.type for row in rows for span in row.gold})
        schema = closed_object({t: {"type": "array", "items": {"type": "string"}} for t in types})
        instruction = f"Quote each mention of {', '.join(types)} in the text. Answer in JSON."
        answers = [
            {t: [row.text[s.start : s.end] for s in row.gold if s.type == t] for t in types}
            for row in rows[:EXAMPLES]
        ]
    prefix = [Message("system", instruction)]
    for row, answer in zip(rows, answers, strict=False):
        written = json.dumps(answer, ensure_ascii=False)
        prefix += [Message("user", row.text), Message("assistant", written)]
    return [
        Request(tuple(prefix), (Message("user", row.text),), schema, choices, MAX_TOKENS)
        for row in rows[EXAMPLES : EXAMPLES + count]
    ]


async def time_local(model: str, requests: list[Request]) -> tuple[float, list[str]]:
    backend = LocalBackend(model, {})
    await backend.ask(WARM_UP)
    start = time.perf_counter()
    answers = await asyncio.gather(*map(backend.ask, requests))
    rate = len(requests) / (time.perf_counter() - start)
    await backend.close()
    return rate, [answer.text for answer in answers]


def time_pipeline(pipeline, requests: list[Request], batch_size: int) -> tuple[float, list[str]]:
    chats = [[message._asdict() for message in request.messages] for request in requests]
    start = time.perf_counter()
    outputs = pipeline(
        chats,
        batch_size=batch_size,
        max_new_tokens=requests[0].max_tokens,
        do_sample=False,
        return_full_text=False,
    )
    rate = len(requests) / (time.perf_counter() - start)
    return rate, [output[0]["generated_text"] for output in outputs]


def compare(path: str, pipeline, options: argparse.Namespace) -> float:
    requests = requests_from(path, options.rows)
    few = requests[: options.pipeline_rows]
    print("classify" if requests[0].choices else "spans")
    best = 0.0
    for size in options.batch_sizes:
        rate, plain = time_pipeline(pipeline, few, size)
        best = max(best, rate)
        print(f"  pipeline, batches of {size}, {len(few)} rows: {rate:.2f} rows/s", flush=True)
    rate, ours = asyncio.run(time_local(options.model, few))
    print(f"  local:, {len(few)} rows: {rate:.2f} rows/s, {rate / best:.1f} times the best")
    longer, _ = asyncio.run(time_local(options.model, requests))
    print(f"  local:, {len(requests)} rows: {longer:.2f} rows/s")
    print(
        f"  same answer on {sum(map(str.__eq__, ours, plain, strict=False))} of {len(few)} rows",
        flush=True,
    )
    return rate / best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", nargs="+", help="labelled files, of either kind")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--pipeline-rows", type=int, default=16)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16])
    options = parser.parse_args()

    transformers.logging.set_verbosity_error()
    device = pick_device("auto")
    dtype = fast_dtype(device)
    print(f"{options.model}, {device}, {dtype}, {torch.get_num_threads()} threads")
    pipeline = transformers.pipeline("text-generation", options.model, dtype=dtype, device=device)
    pipeline.tokenizer.padding_side = "left"
    time_pipeline(pipeline, [WARM_UP], 1)
    worst = min(compare(path, pipeline, options) for path in options.corpora)
    print(f"At least {TARGET} times for each corpus: {'yes' if worst >= TARGET else 'no'}")
    return int(worst < TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
