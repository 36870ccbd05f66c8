"""CPU time of the loop's own work and of the history commands, on generated rows. No model runs.

python -m benchmarks.loop_speed loop --kind spans
python -m benchmarks.loop_speed history --versions 200

Labelling is all that happens to a row between its text and its prediction: windows, retrieval,
rendering, the cache, the ledger and parsing. It is timed apart, a request. A script answers in
place of the server, so HTTP is left out. The loop's own work is all the rest, Git included.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from functools import wraps
from itertools import accumulate, pairwise
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.report_speed import invent
from promptopt.api.task import Task, init
from promptopt.models.http.backend import HttpBackend
from promptopt.models.request import Answer, Tokens
from promptopt.optimize.state import RunState
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.pipeline import Pipeline
from tests.corpora import write_rows

WORDS, SYMPTOMS, POSITIVES = 30_000, 200, 0.15
HISTORY_DEV = 1000
KNOWN, TAUGHT = 60, 15
"""The symptoms that the scripted labeller finds at first, and for each helpful edit."""


def generate(folder: Path, kind: str, sizes: dict[str, int]) -> dict[str, str]:
    """Rows of 8 to 30 invented words, as frequent as Zipf's law has them."""
    dice = Random(0)
    syllables = [c + v for c in "bcdfghklmnprstvw" for v in ("a", "e", "i", "o", "u", "an", "er")]
    vocabulary = ["".join(dice.choices(syllables, k=1 + (n > 40) + n % 3)) for n in range(WORDS)]
    weights = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))

    def row() -> dict:
        said = dice.choices(vocabulary, cum_weights=weights, k=dice.randint(8, 30))
        if positive := dice.random() < POSITIVES:
            said.insert(dice.randrange(len(said)), f"ache{dice.randrange(SYMPTOMS)}")
        text = " ".join(said) + "."
        found = re.finditer(r"ache\d+", text)
        spans = [{"start": m.start(), "end": m.end(), "type": "symptom"} for m in found]
        return {"text": text} | ({"spans": spans} if kind == "spans" else {"label": int(positive)})

    return {
        split: write_rows(folder / f"{split}.jsonl", (row() for _ in range(size)))
        for split, size in sizes.items()
    }


def labeller(request) -> dict:
    """Retrieval and each "Heed" help. "Ignore" harms."""
    system, text = request.prefix[0].content, request.turns[-1].content
    text = text.rpartition("The text:")[2]  # Any note on its phrases comes first.
    steps = system.count("Heed") + (len(request.turns) > 1) - system.count("Ignore")
    found = [m[0] for m in re.finditer(r"ache(\d+)", text) if int(m[1]) < KNOWN + TAUGHT * steps]
    if labels := request.schema["properties"].get("label"):
        return {"label": labels["enum"][bool(found)]}
    return {"symptom": found}


def analyst(request) -> dict:
    """Writes no guideline. Searches for two words, tries a draft, and proposes two rivals."""
    if "rules" in request.schema["properties"]:
        return {"rules": []}
    shown = re.findall(r'^(\w{16}) "(\w+)', request.turns[0].content, re.MULTILINE)
    case = request.prefix[1].content.count("Heed")
    edits = [
        [{"action": "add_rule", "group": "decisions", "text": f"{verb} case {case}."}]
        for verb in ("Heed", "Ignore")
    ]
    if len(request.turns) > 1:
        return {"proposals": [{"reason": "A pattern", "edits": some} for some in edits]}
    searches = [{"tool": "search", "phrase": word} for _, word in shown[:2]]
    return {"calls": [*searches, {"tool": "draft", "edits": edits[0]}]}


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Meter:
    def __init__(self) -> None:
        self.tally, self.marks, self._inside = Counter(), [], False

    def mark(self) -> None:
        self.marks.append(self.tally + Counter(cpu=time.process_time() + children_cpu()))

    def labelling(self, predict):
        @wraps(predict)
        async def timed(stage, rows, context):
            if self._inside or context.dry_run:
                return await predict(stage, rows, context)
            self._inside, began = True, time.process_time()
            try:
                return await predict(stage, rows, context)
            finally:
                self._inside = False
                self.tally["labelling"] += time.process_time() - began

        return timed

    def marking(self, reason_to_stop):
        """The loop asks this before each round, and once after the last."""
        return lambda state, **options: self.mark() or reason_to_stop(state, **options)

    async def send(self, call) -> Answer:
        self.tally["requests"] += 1
        script = analyst if call.request.stage == "analyst" else labeller
        return Answer(json.dumps(script(call.request)), tokens=Tokens(500, output=10))


def time_rounds(task: Task, rounds: int) -> None:
    """With prices and a cap, as on a hosted model, so that the budget's estimates are timed too."""
    meter = Meter()
    with (
        patch.object(HttpBackend, "send", meter.send),
        patch.object(Pipeline, "predict", meter.labelling(Pipeline.predict)),
        patch.object(PromptStage, "predict", meter.labelling(PromptStage.predict)),
        patch.object(PromptStage, "answers", meter.labelling(PromptStage.answers)),
        patch.object(RunState, "reason_to_stop", meter.marking(RunState.reason_to_stop)),
    ):
        meter.mark()
        result = task.optimize(rounds=rounds, max_cost=10_000)
        meter.mark()
    names = ["Start-up and large changes", *(f"Round {n + 1}" for n in range(result["rounds"]))]
    names.append("Correction and test")
    print("| Part | Own work, s | Requests | Labelling, ms a request |\n|---|---|---|---|")
    for name, (before, after) in zip(names, pairwise(meter.marks), strict=True):
        part = after - before
        each = 1000 * part["labelling"] / max(part["requests"], 1)
        own = part["cpu"] - part["labelling"]
        print(f"| {name} | {own:.2f} | {part['requests']:,} | {each:.2f} |")
    print(f"\nCandidates: {result['candidates']}")


def loop(options: argparse.Namespace, folder: Path) -> None:
    os.environ |= {"SCRIPT_BASE_URL": "http://127.0.0.1/never-called", "SCRIPT_PRICES": "1,1,1"}
    sizes = {"train": options.train, "dev": options.dev, "test": options.test}
    files = generate(folder / "data", options.kind, sizes)
    time_rounds(init("t", **files, model="script:m", workspace=folder), options.rounds)


def history(options: argparse.Namespace, folder: Path) -> None:
    invent(folder, options.versions, HISTORY_DEV)
    time_commands(folder, options.versions)


def time_commands(folder: Path, last: int) -> None:
    """Whole processes, Git included: the median of five."""
    print("| Command | CPU, s |\n|---|---|")
    for command in ("log t", "diff t", f"diff t v1 v{last}", "show t", "show t@v1", "blame t"):
        cpu = []
        for _ in range(5):
            used = children_cpu()
            arguments = [sys.executable, "-m", "promptopt", *command.split()]
            subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
            cpu.append(children_cpu() - used)
        print(f"| `{command}` | {median(cpu):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=("loop", "history"))
    parser.add_argument("--kind", choices=("spans", "classify"), default="spans")
    sizes = {"train": 50_000, "dev": 8000, "test": 1000, "rounds": 3, "versions": 200}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = f"{folder}/config"  # The scripted model is not remembered.
        {"loop": loop, "history": history}[options.what](options, Path(folder))


if __name__ == "__main__":
    main()
