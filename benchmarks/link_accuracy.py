"""Acc@1 of the `link` recipe on a corpus, through init, train, freeze, label and score.

    python -m benchmarks.link_accuracy CORPUS WORKSPACE --split test

CORPUS is a folder with train.*, dev.*, test.* and terms.*. WORKSPACE keeps the trained task, so a
second run only scores. A mention is unseen if none that was learnt has its words.
"""

import argparse
import time
from pathlib import Path

from promptopt.api.labeller import Labeller
from promptopt.api.task import Task, init
from promptopt.data.columns import Columns
from promptopt.data.read import read_rows
from promptopt.data.rows import Row
from promptopt.data.terminology.mentions import Mention
from promptopt.data.text import plain
from promptopt.scoring.prediction_files import score_file

TASK = "link"


def file_of(corpus: Path, name: str) -> Path:
    return next(corpus.resolve().glob(f"{name}.*"))


def rows_of(corpus: Path, split: str) -> list[Row]:
    return list(read_rows(file_of(corpus, split), Columns(mention="mention")))


def mentions_of(corpus: Path, split: str) -> list[str]:
    return [Mention.of(row.text).phrase for row in rows_of(corpus, split)]


def trained(corpus: Path, workspace: Path, final: bool = False) -> Path:
    """The frozen file. Test is named at `init`, so that its duplicates in train are withheld."""
    if not (frozen := workspace / f"{TASK}{'-final' * final}.json").exists():
        workspace.mkdir(parents=True, exist_ok=True)
        if not (workspace / "tasks").exists():
            files = {n: str(file_of(corpus, n)) for n in ("train", "dev", "test", "terms")}
            init(TASK, **files, workspace=workspace)
        began, cpu = time.perf_counter(), time.process_time()
        Task(TASK, workspace).train(final=final)
        print(
            f"train: {time.perf_counter() - began:.0f} s, {time.process_time() - cpu:.0f} s of CPU"
        )
        Task(TASK, workspace).freeze(frozen)
    return frozen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--split", default="dev", choices=["dev", "test"])
    parser.add_argument("--final", action="store_true", help="Learn from dev too.")
    options = parser.parse_args()
    corpus, split = options.corpus, options.split
    gold, output = file_of(corpus, split), options.workspace / f"{split}-coded.jsonl"
    with Labeller(trained(corpus, options.workspace, options.final)) as labeller:
        labeller.label_file(gold, output, overwrite=True)
    unset = {"labels": (), "positive": None, "objective": None, "exclude": {}}
    scored = score_file(gold, output, columns=Columns(), terms=file_of(corpus, "terms"), **unset)
    summary, wrong = scored.summary(), set(scored.wrong)
    print(f"{split}: {summary['rows']} mentions; 95% for Acc@1: {summary['interval']}")
    print(", ".join(f"{name} {value:.3f}" for name, value in summary["metrics"].items()))
    learnt = [
        row for name in ("train", "dev")[: 1 + options.final] for row in rows_of(corpus, name)
    ]
    phrases = {plain(Mention.of(row.text).phrase) for row in learnt}
    codes = {code for row in learnt for code in row.gold}
    groups = {"seen": [], "unseen": [], "unseen, and its term too": []}
    for at, row in enumerate(rows_of(corpus, split)):
        seen = plain(Mention.of(row.text).phrase) in phrases
        groups["seen" if seen else "unseen"].append(at not in wrong)
        if not seen and codes.isdisjoint(row.gold):
            groups["unseen, and its term too"].append(at not in wrong)
    for name, right in groups.items():
        print(f"{name}: {len(right)} mentions, acc_at_1 {sum(right) / max(len(right), 1):.3f}")


if __name__ == "__main__":
    main()
