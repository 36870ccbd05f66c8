"""How long a report takes to make, open and filter, on an invented history with no model in it.

python -m benchmarks.report_speed --versions 200 --rows 1000
python -m benchmarks.report_speed --versions 2 --rows 20000
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.label_setup import post
from promptopt.api.task import Task, init
from promptopt.history.version import Origin
from promptopt.history.versions import History
from promptopt.kinds.base import Prediction
from promptopt.optimize.record import RunRecord, Trial
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer
from promptopt.session import Session, score_record
from promptopt.task.snapshot import Snapshot
from tests.browser import Chromium
from tests.corpora import write_rows

MODEL, RULES, LOSERS = "local:none", 60, 4


def invent(folder: Path, versions: int, size: int) -> None:
    """Half of dev is wrong. Each version rewords one of 60 rules and changes 2% of the answers."""

    def rows(name: str, first: int, count: int) -> str:
        numbers = range(first, first + count)
        made = ({"text": post(n), "label": n % 5, "language": "edf"[n % 3]} for n in numbers)
        return write_rows(folder / f"{name}.csv", made)

    files = {"train": rows("train", 0, 500), "dev": rows("dev", 500, size)}
    init("t", **files, no_test=True, model=MODEL, workspace=folder)
    session = Session(history := History(Task("t", folder).workspace, "t"))
    dev, dice, seen = session.dataset.splits["dev"], Random(0), session.working
    scorer = Scorer(session.spec.build(), dev)
    run = RunRecord.open(
        session.workspace.runs, "t", {"task": "t", "model": MODEL}, history.find(None)
    )
    said, rules = [Prediction(None)] * size, [post(10**6 + n) for n in range(RULES)]
    for number in range(2, versions + 1):
        for at in range(size) if number == 2 else dice.sample(range(size), size // 50):
            said[at] = Prediction(str((int(dev[at].gold) + dice.choice([0, 0, 1, 2])) % 5))
        rules[number % RULES] = post(10**7 + number)
        text = "".join(f"  - id: r{n}\n    text: {json.dumps(r)}\n" for n, r in enumerate(rules))
        snapshot = Snapshot("t", {**seen.files, "prompts/t/rules.yaml": f"decisions:\n{text}"})
        about = {"proposer": "analyst", "reason": post(number)}
        for verdict in ["rejected"] * LOSERS + ["accepted"]:
            calls = 100 * (len(run.trials) + 1)
            run.trials.append(Trial(**about, strategy="", edits=[], verdict=verdict, calls=calls))
        origin = Origin(**about, gate="accepted", run=run.id, trial=len(run.trials) - 1)
        evaluation = Evaluation(scorer, list(said))
        history.add(snapshot, origin, seen=seen, scores=[score_record(evaluation, "dev", MODEL)])
        run.keep_evaluation(f"v{number}-dev", evaluation)
        seen = snapshot
    run.save()


def measure(folder: Path) -> None:
    command = [sys.executable, "-m", "promptopt", "report", "t", "-o", "t.html"]
    used, start = _cpu_of_children(), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    print(f"make: {time.perf_counter() - start:.1f} s, {_cpu_of_children() - used:.1f} s of CPU")
    print(f"size: {(folder / 't.html').stat().st_size / 1e6:.1f} MB")
    if not Chromium.program:
        return
    with Chromium() as browser:
        for name, act in {
            "open": lambda: browser.open(folder / "t.html"),
            "filter": lambda: browser.choose("[name=Language]", "e"),
            "search": lambda: browser.type("[name=Search]", "dizzy"),
        }.items():
            start = time.perf_counter()
            act()
            count = browser.text(".count")  # Reading it forces the layout.
            print(f"{name}: {time.perf_counter() - start:.2f} s ({count})")


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--versions", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1000, help="in dev")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        invent(Path(folder), options.versions, options.rows)
        measure(Path(folder))


if __name__ == "__main__":
    main()
