"""Takes the README's picture of a report.

    python -m benchmarks.report_picture docs/report.png              # of a simulated run
    python -m benchmarks.report_picture docs/report.png FILE.html    # of any report

The simulated run optimises the `impacts` sample against a script, which knows the gold and errs
less as the prompt shows more of it. Its scores and price say nothing about any model.
"""

import argparse
import json
import os
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from promptopt.api.task import Task
from promptopt.commands.demo import TASK, sample_workspace
from tests.browser import Chromium
from tests.fake_server import FakeServer

MODEL = "simulated:scripted-labeller"


def labeller(rows: list[dict]):
    def reply(messages, schema):
        taught = " ".join(message["content"] for message in messages[:-1]).lower()
        row = next(row for row in rows if row["text"] in messages[-1]["content"])
        answer = {label: [] for label in schema["properties"]}
        for span in row["spans"]:
            phrase = span["text"]
            luck = 0.8 * _dice(phrase) + 0.2 * _dice(phrase + messages[0]["content"])
            if phrase.lower() in taught or luck < 0.3 + len(messages) / 300:
                answer[span["type"]].append(phrase)
            elif _dice(row["text"]) < 0.4:
                start = row["text"].rfind(" ", 0, max(span["start"] - 1, 0)) + 1
                answer[span["type"]].append(row["text"][start : span["end"]])
        if _dice(row["text"] + messages[0]["content"]) < 0.1:
            answer[min(answer)].append(max(row["text"].split(), key=len).strip(".,?!"))
        return json.dumps(answer)

    return reply


def _dice(text: str) -> float:
    return zlib.crc32(text.encode()) / 2**32


def simulated_report(folder: Path) -> Path:
    sample_workspace(folder)
    files = (folder / "tasks" / TASK).glob("*.jsonl")
    rows = [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]
    with FakeServer(labeller(rows), record=False) as server:
        os.environ["XDG_CONFIG_HOME"] = str(folder / "runs")  # Keeps no consent to the script.
        os.environ |= {"SIMULATED_BASE_URL": server.url, "SIMULATED_PRICES": "0.4,0.04,1.6"}
        task = Task(TASK, folder)
        task.optimize(only="miner", rounds=6, model=MODEL)
    task.report(output := folder / "report.html")
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", type=Path)
    parser.add_argument("report", type=Path, nargs="?")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, Chromium() as browser:
        browser.open(options.report or simulated_report(Path(folder)), width=1120, scale=1.5)
        end = "document.querySelector('#compare').offsetTop - 8"
        browser.picture(options.picture, height=browser.run(end))


if __name__ == "__main__":
    main()
