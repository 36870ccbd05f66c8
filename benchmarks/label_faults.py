"""`label` against a simulated server that spoils a fifth of its replies, killed five times.

    python -m benchmarks.label_faults

The server draws each answer at random from 50 labels and remembers it, so a label that is
misplaced or made up shows. After the kills, the command is run until no row is left failed.
"""

import argparse
import csv
import json
import random
import time
from collections import Counter, defaultdict

from benchmarks import label_setup as setup
from tests.fake_server import FakeServer, faulty

LABELS = tuple(f"class-{n}" for n in range(50))
KILLS, CONCURRENCY, MOST_RUNS = 5, 128, 15


class Model:
    def __init__(self, seed: int) -> None:
        self.run = 0
        self.given = defaultdict(list)
        """For each text, the run and label of every good answer."""
        self._dice = random.Random(seed)

    def __call__(self, messages, schema) -> str:
        label = self._dice.choice(LABELS)
        self.given[messages[-1]["content"]].append((self.run, label))
        return json.dumps({"label": label})


def run_to_the_end(start, model: Model, rows: int) -> None:
    for model.run in range(MOST_RUNS):
        with start() as process:
            if model.run < KILLS:
                goal = rows * (model.run + 1) // (KILLS + 1)
                while len(model.given) < goal and process.poll() is None:
                    time.sleep(0.005)
                process.kill()
            printed, _ = process.communicate()
        time.sleep(0.2)  # The server finishes the dead process's calls.
        failed = f", {json.loads(printed)['failed']:,} failed" if printed else ""
        print(f"Run {model.run + 1}: exit {process.returncode}{failed}", flush=True)
        assert process.returncode in ((-9,) if model.run < KILLS else (0, 3))
        if not process.returncode:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    model, rows = Model(options.seed), options.rows
    reply = faulty(model, 0.2, seed=options.seed + 1)
    with setup.scratch() as folder, FakeServer(reply, latency=0.01, record=False) as server:
        setup.point_at(server.url)
        setup.freeze(frozen := folder / "t.json", labels=LABELS, timeout=2)
        source, output = setup.write_posts(folder / "in.csv", rows), folder / "out.csv"
        arguments = (frozen, source, output, "openai:gpt-6-luna", f"--concurrency={CONCURRENCY}")
        run_to_the_end(lambda: setup.start_label(*arguments), model, rows)
        with output.open(newline="") as file:
            written = list(csv.DictReader(file))
    expected = [(f"{n:07}", setup.post(n)) for n in range(rows)]
    in_place = [(row["id"], row["text"]) for row in written] == expected
    wrong = sum(
        row["predicted_label"] not in [label for _, label in model.given[row["text"]][-1:]]
        for row in written
    )
    wasted = Counter(run for answers in model.given.values() for run, _ in answers[:-1])
    good = sum(map(len, model.given.values()))
    print(f"{server.counts['requests']:,} calls, {1 - good / server.counts['requests']:.1%} faulty")
    print(f"Every row once and in its place: {in_place}")
    print(f"Labels that are not the model's last good answer for that row: {wrong}")
    print(f"Good answers asked for again, by run: {[wasted[n] for n in range(model.run + 1)]}")
    in_flight = all(run < KILLS and count <= CONCURRENCY for run, count in wasted.items())
    print(f"Only at a kill, and within the {CONCURRENCY} calls in flight: {in_flight}")
    setup.verdict(in_place and not wrong and in_flight)


if __name__ == "__main__":
    main()
