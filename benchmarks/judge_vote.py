"""The judge-vote recipe from `init` to `label` on part of a multilingual corpus.

    python benchmarks/judge_vote.py CORPUS WORKSPACE [--test]

CORPUS holds train.csv, dev.csv and test.csv, with `text`, `label` (0 or 1) and `language`. Run it
again to resume. It prints the ablation, and what stopping the vote early saves. The part and the
settings are sized for one CPU core, and a third of each language's rows are positive.
"""

import argparse
import asyncio
import csv
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from random import Random

from promptopt.data.read import read_rows
from promptopt.models import Models
from promptopt.stages.base import PredictContext
from promptopt.task.frozen import Frozen
from promptopt.task.workspace import Workspace

ROWS = {
    "train": {"en": 480, "ru": 150},
    "dev": {"en": 120, "ru": 45},
    "test": {"en": 240, "ru": 90},
}
SETTINGS = [
    "classifier.lora.seeds=[0, 1, 2]",
    "classifier.lora.epochs=2",
    "classifier.lora.learning_rate=0.001",
    "classifier.lora.batch_size=8",
    "classifier.lora.hold_out=0.15",
    "judge.cases=200",
    "judge.lora.epochs=2",
    "judge.lora.batch_size=8",
]


def write_part(corpus, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for split, sizes in ROWS.items():
        with (corpus / f"{split}.csv").open(newline="", encoding="utf-8") as file:
            rows, dice, part = list(csv.DictReader(file)), Random(0), []
        for language, size in sizes.items():
            for label, count in (("1", size // 3), ("0", size - size // 3)):
                pool = [row for row in rows if (row["language"], row["label"]) == (language, label)]
                part += dice.sample(pool, count)
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(part)


async def heard(vote, rows, context):
    """Its labels, and how many answers they took. A judge's classifier counts, but only once."""
    asked = []
    predictions = await vote.predict(rows, replace(context, on_rows=asked.append))
    calls = {(stage, row.where) for stage, some in asked for row in some}
    return [prediction.value for prediction in predictions], len(calls)


async def count_calls(workspace, split):
    """From the answers that the ablation left in the cache."""
    frozen = Frozen.load(workspace / "ade.json")
    vote, columns = frozen.pipeline.root, frozen.pipeline.spec.data.columns
    rows = list(read_rows(workspace / f"data/{split}.csv", columns))
    *_, everyone = vote.variants()
    async with Models(Workspace(workspace).cache) as models:
        early, made = await heard(vote, rows, PredictContext(models, frozen.model))
        full, most = await heard(everyone.stage, rows, PredictContext(models, frozen.model))
    same = sum(a == b for a, b in zip(early, full, strict=True))
    print(f"{len(vote.selected)} members: {made:,} of {most:,} member calls ({made / most:.1%})")
    print(f"The same label on {same} of {len(rows)} rows")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--test", action="store_true", help="report on test instead of dev")
    given = parser.parse_args()
    workspace, split = given.workspace.resolve(), "test" if given.test else "dev"

    def promptopt(*arguments):
        subprocess.run([sys.executable, "-m", "promptopt", *arguments], cwd=workspace, check=True)

    if not (workspace / "tasks/ade.yaml").exists():
        write_part(given.corpus, workspace / "data")
        options = [f"--{name}=data/{name}.csv" for name in ROWS] + [f"--set={s}" for s in SETTINGS]
        promptopt("init", "ade", "--recipe", "judge-vote", "--model", given.model, *options)
    promptopt("train", "ade")
    promptopt("ablate", "ade", "--split", split, "--by", "language")
    promptopt("freeze", "ade", "-o", "ade.json")
    promptopt("label", "ade.json", f"data/{split}.csv", "-o", f"labelled-{split}.csv")
    asyncio.run(count_calls(workspace, split))


if __name__ == "__main__":
    main()
