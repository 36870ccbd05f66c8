"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "tasks/README.md"])
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The language and text of each."""
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def commands(text):
    """The arguments of each line that calls promptopt."""
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("promptopt ")]


def prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))
