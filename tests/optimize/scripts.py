"""Small corpora, scripted analysts beside the scripted labellers, and ways to look at a run."""

import json
import re
from pathlib import Path
from random import Random

from tests.conftest import git
from tests.corpora import SIZES, SYMPTOMS, labeller, rows_of, write_rows

SINGLE = ("--analyst-mode", "single")
MINER = ("optimize", "t", "--only", "miner")
ANALYST = ("optimize", "t", "--only", "analyst", "--train-rows", 16, *SINGLE)
EVERY_SYMPTOM = "Symptoms: " + ", ".join(sorted(SYMPTOMS))
FIRST_MESSAGES = 2 + 2 * 8
"""In a request of v1, which has eight examples."""


def small(kind):
    """Half of each split. The `graded` corpus has classes that its texts say nothing about."""
    source = "classify" if kind == "graded" else kind
    splits = {split: rows_of(source, split)[: size // 2] for split, size in SIZES.items()}
    if kind == "graded":
        for row in (row for rows in splits.values() for row in rows):
            row["label"] = int(_graded_gold(_number(row["text"])))
    return splits


def files_of(splits):
    """Writes the splits, and returns `init`'s options."""
    return [
        p for s, rows in splits.items() for p in (f"--{s}", write_rows(f"data/{s}.jsonl", rows))
    ]


def texts(kind, split):
    return {row["text"] for row in small(kind)[split]}


def label(yes):
    return json.dumps({"label": "yes" if yes else "no"})


def has_symptom(messages):
    text = messages[-1]["content"].rpartition("The text:")[2]
    return any(symptom in text for symptom in SYMPTOMS)


def graded(messages, schema):
    """A labeller that gains from more examples, and from each of two rules with "Heed" in them.

    As the analyst, it reads, drafts and then proposes one such rule. A request has just one answer.
    """
    if "rules" in schema["properties"]:
        return json.dumps({"rules": []})
    if "proposals" in schema["properties"]:
        return investigating(messages, "Heed" + " well" * messages[1]["content"].count("Heed"))
    steps = (len(messages) > FIRST_MESSAGES) + min(2, messages[0]["content"].count("Heed"))
    number = _number(messages[-1]["content"])
    return label(_graded_gold(number) != (number * 7 % 20 < (12, 8, 4, 1)[steps]))


def _number(text):
    return int(re.findall(r"(\d+) on \w+day", text)[-1])


def _graded_gold(number):
    return Random(number).random() < 0.5


def investigating(messages, text):
    """An agent's turn. It uses every tool but `browse`, and then proposes a rule."""
    if len(messages) > 4:
        return json.dumps({"proposals": [{"reason": "r", "edits": [rule(text)]}]})
    calls = [
        {"tool": "errors"},
        {"tool": "search", "phrase": "lighthouse"},
        {"tool": "read", "rows": re.findall(r"^(\w{16}) ", messages[3]["content"], re.M)[:4]},
        {"tool": "draft", "edits": [rule(text)]},
    ]
    return json.dumps({"calls": calls})


def is_analyst(schema):
    return "edits" in schema["properties"]


def with_analyst(*answers, labels=labeller):
    """The analyst gives one answer a round, and then no edits. A list is a bundle of edits."""
    waiting = list(answers)

    def reply(messages, schema):
        if not is_analyst(schema):
            return labels(messages, schema)
        answer = waiting.pop(0) if waiting else []
        if not isinstance(answer, list):
            return answer
        return json.dumps(
            {"reason": answer[0].get("reason", "") if answer else "", "edits": answer}
        )

    return reply


def rule(text, reason="A pattern in the errors"):
    """The reason of a bundle's first edit is given for the whole bundle."""
    return {"action": "add_rule", "reason": reason, "group": "decisions", "text": text}


def trials():
    [path] = Path("runs").glob("t-*/run.json")
    return json.loads(path.read_text())["trials"]


def verdicts():
    return [trial.get("verdict") for trial in trials()]


def hashes(cli):
    return [version["hash"] for version in cli.json("log", "t")["versions"]]


def everything_in_git():
    return git("cat-file", "--batch-all-objects", "--batch")
