"""Scripted analysts beside the scripted labeller, and ways to look at a run."""

import json
import re
import zlib
from pathlib import Path
from random import Random

from tests.conftest import git
from tests.corpora import SYMPTOMS, labeller

SINGLE = ("--analyst-mode", "single")


def is_analyst(schema):
    return "edits" in schema["properties"]


def with_analyst(*answers, labels=labeller):
    """The analyst gives these answers in turn, and then no edits. A list is a list of edits."""
    waiting = list(answers)

    def reply(messages, schema):
        if not is_analyst(schema):
            return labels(messages, schema)
        answer = waiting.pop(0) if waiting else []
        return json.dumps({"edits": answer}) if isinstance(answer, list) else answer

    return reply


def investigating(messages, schema):
    """An agent that uses every tool, then guesses at symptoms. A request has just one answer."""
    if "findings" not in schema["properties"]:
        return labeller(messages, schema)
    rows = re.findall(r"^(\w{16}) ", messages[3]["content"], re.MULTILINE)[:4]
    dice = Random(zlib.crc32(messages[1]["content"].encode()))
    edits = [[rule("Mark " + ", ".join(dice.sample(SYMPTOMS, 9)))] for _ in range(2)]
    if len(messages) > 4:
        return json.dumps({"proposals": [{"reason": "r", "edits": some} for some in edits]})
    calls = [
        {"tool": "errors", "category": "false_negative"},
        {"tool": "search", "phrase": "lighthouse"},
        {"tool": "read", "rows": rows},
        {"tool": "draft", "edits": edits[0], "rows": rows},
    ]
    return json.dumps({"calls": calls})


def rule(text, reason="A pattern in the errors"):
    return {"action": "add_rule", "reason": reason, "group": "decisions", "text": text}


def trials():
    [path] = Path("runs").glob("t-*/run.json")
    return json.loads(path.read_text())["trials"]


def hashes(cli):
    return [version["hash"] for version in cli.json("log", "t")["versions"]]


def everything_in_git():
    return git("cat-file", "--batch-all-objects", "--batch")
