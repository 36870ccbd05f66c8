"""What a fine-tuned generator, retriever A of Naskar et al., adds to a linker.

    python -m benchmarks.link_generator CORPUS WORKSPACE --split test

CORPUS is a folder with train.*, dev.*, test.* and terms.*. Run it again to resume. One adapter,
sized for one CPU core, serves both pipelines: the paper's first phase, and the `link` recipe
without its tuning of the embedding. To save time it reads the mention alone, where the paper's
MedGemma 27B read the document too.
"""

import argparse
import asyncio
import logging
from pathlib import Path

from benchmarks.link_accuracy import TASK, file_of
from promptopt.api.task import Task, init
from promptopt.data.columns import Columns
from promptopt.data.read import read_rows
from promptopt.models import Models
from promptopt.scoring.scorer import Scorer
from promptopt.stages.base import PredictContext
from promptopt.task.frozen import Frozen
from promptopt.task.recipe import recipe

LORA = {"rank": 8, "alpha": 16, "learning_rate": 0.002, "epochs": 1}
PAPER = {
    "retrieve.generator": {"type": "prompt", "name": "generator"},
    "retrieve.retrievers": ["generator", "edit", "exact", "overlap", "acronym", "embedding"],
    "retrieve.aids": [],
    "retrieve.fusion": "best",
    "retrieve.tune": None,
}
LINK = recipe("link").pipeline
TRAINED = {
    "paper, tuned": {"generator.lora": LORA},
    "link, tuned": {
        "retrieve.retrievers": ["generator", *LINK["retrievers"]],
        "retrieve.aids": LINK["aids"],
        "retrieve.fusion": "fitted",
    },
}


def shorten(prompt: Path) -> None:
    """To train in minutes, it loses its examples and the text around the mention."""
    (prompt / "examples.yaml").write_text("")
    template, mention = prompt / "template.jinja", '{{ text.rpartition("Mention: ")[2] }}'
    head, _, row = template.read_text().partition("{% block row %}")
    template.write_text(head + "{% block row %}" + row.replace("{{ text }}", mention))


async def report(name: str, task: Task, version: str, gold: Path) -> None:
    task.freeze(path := task.workspace.root / f"{version}.json", version)
    frozen = Frozen.load(path)
    root, kind = frozen.pipeline.root, frozen.pipeline.kind
    rows = [kind.fit(row) for row in read_rows(gold, Columns(mention="mention"))]
    stages = {"all": root} | {v.name: v.stage for v in root.variants() if "generator" in v.name}
    scorer, counts = Scorer(kind, rows), {}
    async with Models(task.workspace.cache) as models:
        for part, stage in stages.items():
            predictions = await stage.predict(rows, PredictContext(models, frozen.model))
            counts[part] = scorer.counts([prediction.value for prediction in predictions])
    scores = ", ".join(f"{part} {scorer.score(own):.3f}" for part, own in counts.items())
    low, high = scorer.gain_interval(counts["without generator"], counts["all"])
    print(f"{name}: Acc@1 {scores}; 95% for the gain: {low:+.3f} to {high:+.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--split", default="dev", choices=["dev", "test"])
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("promptopt").setLevel(logging.INFO)
    files = {n: file_of(options.corpus, n) for n in ("train", "dev", "test", "terms")}
    if not (options.workspace / "tasks").exists():
        options.workspace.mkdir(parents=True, exist_ok=True)
        init(TASK, **files, model=options.model, settings=PAPER, workspace=options.workspace)
    task = Task(TASK, options.workspace)
    for done, settings in enumerate(TRAINED.values(), 1):
        if len(task.log()["versions"]) == done:
            shorten(task.workspace.root / f"prompts/{TASK}/generator")
            task.train(settings=settings)
    for number, name in reversed([*enumerate(["paper, prompted", *TRAINED], 1)]):
        asyncio.run(report(name, task, f"v{number}", files[options.split]))


if __name__ == "__main__":
    main()
