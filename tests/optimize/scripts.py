"""Scripted analysts beside the scripted labeller, and ways to look at a run."""

import json
from pathlib import Path

from tests.conftest import git
from tests.corpora import labeller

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


def rule(text, reason="A pattern in the errors"):
    return {"action": "add_rule", "reason": reason, "group": "decisions", "text": text}


def trials():
    [path] = Path("runs").glob("t-*/run.json")
    return json.loads(path.read_text())["trials"]


def hashes(cli):
    return [version["hash"] for version in cli.json("log", "t")["versions"]]


def everything_in_git():
    return git("cat-file", "--batch-all-objects", "--batch")
