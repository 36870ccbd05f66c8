"""An invented pool of posts, as `label` would write it, and a person who fills in sheets."""

import csv
from pathlib import Path
from random import Random

import pytest

from tests.corpora import SYMPTOMS, write_rows

_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]


def pool(size, share=0.2, misses=0.1, false_alarms=0.13, seed=0):
    """Rows of a class task. The gold is in no column: a post has a symptom if it says "got"."""
    dice, rows = Random(seed), []
    for n in range(size):
        true = dice.random() < share
        said = dice.random() >= misses if true else dice.random() < false_alarms
        filler = " ".join("".join(dice.sample(_SYLLABLES, 3)) for _ in range(4))
        text = f"{filler} got {dice.choice(SYMPTOMS)}" if true else f"{filler} is fine"
        rows.append(
            {
                "id": f"{seed}-{n}",
                "text": text,
                "predicted_label": int(said),
                "prediction_status": "ok",
                "prediction_confidence": 0.99,
            }
        )
    return rows


def truth(row):
    return int(" got " in row["text"])


def read_sheet(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill(path, answer=truth, column="label"):
    rows = [row | {column: answer(row)} for row in read_sheet(path)]
    write_rows(path, rows)
    return rows


def of_label(result, label="1"):
    return next(estimate for estimate in result["estimates"] if estimate["label"] == label)


@pytest.fixture
def labelled(cli):
    """The class task `t`, and labelled.csv."""
    cli.init("classify")
    write_rows("labelled.csv", rows := pool(600))
    return rows
