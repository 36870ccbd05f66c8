"""F1 of a trained encoder on long posts, with windows and without.

    python -m benchmarks.encoder_windows WORKSPACE TASK

Few real posts in the corpora are long, so each post here is several rows of one language joined.
A positive post holds one positive row, at a random place.
"""

import argparse
import asyncio
from pathlib import Path
from random import Random

from promptopt.api.task import Task
from promptopt.data.rows import Row
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer
from promptopt.stages.languages import language_of
from promptopt.task.dataset import Dataset
from promptopt.task.pipeline import Pipeline


def joined(rows: list[Row], nothing: str, size: int, count: int) -> list[Row]:
    dice, posts = Random(size), []
    calm = [row for row in rows if row.gold == nothing]
    positives = [row for row in rows if row.gold != nothing]
    for number, seed in enumerate(dice.sample(positives, count)):
        alike = [r for r in calm if language_of(r, "language") == language_of(seed, "language")]
        members = dice.choices(alike, k=size)
        if number % 2:
            members[dice.randrange(size)] = seed
        text = " ".join(row.text.rstrip(". ") + "." for row in members)
        posts.append(Row(text, seed.gold if number % 2 else nothing, seed.columns))
    return posts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("task")
    parser.add_argument("--split", default="dev")
    parser.add_argument("--posts", type=int, default=120)
    parser.add_argument("--sizes", type=int, nargs="+", default=[6, 20])
    options = parser.parse_args()
    workspace = Task(options.task, options.workspace).workspace
    snapshot = workspace.working_copy(options.task)
    dataset = Dataset.load(workspace.root, snapshot)
    encoder = Pipeline.over(snapshot, dataset).stages["encoder"]
    *_, other = encoder.variants()
    for size in options.sizes:
        rows = dataset.splits[options.split]
        posts = joined(rows, dataset.spec.build().nothing, size, options.posts)
        for stage in (encoder, other.stage):
            said, windows = asyncio.run(stage.predict(posts, None)), stage.spec.windows
            found = Evaluation(Scorer(encoder.kind, posts), said).summary()["metrics"]
            figures = ", ".join(
                f"{name} {found[name]:.3f}" for name in ("f1", "precision", "recall")
            )
            print(f"{size} rows a post, windows {windows}: {figures}", flush=True)


if __name__ == "__main__":
    main()
