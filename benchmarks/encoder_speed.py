"""`label` with a frozen encoder, beside a default transformers pipeline with the same weights.

    python -m benchmarks.encoder_speed FROZEN GOLD.csv [GOLD.csv ...] [--memory]

The task has two classes and routes nothing to an LLM. The files have `text` and `label` columns.
Each side is a whole process, from start-up to written labels, and both use the fitted thresholds.
`--memory` runs `label` alone instead, on the rows and on ten times as many.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from pathlib import Path
from random import Random

from sklearn.metrics import f1_score

from benchmarks import label_setup as setup
from promptopt.task.frozen import Frozen

LEAST_SPEED_UP, MOST_F1_CHANGE, MOST_GROWTH = 5, 0.005, 1.1
BATCH_SIZES, TRIAL_ROWS = (1, 2, 4, 8, 32), 96


def read(path: Path) -> list[dict]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[dict]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def ours(frozen: Path, rows: list[dict], folder: Path) -> tuple[setup.Outcome, list[str]]:
    source, output = write(folder / "in.csv", rows), folder / str(len(rows)) / "out.csv"
    run = setup.label(frozen, source, output, Frozen.load(frozen).model or "fake:never-asked")
    return run, [row["predicted_label"] for row in read(output)]


def theirs(encoder, weights: Path, rows: list[dict], *batch_sizes: int) -> tuple[float, list]:
    """The process's seconds, and for each batch size the pipeline's own seconds and chances."""
    command = ["-m", "benchmarks.encoder_speed_pipeline", weights, encoder.spec.max_tokens]
    began = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, *map(str, (*command, *batch_sizes))],
        input=json.dumps([row["text"] for row in rows]).encode(),
    )
    return time.perf_counter() - began, json.loads(printed)


def speed(frozen: Path, rows: list[dict], folder: Path) -> bool:
    pipeline = Frozen.load(frozen).pipeline
    encoder = pipeline.stages["encoder"]
    fit, weights = (
        encoder.fit,
        pipeline.weights.path(*pipeline.spec.fitted["encoder"].weights.values()),
    )
    trials = theirs(encoder, weights, Random(0).sample(rows, TRIAL_ROWS), *BATCH_SIZES)[1]
    rates = {size: TRIAL_ROWS / t for size, (t, _) in zip(BATCH_SIZES, trials, strict=True)}
    print("The pipeline's rows a second by batch size:", {k: round(v, 1) for k, v in rates.items()})

    run, labels = ours(frozen, rows, folder)
    start_up = ours(frozen, rows[:1], folder)[0].seconds
    seconds, [(busy, chances)] = theirs(encoder, weights, rows, max(rates, key=rates.get))
    peers = [
        fit.labels[chance >= fit.by_language.get(row.get(fit.language), fit.threshold)]
        for row, chance in zip(rows, chances, strict=True)
    ]
    gold, scores = [row["label"] for row in rows], []
    print(f"| {len(rows):,} rows | Seconds | Rows a second | Past start-up | F1 |")
    for name, whole, working, said in (
        ("pipeline", seconds, busy, peers),
        ("label", run.seconds, run.seconds - start_up, labels),
    ):
        scores.append(f1_score(gold, said, pos_label=fit.labels[1]))
        rate = f"{len(rows) / whole:.1f} | {len(rows) / working:.1f}"
        print(f"| {name} | {whole:.1f} | {rate} | {scores[-1]:.4f} |")
    print(f"{sum(a != b for a, b in zip(labels, peers, strict=True))} labels differ.")
    return seconds / run.seconds >= LEAST_SPEED_UP and abs(scores[0] - scores[1]) <= MOST_F1_CHANGE


def memory(frozen: Path, rows: list[dict], folder: Path) -> bool:
    """Each copy is numbered, since a repeated text is read only once."""
    peaks = []
    for copies in (1, 10):
        many = [row | {"text": f"{row['text']} {n}"} for n in range(copies) for row in rows]
        peaks.append(ours(frozen, many, folder)[0].megabytes)
        print(f"{len(many):,} rows: {peaks[-1]:.0f} MB at the peak", flush=True)
    return peaks[1] <= MOST_GROWTH * peaks[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frozen", type=Path)
    parser.add_argument("gold", type=Path, nargs="+")
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    rows = [row for path in options.gold for row in read(path)]
    with setup.scratch() as folder:
        setup.verdict((memory if options.memory else speed)(options.frozen, rows, folder))


if __name__ == "__main__":
    main()
