"""The benchmark's command line."""

import argparse
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks import optimisers
from benchmarks.optimisers import corpus, report, runs
from benchmarks.optimisers.job import IN_DSPY, METHODS, OURS, UNSEEDED, Job
from promptopt.errors import InputError
from promptopt.optimize.options import RunOptions


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "python -m benchmarks.optimisers",
        description=optimisers.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = top.add_subparsers(required=True)
    running = commands.add_parser("run", help="do the runs that have no result yet")
    running.set_defaults(command=run)
    add = running.add_argument
    add("results", type=Path, help="a folder for one corpus, model and start")
    add("--methods", nargs="+", choices=METHODS, default=METHODS, help="default: all")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="knn and lookup take the first")
    add("--at-once", type=count, default=1, help="runs that share the server")
    add("--concurrency", type=count, default=16, help="calls in flight for each run")
    add("--dspy-python", help="a Python that has DSPy, optuna and scikit-learn")

    add = running.add_argument_group("model").add_argument
    add("--url", type=loopback, required=True, help="a Chat Completions server on this machine")
    add("--model", required=True, help="its true name: promptopt picks an analyst by the size")
    add("--served-as", help="its name on the server, if that differs")

    add = running.add_argument_group("task").add_argument
    add("--corpus", type=Path, required=True, help="a folder with train.*, dev.* and test.*")
    add("--instruction", required=True, help="the request that every method starts from")
    add(
        "--start",
        choices=("init", "bare"),
        default="init",
        help="init: every method also gets the rules, terms and examples that `promptopt init` "
        "writes (default); bare: none does",
    )
    add("--sizes", nargs=3, type=count, metavar=("TRAIN", "DEV", "TEST"), help="rows to draw")
    add("--positives", type=share, metavar="SHARE", help="thin positive rows to this, such as 0.1")
    add("--spare", type=Path, metavar="FILE", help="for tuning: score on its unused rows, not test")

    add = running.add_argument_group("budgets").add_argument
    add(
        "--max-calls",
        type=count,
        default=3000,
        help="promptopt's; as in `optimize`, two test passes come out of it (default: 3000)",
    )
    add("--rounds", type=count, default=RunOptions.rounds, help="promptopt's")
    add("--train-rows", type=count, default=RunOptions.train_rows, help="promptopt's")
    add("--early", type=count, help="test only promptopt's first so many prompts, and its last")
    add("--gepa-calls", type=count, help="for a quick check, in place of GEPA's `light`")
    add("--mipro-trials", type=count, help="for a quick check, in place of MIPROv2's `light`")
    add("--proposal-tokens", type=count, default=800, help="the longest reply of DSPy's proposers")

    showing = commands.add_parser("report", help="print the table, and draw RESULTS/curves.png")
    showing.set_defaults(command=show)
    showing.add_argument("results", type=Path)
    return top


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("must lie between 0 and 1")
    return float(text)


def loopback(url: str) -> str:
    if urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise argparse.ArgumentTypeError("must be on loopback, such as http://127.0.0.1:8000/v1")
    return url


def plan(options: argparse.Namespace) -> list[Job]:
    """Seed by seed, so that an unfinished matrix already compares every method."""
    data = corpus.load(options.corpus, options.sizes, options.positives, options.spare)
    if data.kind.nothing is None:
        raise InputError(f"{options.corpus}: the benchmark takes spans, or two classes.")
    methods = [m for m in METHODS if m in options.methods]
    methods = [m for m in methods if m != "lookup" or data.spec.kind == "spans"]
    if not methods:
        raise InputError("The lookup needs a corpus of spans.")
    if not options.dspy_python and set(methods) & set(IN_DSPY):
        raise InputError("DSPy's methods need --dspy-python. Give it, or choose other --methods.")
    setting = {
        "corpus": options.corpus.resolve().name,
        "sizes": [len(data.splits[name]) for name in corpus.SPLITS],
        "rows": data.fingerprint,
        "scored_on": "spare" if options.spare else "test",
        **{name: getattr(options, name) for name in ("positives", "model", "instruction", "start")},
    }
    seeds = list(dict.fromkeys(options.seeds))
    return [
        Job(
            method,
            seed,
            options.results.resolve(),
            data,
            setting,
            _budget(method, options, len(data.splits["test"])),
            options.url,
            options.served_as or options.model,
            options.dspy_python,
            options.concurrency,
        )
        for seed in seeds
        for method in methods
        if seed == seeds[0] or method not in UNSEEDED
    ]


def _budget(method: str, options: argparse.Namespace, test_rows: int) -> dict[str, Any]:
    if method in OURS:
        if (calls := options.max_calls - 2 * test_rows) < 1:
            raise InputError(f"Two test passes take {2 * test_rows} calls. Raise --max-calls.")
        chosen = {name: getattr(options, name) for name in ("rounds", "train_rows", "early")}
        return {"max_calls": calls, **chosen}
    own = {"gepa": "gepa_calls", "miprov2": "mipro_trials"}.get(method)
    return {name: getattr(options, name) for name in (own, "proposal_tokens")} if own else {}


def run(options: argparse.Namespace) -> int:
    jobs = plan(options)
    waiting, failed = runs.unfinished(jobs), 0
    print(f"{len(waiting)} of {len(jobs)} runs to do. Logs are in {options.results / 'work'}.")
    for job, result in runs.run_all(waiting, options.at_once):
        if isinstance(result, BaseException):
            failed += 1
            print(f"{job.name} failed: {result}", flush=True)
        else:
            f1, calls = result["test"]["f1"], result["search"]["calls"]
            print(f"{job.name}: F1 {f1:.3f}, {calls:,} calls, {result['seconds']} s", flush=True)
    return 1 if failed else 0


def show(options: argparse.Namespace) -> int:
    if not (results := runs.results_in(options.results)):
        raise InputError(f"{options.results} holds no finished run.")
    print(report.table(results))
    report.plot(results, options.results / "curves.png")
    return 0


if __name__ == "__main__":
    arguments = parser().parse_args()
    try:
        sys.exit(arguments.command(arguments))
    except InputError as error:
        sys.exit(str(error))
