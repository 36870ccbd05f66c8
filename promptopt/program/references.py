"""Train text that a program points at by hash, so that Git never holds it."""

import re
from collections.abc import Iterable, Mapping

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.program.items import Program

_PHRASE = re.compile(r"\[\[train ([0-9a-f]{16}) (\d+):(\d+)\]\]")


def phrase_reference(row: Row, start: int, end: int) -> str:
    return f"[[train {digest(row.text)} {start}:{end}]]"


def phrase_references(program: Program) -> set[str]:
    texts = (entry.item.text or "" for entry in program.entries.values())
    return {match[0] for text in texts for match in _PHRASE.finditer(text)}


def look_up(references: set[str], train: Iterable[Row]) -> dict[str, str]:
    """The text of each phrase reference whose row is in `train`."""
    if not references:
        return {}
    texts = {digest(row.text): row.text for row in train}
    matches = (match for reference in references for match in _PHRASE.finditer(reference))
    return {m[0]: texts[m[1]][int(m[2]) : int(m[3])] for m in matches if m[1] in texts}


def expand(text: str, phrases: Mapping[str, str]) -> str:
    return _PHRASE.sub(lambda match: phrases.get(match[0], match[0]), text)


def blank_references(text: str) -> str:
    """With spaces where the references were, so that a check does not read their digits."""
    return _PHRASE.sub(lambda match: " " * len(match[0]), text)
