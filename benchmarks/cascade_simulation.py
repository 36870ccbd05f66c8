"""A real trained encoder in front of a SIMULATED arbiter, which is a script and no model.

    python -m benchmarks.cascade_simulation WORKSPACE TASK

The task is a trained cascade with two classes. The arbiter knows the gold, and errs on a seeded
share of the rows whatever the encoder makes of them. A real model errs more on the rows that an
encoder finds hard, so these figures flatter the cascade. The workspace is copied, not changed.
"""

import argparse
import json
import os
import shutil
from pathlib import Path
from random import Random

from benchmarks import label_setup as setup
from promptopt.api.task import Task
from promptopt.task.dataset import Dataset
from tests.fake_server import FakeServer

CAP = 0.1


def arbiter(task: Task, accuracy: float):
    dataset = Dataset.load(task.workspace.root, task.workspace.working_copy(task.name))
    kind = dataset.spec.build()
    gold = {row.text: row.gold for split in ("dev", "test") for row in dataset.splits[split]}

    def reply(messages, schema):
        text = messages[-1]["content"]
        said = kind.labels.index(gold[text]) ^ (Random(text).random() > accuracy)
        return json.dumps({"label": kind.shown_labels[said]})

    return reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("task")
    parser.add_argument("--accuracies", type=float, nargs="+", default=[0.85, 0.9, 0.95])
    options, met = parser.parse_args(), False
    print("| Simulated accuracy | Encoder | Arbiter | Cascade | LLM share on test |")
    with setup.scratch() as folder, FakeServer(record=False) as server:
        os.environ["SIMULATED_BASE_URL"] = server.url
        ignored = shutil.ignore_patterns("runs", "*.weights")
        task = Task(
            options.task, shutil.copytree(options.workspace, folder / "copy", ignore=ignored)
        )
        for accuracy in options.accuracies:
            server.reply = arbiter(task, accuracy)
            settings = {"route.max_share": CAP, "route.share": None}
            task.train(settings=settings, model=f"simulated:{accuracy}")
            lines = {line["name"]: line for line in task.ablate(split="test")["variants"]}
            *parts, both = (lines[n]["score"] for n in ("encoder only", "LLM only", "as trained"))
            share = lines["as trained"]["llm_share"]
            print(
                f"| {accuracy:.0%} | {parts[0]:.3f} | {parts[1]:.3f} | {both:.3f} | {share:.1%} |"
            )
            met |= both > max(parts) and share <= CAP
    setup.verdict(met)


if __name__ == "__main__":
    main()
