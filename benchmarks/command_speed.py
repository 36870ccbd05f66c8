"""CPU time of each command and API call on generated rows, at a usual size and at ten times that.

python -m benchmarks.command_speed
python -m benchmarks.command_speed documents --profile audit

All run in this process, after a small pass that does the imports; Git's time is included. A script
answers in place of the server, so HTTP is left out. `--help` is timed as a whole process.
"""

import argparse
import cProfile
import gc
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from itertools import accumulate
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd

import promptopt
from benchmarks.loop_speed import children_cpu
from promptopt.cli import main as command_line
from promptopt.models.http.backend import HttpBackend
from promptopt.models.request import Answer, Tokens
from tests.conftest import add_rule
from tests.corpora import write_rows

WORDS, CUES = 20_000, 770
CUE = re.compile(r"qq(\d+)")
LATIN = [c + v for c in "bcdfghklmnprstvw" for v in ("a", "e", "i", "o", "u", "an", "er")]
JAPANESE = [*map(chr, range(0x3042, 0x3093)), *map(chr, range(0x4E00, 0x5200))]


class Shape(NamedTuple):
    rows: int
    """Labelled, and as many again to label. A fifth each are drawn for dev and test."""
    sentences: int
    labels: int
    spans: bool = False
    spaced: bool = True
    grows: str = "rows"


SHAPES = {
    "binary": Shape(500, 2, 2),
    "classes": Shape(500, 1, 77),
    "japanese": Shape(200, 2, 12, spans=True, spaced=False),
    "documents": Shape(30, 15, 4, spans=True, grows="sentences"),
}


def generate(shape: Shape, seed: int) -> list[dict]:
    """Sentences of invented words, as frequent as Zipf's law has them. Cues decide the gold."""
    dice = Random(0)
    letters, gap, stop = (LATIN, " ", ". ") if shape.spaced else (JAPANESE, "", "。")
    vocabulary = ["".join(dice.choices(letters, k=1 + (n > 40) + n % 2)) for n in range(WORDS)]
    weights = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
    dice.seed(seed)

    def sentence() -> str:
        said = dice.choices(vocabulary, cum_weights=weights, k=dice.randint(8, 20))
        said.insert(dice.randrange(len(said)), f"qq{int(CUES * dice.random() ** 2)}")
        return gap.join(said) + stop

    def row(text: str) -> dict:
        found = [[*m.span(), f"kind{int(m[1]) % shape.labels}"] for m in CUE.finditer(text)]
        return {"text": text} | ({"spans": found} if shape.spans else {"label": found[0][2]})

    return [row("".join(sentence() for _ in range(shape.sentences))) for _ in range(shape.rows)]


def script(shape: Shape, request) -> dict:
    """The labeller mistakes a share of the cues, which retrieval and each "Heed" lower."""
    if request.stage == "analyst":
        rule = {"action": "add_rule", "group": "decisions", "text": "Heed the cues."}
        proposals = [{"reason": "A pattern", "edits": [rule]}]
        return (
            {"rules": []} if "rules" in request.schema["properties"] else {"proposals": proposals}
        )
    slips = 5 + 5 * (request.prefix[0].content.count("Heed") + (len(request.turns) > 1))
    found = [
        (cue[0], f"kind{(int(cue[1]) + (int(cue[1]) % slips == 3)) % shape.labels}")
        for cue in CUE.finditer(request.turns[-1].content.rpartition("The text:")[2])
    ]
    if request.choices:
        return {"label": found[0][1] if found[0][1] in request.choices else request.choices[0]}
    if "label" in (kinds := request.schema["properties"]):  # It is asked to reason first.
        return {"reasoning": "", "label": found[0][1]}
    return {kind: [quote for quote, own in found if own == kind] for kind in kinds}


def run(line: str) -> None:
    said = StringIO()
    try:
        with redirect_stdout(said), redirect_stderr(said):
            command_line(line.split())
    except SystemExit as exit:
        if exit.code and not (exit.code == 1 and line.startswith(("submit", "check"))):
            raise RuntimeError(f"{line}: {said.getvalue()}") from None


