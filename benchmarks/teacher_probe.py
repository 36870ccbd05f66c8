"""Shows what a model writes as translator and as teacher, for you to read.

    python -m benchmarks.teacher_probe WORKSPACE --model local:HuggingFaceTB/SmolLM2-360M-Instruct

WORKSPACE is the one that judge_vote.py made. The rows are short ones from its train.
"""

import argparse
import asyncio
from pathlib import Path

from promptopt.models import Models, record_consent
from promptopt.task.dataset import Dataset
from promptopt.task.pipeline import Pipeline
from promptopt.task.workspace import Workspace
from promptopt.training.lora.judge import balanced_cases, explained
from promptopt.training.synthetic.provenance import by_language
from promptopt.training.synthetic.translation import LanguageCheck, translate

DIRECTIONS = [("en", "ru"), ("en", "de"), ("ru", "en")]


async def probe(workspace: Workspace, name: str, count: int) -> None:
    snapshot = workspace.working_copy("ade")
    dataset = Dataset.load(workspace.root, snapshot)
    judge = Pipeline.over(snapshot, dataset).prompts["judge"]
    short = by_language([row for row in dataset.train if 40 <= len(row.text) <= 80])
    async with Models(workspace.cache) as models:
        model = models.get(name)
        for source, target in DIRECTIONS:
            rows, check = short[source][:count], LanguageCheck(dataset.train, target)
            for row, text in zip(rows, await translate(model, rows, target), strict=True):
                print(f"{target}, {check.fault(row.text, text) or 'kept'}: {row.text}\n  {text}")
        for case in await explained(model, judge, balanced_cases(judge.kind, short["en"], count)):
            print(f"{case.messages[-1].content!r} {case.answer}\n  {case.rationale}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--rows", type=int, default=8)
    options = parser.parse_args()
    record_consent(options.model)
    asyncio.run(probe(Workspace(options.workspace.resolve()), options.model, options.rows))
