"""How fast `label` codes distinct mentions, and how long a built index takes to open.

    python -m benchmarks.link_speed CORPUS WORKSPACE [--times 10]

CORPUS and WORKSPACE are as for link_accuracy. The mentions are the train ones, each with another
word put before it, so that no two are alike. With --times, the dictionary is that many reworded
copies and the task is untrained. Their vectors are simulated, as jittered copies of the real ones.
"""

import argparse
import json
import subprocess
import sys
import time
from itertools import count, islice
from pathlib import Path

import numpy as np

from benchmarks import label_setup as setup
from benchmarks.link_accuracy import TASK, file_of, mentions_of, trained
from promptopt.api.task import Task, init
from promptopt.data.terminology.read import read_dictionary
from promptopt.stages.base import PredictContext
from promptopt.stages.retrieve.embedding import Embedder
from promptopt.stages.retrieve.index import names_of
from promptopt.task.frozen import Frozen
from promptopt.util.sync import result_of

FEWEST_A_SECOND, MOST_SECONDS_TO_OPEN = 500, 2
WORDS = "mild severe early late acute chronic familial rare atypical focal primary new".split()  # noqa: SIM905
NO_MODELS = PredictContext(None, "")


def enlarged(corpus: Path, real: Path, workspace: Path, times: int) -> Path:
    if (frozen := workspace / f"{TASK}.json").exists():
        return frozen
    workspace.mkdir(exist_ok=True)
    terms = read_dictionary(file_of(corpus, "terms")).current
    copies = {
        f"{term.id}-{n}": [f"{name} {WORDS[n]}" if n else name for name in term.names]
        for n in range(times)
        for term in terms
    }
    (path := workspace / "terms.json").write_text(json.dumps(copies))
    init(TASK, terms=path, workspace=workspace)
    Task(TASK, workspace).freeze(frozen)
    small, large = (Frozen.load(file).pipeline.root for file in (real, frozen))
    vectors = small.base.stored(names_of(small.kind.dictionary()))
    dice, done = np.random.default_rng(0), count()

    class Jittered(Embedder):
        def vectors(self, texts):
            like = vectors[[next(done) % len(vectors) for _ in texts]]
            return (like + 0.01 * dice.standard_normal(like.shape, np.float32)).astype(np.float16)

    names = names_of(large.kind.dictionary())
    result_of(Jittered(large.base.weights).indexed(names, names.texts, lambda doing: None))
    result_of(large.gather([], NO_MODELS))
    return frozen


def time_opening(frozen: Path) -> None:
    """In a process of its own. All but the import of the libraries counts, the model too."""
    began = time.perf_counter()
    import sentence_transformers  # noqa: F401
    import transformers.models.bert.modeling_bert  # noqa: F401

    import promptopt.models.hf.loading  # noqa: F401

    imported = time.perf_counter()
    result_of(Frozen.load(frozen).pipeline.root.gather([], NO_MODELS))
    print(imported - began, time.perf_counter() - imported)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--times", type=int, default=1, choices=range(1, len(WORDS) + 1))
    parser.add_argument("--mentions", type=int, default=15_000)
    options = parser.parse_args()
    frozen = trained(options.corpus, options.workspace)
    if options.times > 1:
        folder = options.workspace.with_name(f"{options.workspace.name}-{options.times}")
        frozen = enlarged(options.corpus, frozen, folder, options.times)
    script = f"from {__spec__.name} import *; time_opening(Path(sys.argv[1]))"
    printed = subprocess.check_output([sys.executable, "-c", script, frozen])
    importing, opening = map(float, printed.split())
    print(
        f"Importing torch and transformers: {importing:.1f} s; opening the index: {opening:.2f} s"
    )

    phrases = {m.lower(): m for m in mentions_of(options.corpus, "train")}.values()
    mentions = list(islice((f"{w} {p}" for w in WORDS for p in phrases), options.mentions))
    with setup.scratch() as scratch:
        source = Path(scratch, "in.jsonl")
        source.write_text("".join(json.dumps({"mention": m}) + "\n" for m in mentions))
        run = setup.label(frozen, source, Path(scratch, "out.jsonl"), "local:never-asked")
    started = len(mentions) / (run.seconds - importing - opening)
    print(
        f"{len(mentions):,} mentions in {run.seconds:.1f} s ({run.cpu_seconds:.1f} s of CPU, "
        f"{run.megabytes:,.0f} MB): {len(mentions) / run.seconds:.0f} a second over the whole "
        f"command, {started:.0f} once started"
    )
    if options.times == 1:
        setup.verdict(started >= FEWEST_A_SECOND and opening < MOST_SECONDS_TO_OPEN)


if __name__ == "__main__":
    main()