def steps(shape: Shape) -> Iterator[tuple[str, Callable[[], object]]]:
    """In the order of a user's day, so a step finds in the cache what an earlier one asked."""

    def command(name: str, line: str) -> tuple[str, Callable[[], object]]:
        return f"`{name}`", partial(run, line)

    rows, new = generate(shape, 1), generate(shape, 2)
    write_rows("gold.jsonl", rows)
    write_rows("new.jsonl", new)
    Path("notes.txt").write_text("\n\n".join(row["text"] for row in new[: len(new) // 10]), "utf-8")
    yield command("init", "init t --train gold.jsonl --model script:m")
    yield command("show --messages", "show t --messages")
    yield command("eval", "eval t")
    yield command("errors", "errors t")
    yield command("errors --search", "errors t --search qq0")
    yield command("audit", "audit t")
    yield command("optimize --dry-run", "optimize t --dry-run")
    yield command("optimize --rounds 1", "optimize t --rounds 1 --max-cost 10000")
    add_rule("Heed them twice.")
    yield command("submit", "submit t -m Why --force")
    yield command("compare", "compare t v1 working")
    yield command("diff --rows", "diff t v1 v2 --rows")
    yield command("check", "check t")
    yield command("check FILE", "check t notes.txt")
    yield command("report", "report t -o t.html")
    yield command("restore", "restore t@v1")
    yield command("freeze", "freeze t -o t.json")
    yield command("label --dry-run", "label t.json new.jsonl -o out.jsonl --dry-run")
    yield command("label", "label t.json new.jsonl -o out.jsonl")
    yield command("eval --gold", "eval t.json --gold new.jsonl")
    yield command("score", "score new.jsonl out.jsonl")
    frame, labelled = pd.DataFrame(new), []
    yield "`init(frame)`", partial(promptopt.init, "u", train=frame, model="script:m")
    yield "`load().label(frame)`", lambda: labelled.append(promptopt.load("t.json").label(frame))
    yield "`score(frame, frame)`", lambda: promptopt.score(frame, labelled[0])


def measure(shape: Shape, factor: float, profiled: str | None = None) -> dict[str, float]:
    shape = shape._replace(**{shape.grows: round(getattr(shape, shape.grows) * factor)})

    async def send(_, call) -> Answer:
        return Answer(json.dumps(script(shape, call.request)), tokens=Tokens(500, output=10))

    seconds = {}
    with TemporaryDirectory() as folder, chdir(folder), patch.object(HttpBackend, "send", send):
        for name, step in steps(shape):
            gc.collect()
            profile = cProfile.Profile() if name.strip("`") == profiled else nullcontext()
            began = time.process_time() + children_cpu()
            with profile:
                step()
            seconds[name] = time.process_time() + children_cpu() - began
            if isinstance(profile, cProfile.Profile):
                profile.print_stats("cumulative")
                break
    return seconds


def help_seconds() -> float:
    def once() -> float:
        used = children_cpu()
        arguments = [sys.executable, "-m", "promptopt", "--help"]
        subprocess.run(arguments, check=True, capture_output=True)
        return children_cpu() - used

    return median(once() for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=[*SHAPES], help=", ".join(SHAPES))
    parser.add_argument("--factor", type=float, default=10)
    parser.add_argument("--profile", metavar="STEP", help="Profile it at the larger size.")
    options = parser.parse_args()
    shapes = [SHAPES[name] for name in options.shapes]
    with TemporaryDirectory() as settings:
        os.environ["XDG_CONFIG_HOME"] = settings  # The scripted model is not remembered.
        os.environ["SCRIPT_BASE_URL"] = "http://127.0.0.1/never-called"
        os.environ["SCRIPT_PRICES"] = "1,1,1"
        if options.profile:
            measure(shapes[0], options.factor, options.profile)
            return
        measure(SHAPES["binary"], 0.2)
        columns = [(measure(shape, 1), measure(shape, options.factor)) for shape in shapes]
    print(f"| CPU, s | {' | '.join(options.shapes)} |\n|---|{'---|' * len(shapes)}")
    for name in columns[0][0]:
        cells = (f"{usual[name]:.2f} → {larger[name]:.2f}" for usual, larger in columns)
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\n--help: {help_seconds():.2f} s")


if __name__ == "__main__":
    main()
