"""Rows a second of `label` and its peers, against a simulated server with 50 ms of latency.

    python -m benchmarks.label_speed --dspy-python PYTHON_WITH_DSPY

All use one 32-example prompt, and the SDK loop and aiohttp send the same body. `label` is timed as
a whole command, with its cache and output. The peers are timed after their imports and a warm-up,
store nothing, and each counts at the best of several settings.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import aiohttp
import openai

from benchmarks import label_setup as setup
from promptopt.data.rows import Row

MODEL = "gpt-6-luna"
OVER_SDK, OVER_DSPY = 2, 10


class Rate(NamedTuple):
    rows_a_second: float
    cpu_a_row: float
    """The client's seconds. Other work on the machine changes this far less than the rate."""


def bodies(pipeline, count: int) -> list[dict]:
    requests = pipeline.prompt().requests([Row(setup.post(n)) for n in range(count)])
    schema = {"name": "answer", "strict": True, "schema": requests[0].schema}
    return [
        {
            "model": MODEL,
            "messages": [message._asdict() for message in request.messages],
            "response_format": {"type": "json_schema", "json_schema": schema},
        }
        for request in requests
    ]


async def rate(ask, work: list[dict], concurrency: int) -> Rate:
    async def worker(queue) -> None:
        for body in queue:
            assert json.loads(await ask(body))["label"]

    async def run(part: list[dict]) -> Rate:
        began, cpu, queue = time.perf_counter(), time.process_time(), iter(part)
        await asyncio.gather(*(worker(queue) for _ in range(concurrency)))
        seconds = time.perf_counter() - began
        return Rate(len(part) / seconds, (time.process_time() - cpu) / len(part))

    await run(work[:concurrency])
    return await run(work)


async def sdk_rate(work: list[dict], concurrency: int, transport: str) -> Rate:
    http = openai.DefaultAioHttpClient() if transport == "aiohttp" else None
    async with openai.AsyncOpenAI(http_client=http) as client:

        async def ask(body: dict) -> str:
            return (await client.chat.completions.create(**body)).choices[0].message.content

        return await rate(ask, work, concurrency)


async def bare_rate(url: str, work: list[dict], concurrency: int) -> Rate:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def ask(body: dict) -> str:
            async with session.post(f"{url}/chat/completions", json=body) as reply:
                return (await reply.json())["choices"][0]["message"]["content"]

        return await rate(ask, work, concurrency)


def dspy_rate(python: str, url: str, pipeline, count: int, threads: int) -> Rate:
    job = {
        "url": url,
        "model": MODEL,
        "threads": threads,
        "instruction": setup.INSTRUCTION,
        "examples": [(row.text, row.gold) for row in pipeline.prompt().prompt.examples.values()],
        "texts": [setup.post(n) for n in range(count)],
    }
    command = [python, Path(__file__).with_name("label_speed_dspy.py")]
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"DSPy failed: {done.stderr[-2000:]}")
    return Rate(*map(float, done.stdout.split()[-2:]))


def best(name: str, rates: dict[str, Rate]) -> float:
    tried = "; ".join(f"{setting}: {rate.rows_a_second:,.0f}" for setting, rate in rates.items())
    speed, cpu = max(rates.values())
    print(
        f"{name:16} {speed:6,.0f} rows/s, {cpu * 1000:5.2f} ms of CPU a row ({tried})", flush=True
    )
    return speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="slower peers get a share")
    parser.add_argument("--dspy-python", default=sys.executable)
    options = parser.parse_args()
    rows = options.rows
    with setup.scratch() as folder, setup.server_process(latency=0.05) as url:
        pipeline = setup.freeze(frozen := folder / "t.json")
        source = setup.write_posts(folder / "in.csv", rows)
        ours = {}
        for provider in ("openai", "fake"):
            run = setup.label(frozen, source, folder / provider / "out.csv", f"{provider}:{MODEL}")
            assert run.result["usage"]["calls"] == rows
            ours[provider] = best(
                f"label, {provider}:",
                {"defaults": Rate(rows / run.seconds, run.cpu_seconds / rows)},
            )
        work = bodies(pipeline, rows // 3)
        sdk_rates = {
            f"{transport} {n}": asyncio.run(sdk_rate(work[: rows // 20], n, transport))
            for transport in ("httpx", "aiohttp")
            for n in (32, 64, 128, 256)
        }
        sdk = best("OpenAI SDK loop", sdk_rates)
        python, few = options.dspy_python, rows // 100
        dspy_rates = {f"{n} threads": dspy_rate(python, url, pipeline, few, n) for n in (8, 16, 64)}
        dspy = best("DSPy batch", dspy_rates)
        bare_rates = {f"{n}": asyncio.run(bare_rate(url, work, n)) for n in (256, 512)}
        bare = best("bare aiohttp", bare_rates)
    for provider, own in ours.items():
        print(
            f"{provider}: {own / sdk:.2f} times the SDK loop, {own / dspy:.1f} times DSPy, "
            f"{own / bare:.0%} of bare aiohttp"
        )
    setup.verdict(min(ours.values()) >= max(OVER_SDK * sdk, OVER_DSPY * dspy))


if __name__ == "__main__":
    main()
