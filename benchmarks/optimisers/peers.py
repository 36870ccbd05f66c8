"""DSPy's runs, which take place in DSPy's own environment; and the lookup, which needs no model."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.optimisers import scoring
from benchmarks.optimisers.job import PATIENCE, Job, Outcome, Point
from benchmarks.optimisers.proxy import Proxy
from benchmarks.optimisers.start import new_task, open_session
from promptopt.data.rows import Row, Span, Value
from promptopt.data.text import phrase_places
from promptopt.errors import Stopped
from promptopt.util.files import read_text, write_text

LAYOUT_TOKENS = 32
"""Room for the indents of DSPy's JSON, on top of the most that promptopt allows any row."""


def in_dspy(job: Job, proxy: Proxy) -> Outcome:
    proxy.judge = lambda asked: scoring.judge(job.corpus, **asked)
    order, done, log = (job.work / name for name in ("order.json", "done.json", "dspy.log"))
    write_text(order, json.dumps(_order(job, proxy)))
    script = Path(__file__).with_name("in_dspy.py")
    environment = os.environ | {
        "LITELLM_LOCAL_MODEL_COST_MAP": "true",  # Or else DSPy downloads a list of models.
        "DSPY_CACHEDIR": str(job.work / "dspy-cache"),
        "PYTHONHASHSEED": "0",  # A replay must ask the same questions.
        "no_proxy": "127.0.0.1",
    }
    with log.open("w") as file:
        command = [job.dspy_python, "-P", str(script), str(order), str(done)]
        if subprocess.run(command, stdout=file, stderr=file, env=environment).returncode:
            raise Stopped(f"DSPy failed. See {log}.")
    result = json.loads(read_text(done))
    _check_fair(proxy, ["search", *(f"test-{n}" for n in range(len(result["points"])))])
    kind, test = job.corpus.kind, job.corpus.splits["test"]
    points = [
        Point(spent, [scoring.read(kind, *pair) for pair in zip(answers, test, strict=True)])
        for spent, answers in result["points"]
    ]
    return Outcome(points, result["notes"])


def _order(job: Job, proxy: Proxy) -> dict[str, Any]:
    session, kind, splits = open_session(new_task(job)), job.corpus.kind, job.corpus.splits
    prompt = session.pipeline(session.working).prompt().prompt

    def shown(row: Row) -> dict[str, Any]:
        assert row.gold is not None
        return {"text": row.text, **kind.answer(row, row.gold)}

    longest = max(kind.answer_tokens(row) for rows in splits.values() for row in rows)
    return {
        "method": job.method,
        "seed": job.seed,
        "proxy": proxy.root,
        "model": job.setting["model"],
        "threads": job.concurrency,
        "timeout": PATIENCE,
        "answer_tokens": longest + LAYOUT_TOKENS,
        "fields": {name: f.get("enum") for name, f in kind.schema["properties"].items()},
        "instruction": prompt.system,
        "examples": [shown(row) for row in prompt.examples.values()],
        "train": [shown(row) for row in splits["train"]],
        "dev": [shown(row) for row in splits["dev"]],
        "test": [row.text for row in splits["test"]],
        **job.budget,
    }


def _check_fair(proxy: Proxy, phases: list[str]) -> None:
    """DSPy carries on after these faults, and its low score would then be the set-up's."""
    for rejection in proxy.rejections:
        if "context length" not in rejection and "maximum model length" not in rejection:
            raise Stopped(f"The server rejected a request of DSPy's: {rejection[:300]}")
    for tally in map(proxy.tally, phases):
        if tally["with_schema"] < tally["calls"]:
            raise Stopped("DSPy sent requests without a schema. Use the version in --help.")


def lookup(job: Job, proxy: Proxy) -> Outcome:
    """Marks whatever train marks, the longest phrases first."""
    kind, splits = job.corpus.kind, job.corpus.splits
    known = sorted({mention for row in splits["train"] for mention in kind.mentions(row)})

    def mark(text: str) -> Value:
        found = [Span(*at, label) for phrase, label in known for at in phrase_places(text, phrase)]
        kept: list[Span] = []
        for span in sorted(found, key=lambda span: span.start - span.end):
            if all(span.end <= other.start or other.end <= span.start for other in kept):
                kept.append(span)
        return tuple(sorted(kept))

    return Outcome([Point(proxy.tally("search"), [mark(row.text) for row in splits["test"]])], {})
