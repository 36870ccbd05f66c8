"""Does the runs that have no result yet, each in a process of its own."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.optimisers import ours, peers, scoring
from benchmarks.optimisers.job import IN_DSPY, OURS, Job, Outcome
from benchmarks.optimisers.proxy import Proxy
from benchmarks.optimisers.start import aim
from promptopt.errors import InputError
from promptopt.util.files import check_format, read_text, write_text

FORMAT = 1

Result = dict[str, Any]

RUNNERS = {
    **dict.fromkeys(OURS, ours.run),
    **dict.fromkeys(IN_DSPY, peers.in_dspy),
    "lookup": peers.lookup,
}


def results_in(folder: Path) -> list[Result]:
    results = []
    for path in sorted(folder.glob("*.json")):
        results.append(result := json.loads(read_text(path)))
        check_format(result.get("format"), FORMAT, path)
        if result["setting"] != results[0]["setting"]:
            raise InputError(f"{path} has another setting than the files beside it. Move it away.")
    return results


def unfinished(jobs: Sequence[Job]) -> list[Job]:
    done = {(r["method"], r["seed"]): r for r in results_in(jobs[0].results)}
    for result in done.values():
        if differs := [k for k, v in jobs[0].setting.items() if result["setting"][k] != v]:
            raise InputError(
                f"{jobs[0].results} holds runs that differ in: {', '.join(differs)}. "
                "Name another folder."
            )
    for job in jobs:
        if (earlier := done.get((job.method, job.seed))) and earlier["budget"] != job.budget:
            raise InputError(f"{job.file} had the budget {earlier['budget']}. Delete it to go on.")
    return [job for job in jobs if (job.method, job.seed) not in done]


def run_all(jobs: Sequence[Job], at_once: int) -> Iterator[tuple[Job, Result | BaseException]]:
    """As each ends. One that fails leaves no result, and the others go on."""
    pool = ThreadPoolExecutor(at_once)
    try:
        started = {pool.submit(_run_in_process, job): job for job in jobs}
        for future in as_completed(started):
            yield started[future], future.exception() or future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_in_process(job: Job) -> Result:
    """A shared pool of processes would break with any one, and start a queued run after Ctrl-C."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_run_with_log, job).result()


def _run_with_log(job: Job) -> Result:
    job.work.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(
        filename=job.work / "log.txt", level="INFO", format="%(asctime)s %(message)s"
    )
    try:
        return run_job(job)
    except Exception as error:
        logging.exception("The run failed.")
        raise RuntimeError(f"{error} ({job.work / 'log.txt'})") from None  # Sure to be picklable.


def run_job(job: Job) -> Result:
    job.work.mkdir(parents=True, exist_ok=True)
    write_text(job.work.parent / ".gitignore", "*\n")
    began = time.monotonic()
    with FileLock(job.work / ".lock", blocking=False):
        with Proxy(job.url, job.served_as, job.work.parent / "answers.sqlite", job.name) as proxy:
            aim(proxy.url("search"))
            outcome = RUNNERS[job.method](job, proxy)
        result = _result(job, outcome, proxy) | {"seconds": round(time.monotonic() - began)}
        write_text(job.file, json.dumps(result, indent=1) + "\n")
    return result


def _result(job: Job, outcome: Outcome, proxy: Proxy) -> Result:
    passes = [proxy.tally(f"test-{number}") for number in range(len(outcome.points))]
    scores = [scoring.on_test(job.corpus, point.predictions) for point in outcome.points]
    rows = len({row.text for row in job.corpus.splits["test"]})
    return {
        "format": FORMAT,
        "method": job.method,
        "seed": job.seed,
        "setting": job.setting,
        "budget": job.budget,
        "test": scores[-1],
        "search": proxy.tally("search"),
        "curve": [
            {"calls": spent["calls"], "tokens": spent["input"] + spent["output"], "f1": score["f1"]}
            for (spent, _), score in zip(outcome.points, scores, strict=True)
        ],
        "labelling_a_row": {name: passes[-1][name] / rows for name in ("calls", "input", "output")},
        "test_calls": sum(tally["calls"] for tally in passes),
        "rejected_by_server": len(proxy.rejections),
        "notes": outcome.notes,
        # `seconds` leaves out the time of these, and includes waiting for other runs.
        "replayed_calls": proxy.replayed,
    }
