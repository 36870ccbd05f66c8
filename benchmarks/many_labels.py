"""CPU time and peak memory of `score` and `audit` as the rows and the labels grow.

    python -m benchmarks.many_labels

The rows are generated, and each figure is of a whole process, start-up included. A fifth of the
predictions are wrong at random, and so are a twentieth of the labels that `audit` reads.
"""

import argparse
import os
import subprocess
import sys
from contextlib import chdir
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.command_speed import Shape, generate
from tests.corpora import write_rows

SIZES = {
    "score": [(50_000, 10), (5_000, 1000), (50_000, 1000)],
    "audit": [(10_000, 77), (10_000, 770), (20_000, 770)],
}


def run(*arguments: str) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of one command."""
    command = [sys.executable, "-m", "promptopt", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"promptopt {' '.join(arguments)} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


def with_noise(rows: list[dict], share: float) -> list[dict]:
    dice = Random(0)
    return [r | {"label": dice.choice(rows)["label"]} if dice.random() < share else r for r in rows]


def score(rows: int, labels: int) -> tuple[float, float]:
    gold = [{"text": f"Post {n}", "label": f"kind{n % labels}"} for n in range(rows)]
    write_rows("gold.jsonl", gold)
    write_rows("predicted.jsonl", with_noise(gold, 0.2))
    return run("score", "gold.jsonl", "predicted.jsonl")


def audit(rows: int, labels: int) -> tuple[float, float]:
    shape = Shape(rows, 1, labels)
    write_rows("train.jsonl", with_noise(generate(shape, 1), 0.05))
    write_rows("dev.jsonl", generate(shape._replace(rows=100), 2))
    run("init", "t", "--train", "train.jsonl", "--dev", "dev.jsonl", "--no-test")
    return run("audit", "t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commands", nargs="*", default=[*SIZES], help=", ".join(SIZES))
    print("| Command | Rows | Labels | CPU, s | Peak, MB |\n|---|---|---|---|---|")
    for name in parser.parse_args().commands:
        for rows, labels in SIZES[name]:
            with TemporaryDirectory() as folder, chdir(folder):
                seconds, megabytes = {"score": score, "audit": audit}[name](rows, labels)
            cells = f"`{name}` | {rows:,} | {labels:,} | {seconds:.1f} | {megabytes:,.0f}"
            print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
