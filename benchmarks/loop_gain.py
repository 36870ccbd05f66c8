"""What `init` and `optimize` gain on a corpus's test split, with any model, over several seeds.

    python -m benchmarks.loop_gain WORK --corpus FOLDER --model local:NAME --search-calls 600

A seed decides the first version's examples and the order of the rows. Each seed has a workspace in
WORK, so a stopped run resumes. The interval of the mean draws the same test rows for every seed.
"""

import argparse
import asyncio
import math
from pathlib import Path

import numpy as np

from benchmarks.optimisers import corpus
from benchmarks.optimisers.start import record_of
from promptopt import Task, init
from promptopt.history.versions import History
from promptopt.optimize.reserves import SPARE_CALLS
from promptopt.program.edits import Remove, apply
from promptopt.scoring.evaluation import Evaluation
from promptopt.session import Session
from promptopt.stages.base import PredictContext
from promptopt.util.files import write_text

TASK = "task"


def add_task_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("work", type=Path, help="a folder for one corpus and model")
    add("--corpus", type=Path, required=True, help="a folder with train.*, dev.* and test.*")
    add("--model", required=True)
    add("--name", default=TASK, help="the task's, which its first version mentions")
    add("--question", help="as for `init`")
    add("--bare", action="store_true", help="start with no rules, terms or examples")
    add("--sizes", nargs=3, type=int, metavar=("TRAIN", "DEV", "TEST"), help="rows to draw")
    add("--positives", type=float, metavar="SHARE", help="thin positive rows to this")
    add("--dtype", help="of a local: model, such as int8")


def open_task(options: argparse.Namespace, seed: int) -> Task:
    root = options.work / f"seed-{seed}"
    if (root / "tasks").exists():
        return Task(options.name, root)
    data = corpus.load(options.corpus, options.sizes, options.positives)
    rows = {split: [*map(record_of, own)] for split, own in data.splits.items()}
    root.mkdir(parents=True, exist_ok=True)
    about = {"model": options.model, "question": options.question, "seed": seed}
    task = init(options.name, **rows, **about, workspace=root)
    snapshot = task.workspace.working_copy(options.name)
    if options.bare:
        program = snapshot.program()
        removals = (Remove(id=key) for key in program.entries if key != "task")
        snapshot = snapshot.with_program(apply(program, *removals))
    engine = {"engine": {"local": {"dtype": options.dtype}}} if options.dtype else {}
    for name, text in snapshot.with_settings({"models": {"timeout": 3000, **engine}}).files.items():
        write_text(root / name, text)
    return task


async def on_test(task: Task, number: int) -> Evaluation:
    """From the cache, which the run has filled."""
    session = Session(History(task.workspace, task.name))
    pipeline = session.pipeline(session.history.snapshot(session.history.find(f"v{number}")))
    async with session.models() as models:
        context = PredictContext(models, session.spec.model)
        return await session.evaluate(pipeline, session.rows("test", pipeline), context)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_task_options(parser)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--search-calls", type=int, help="the test passes come on top")
    options = parser.parse_args()
    test_rows = len(corpus.load(options.corpus, options.sizes, options.positives).splits["test"])
    reserve = math.ceil(2 * test_rows * (1 + SPARE_CALLS))
    pairs = []
    for seed in options.seeds:
        task = open_task(options, seed)
        cap = options.search_calls and options.search_calls + reserve
        run = task.optimize(model=options.model, seed=seed, max_calls=cap)
        pairs.append([asyncio.run(on_test(task, run[k])) for k in ("first_version", "version")])
        kept = [tried["name"] for tried in run["tried"] if tried["version"]]
        print(
            f"seed {seed}: test {run['test']['before']:.3f} to {run['test']['after']:.3f}, "
            f"{run['run_usage']['calls']:,} calls in all, kept {', '.join(kept) or 'nothing'}",
            flush=True,
        )
    scorer, random = pairs[0][0].scorer, np.random.default_rng(0)
    draws = [random.integers(len(scorer.rows), size=len(scorer.rows)) for _ in range(1000)]

    def mean(side: int, rows: np.ndarray | slice) -> float:
        return float(np.mean([scorer.score(pair[side].counts[rows]) for pair in pairs]))

    for name, of in (
        ("first", lambda rows: mean(0, rows)),
        ("last", lambda rows: mean(1, rows)),
        ("gain", lambda rows: mean(1, rows) - mean(0, rows)),
    ):
        low, high = np.percentile([*map(of, draws)], [2.5, 97.5])
        print(f"{name}: {of(slice(None)):.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
