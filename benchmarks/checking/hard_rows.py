"""From 100 labels: the F1 after 200 more from `review` and `merge`, and after random ones."""

import argparse
import csv
import logging
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
from scipy import stats

import promptopt
from benchmarks.checking.corpora import Corpus, Labeller, adverse_events, banking, read, thinned

START, ADDED = 100, 200


def reviewed(corpus: Corpus, labeller: Labeller, start: list[int], rounds: int) -> list[int]:
    """The train rows that have been labelled by the end. The rest of train is the pool."""
    pool, chosen = corpus["train"], list(start)
    with TemporaryDirectory() as folder:
        task = promptopt.init(
            "t", workspace=folder, train=[pool[at] for at in start], dev=corpus["dev"], no_test=True
        )
        for number in range(rounds):
            labeller.fit(chosen)
            labelled = [
                {
                    "id": at,
                    "text": row["text"],
                    "predicted_label": int(chance > 0.5),
                    "prediction_confidence": max(chance, 1 - chance),
                }
                for at, (row, chance) in enumerate(
                    zip(pool, labeller.chances("train"), strict=True)
                )
            ]
            sheet = Path(folder, f"sheet-{number}.csv")
            task.review(labelled, output=sheet, rows=ADDED // rounds)
            lines = [line | {"label": pool[int(line["id"])]["label"]} for line in read(sheet)]
            with sheet.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([lines[0], *(line.values() for line in lines)])
            assert task.merge(sheet)["added"] == len(lines)
            chosen += [int(line["id"]) for line in lines]
    return chosen


def measure(name: str, corpus: Corpus, options: argparse.Namespace) -> None:
    labeller, pool, scores = Labeller(corpus), corpus["train"], []
    for seed in range(options.seeds):
        order = Random(seed).sample(range(len(pool)), len(pool))
        sets = [order[: START + more] for more in (0, ADDED, 2 * ADDED)]
        sets.append(reviewed(corpus, labeller, order[:START], options.rounds))
        scores.append([labeller.fit(chosen) or labeller.f1(options.split) for chosen in sets])
    lead = np.diff(np.array(scores)[:, 2:])[:, 0]
    low, high = stats.t.interval(0.95, len(lead) - 1, lead.mean(), stats.sem(lead))
    share = np.mean([row["label"] for row in pool])
    means = " | ".join(f"{mean:.3f}" for mean in np.mean(scores, axis=0))
    print(f"| {name} | {share:.0%} | {means} | {lead.mean():+.3f} ({low:+.3f} to {high:+.3f}) |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=4, help="sheets that the 200 rows come in")
    parser.add_argument("--split", default="test", help="dev, when tuning")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| corpus | positive | 100 | +200 random | +400 random | +200 reviewed | over +400 |")
    measure("RuDReC", adverse_events(options.data, "ru"), options)
    measure("PsyTAR, thinned", thinned(adverse_events(options.data, "en"), 0.15), options)
    measure("Banking77, fees", banking(options.data, "charge"), options)


if __name__ == "__main__":
    main()
