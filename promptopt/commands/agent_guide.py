"""The AGENTS.md that tells a coding agent how to run the loop. No version holds it."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path

PLACES = ("AGENTS.md", "prompts/AGENTS.md")
"""Agents also read the one nearest to the files that they edit, so the second place works too."""


def write_guide(root: Path) -> str | None:
    """Returns where the guide is. A file that exists, or a link, is never written to."""
    guide = (files("promptopt.commands") / "coding_agent.md").read_bytes()
    for place in PLACES:
        with suppress(OSError), (root / place).open("xb") as file:
            file.write(guide)
        with suppress(OSError), (root / place).open("rb") as file:
            if file.readline().strip() == guide.splitlines()[0]:
                return place
    return None
