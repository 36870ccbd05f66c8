"""What the label_*.py benchmarks share: made-up posts, a frozen prompt and the fake server."""

import csv
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from promptopt.kinds.spec import parse_kind
from promptopt.kinds.starter import starter_template
from promptopt.task.frozen import write_frozen
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot

ROOT = Path(__file__).resolve().parents[1]
INSTRUCTION = "Decide whether the post reports a side effect of a medicine."

_WORDS = (  # noqa: SIM905
    "after before started stopped taking tablets dose doctor morning night week felt dizzy tired "
    "better worse headache nausea sleep rash again never really since the my and was but it I"
).split()


class Outcome(NamedTuple):
    result: dict
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The process's peak resident memory."""


def post(number: int) -> str:
    """About 150 characters, different for every number."""
    return f"Day {number}: " + " ".join(random.Random(number).choices(_WORDS, k=25))


def write_posts(path: Path, count: int) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text"])
        writer.writerows((f"{n:07}", post(n)) for n in range(count))
    return path


def freeze(path: Path, examples: int = 32, labels=("no", "yes"), **settings) -> Pipeline:
    kind = {"kind": "classify", "labels": list(labels)}
    task = {"format": 1, "data": {"train": "-"}, "model": "fake:m", "models": settings, **kind}
    shown = [
        {"id": f"e{n}", "text": post(10**7 + n), "answer": labels[n % len(labels)]}
        for n in range(examples)
    ]
    files = {
        "tasks/t.yaml": json.dumps(task),
        "prompts/t/template.jinja": starter_template(parse_kind(kind).build()),
        "prompts/t/instruction.yaml": json.dumps([{"id": "task", "text": INSTRUCTION}]),
        "prompts/t/examples.yaml": json.dumps({"typical": shown}),
    }
    pipeline = Pipeline(Snapshot("t", files))
    write_frozen(path, pipeline, 1, "fake:m", [])
    return pipeline


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder, which also takes the record of chosen models."""
    with TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = folder
        yield Path(folder)


def point_at(url: str) -> None:
    for provider in ("FAKE", "OPENAI", "ANTHROPIC"):
        os.environ[f"{provider}_API_KEY"] = "not-a-key"
        address = url.removesuffix("/v1") if provider == "ANTHROPIC" else url
        os.environ[f"{provider}_BASE_URL"] = address


@contextmanager
def server_process(latency: float) -> Iterator[str]:
    command = [sys.executable, "-m", "tests.fake_server", "--latency", str(latency)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            point_at(url := server.stdout.readline().strip())
            yield url
        finally:
            server.kill()


def start_label(frozen: Path, source: Path, output: Path, model: str, *options: str):
    command = ["label", frozen, source, "-o", output, "--model", model, "--json", *options]
    output.parent.mkdir(exist_ok=True)
    with (output.parent / "stderr").open("w") as notices:
        return subprocess.Popen(
            [sys.executable, "-m", "promptopt", *command], stdout=subprocess.PIPE, stderr=notices
        )


def label(frozen: Path, source: Path, output: Path, model: str, *options: str) -> Outcome:
    """The whole command, from start-up to the written output. Every row must get a label."""
    began = time.perf_counter()
    with start_label(frozen, source, output, model, *options) as process:
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"label failed: {printed} {(output.parent / 'stderr').read_text()}")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Outcome(
        json.loads(printed), time.perf_counter() - began, used.ru_utime + used.ru_stime, peak / 1e6
    )


def verdict(met: bool) -> None:
    print("Target met." if met else "Target NOT met.")
    sys.exit(not met)
