"""A new promptopt task, whose prompt is where every method starts."""

import json
import os
import shutil
from typing import Any

from benchmarks.optimisers.job import PATIENCE, Job
from promptopt.api.task import Task, init
from promptopt.data.rows import Row
from promptopt.history.versions import History
from promptopt.program.edits import Edit, Remove, Replace, apply
from promptopt.program.items import Item, Program
from promptopt.session import Session
from promptopt.util.files import write_text

TASK = "task"


def model_name(job: Job) -> str:
    return f"bench:{job.setting['model']}"


def aim(url: str) -> None:
    """Sends that model's calls here. It holds for the process, so each run has its own."""
    os.environ["BENCH_BASE_URL"] = url


def new_task(job: Job) -> Task:
    """Built anew each time, so a replay starts from an empty cache too. It never holds test."""
    root, spec = job.work / "workspace", job.corpus.spec
    shutil.rmtree(root, ignore_errors=True)
    files = {split: root / "data" / f"{split}.jsonl" for split in ("train", "dev")}
    for split, path in files.items():
        write_text(path, "".join(json.dumps(record_of(r)) + "\n" for r in job.corpus.splits[split]))
    task = init(
        TASK,
        **files,
        workspace=root,
        no_test=True,
        labels=spec.labels,
        positive=getattr(spec, "positive", None),
        model=model_name(job),
        seed=job.seed,
    )
    snapshot = task.workspace.working_copy(TASK)
    snapshot = snapshot.with_program(_starting(snapshot.program(), job))
    pace = {"concurrency": job.concurrency, "timeout": PATIENCE}
    for name, text in snapshot.with_settings({"models": pace}).files.items():
        write_text(root / name, text)
    return task


def open_session(task: Task) -> Session:
    return Session(History(task.workspace, task.name))


def _starting(program: Program, job: Job) -> Program:
    first = program.section("instruction")[0].item.id
    edits: list[Edit] = [Replace(item=Item(id=first, text=job.setting["instruction"]))]
    if job.setting["start"] == "bare":
        edits += [Remove(id=key) for key in program.entries if key != first]
    return apply(program, *edits)


def record_of(row: Row) -> dict[str, Any]:
    if isinstance(row.gold, str):
        return {"text": row.text, "label": row.gold}
    tokens = [row.text[start:end] for start, end in row.given_tokens or ()]
    spans = [span._asdict() for span in row.gold or ()]
    return {"text": row.text, "spans": spans} | ({"tokens": tokens} if tokens else {})
