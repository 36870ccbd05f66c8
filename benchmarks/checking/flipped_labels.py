"""With 5% of train's labels flipped: the share of the rows that `review` lists first that were."""

import argparse
import logging
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

import promptopt
from benchmarks.checking.corpora import Rows, adverse_events, read

FLIPPED, FIRST = 0.05, 20


def listed(rows: Rows, dev: Rows, seed: int) -> list[bool]:
    """For each row of the sheet, whether its label was flipped."""
    dice, labels = Random(seed), sorted({row["label"] for row in rows})
    flipped = set(dice.sample(range(len(rows)), round(FLIPPED * len(rows))))
    train = [row | {"id": at} for at, row in enumerate(rows)]
    for at in sorted(flipped):
        train[at]["label"] = dice.choice([own for own in labels if own != rows[at]["label"]])
    with TemporaryDirectory() as folder:
        task = promptopt.init("t", workspace=folder, train=train, dev=dev, no_test=True)
        sheet = task.review(output=Path(folder, "sheet.csv"), rows=len(flipped))["output"]
        return [int(line["id"]) in flipped for line in read(Path(sheet))] if sheet else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    intents = read(options.data / "banking77" / "train.csv")
    corpora = {
        "PsyTAR": adverse_events(options.data, "en")["train"],
        "RuDReC": adverse_events(options.data, "ru")["train"],
        "Banking77": [{"text": row["text"], "label": row["category"]} for row in intents],
    }
    print(f"| corpus | train rows | flipped | listed | of the first {FIRST} | of all listed |")
    for name, rows in corpora.items():
        for size in (500, 2500):
            sheets = []
            for seed in range(options.seeds):
                drawn = Random(seed).sample(rows, size + 50)
                sheets.append(listed(drawn[:size], drawn[size:], seed))
            first, every = ([x for sheet in sheets for x in sheet[:n]] for n in (FIRST, size))
            print(
                f"| {name} | {size:,} | {FLIPPED * size:.0f} | {len(every) / len(sheets):.0f} | "
                f"{np.mean(first):.0%} | {np.mean(every):.0%} |"
            )


if __name__ == "__main__":
    main()
