"""Spans as a person writes them in a spreadsheet cell: `ADR: dry mouth | Drug: zelvatin`.

Phrases are parted by `|` or a line break. With one type, the prefix is left out. `pain #2` is the
second "pain" in the text, and `none` says that the row has no spans.
"""

import re
from collections.abc import Iterable, Sequence

import regex

from promptopt.data.cells import shown
from promptopt.data.rows import Span
from promptopt.data.text import UNSPACED, fold
from promptopt.errors import InputError

NONE = "none"
SEPARATOR = " | "

_SEPARATORS = re.compile(r"[|\r\n]")
_NUMBERED = re.compile(r"(.*\S)\s+#(\d{1,6})")
_INSIDE_A_WORD = regex.compile(rf"[\w--[{UNSPACED}]]{{2}}", regex.V1)
_QUOTES = "'‘’", '"“”'


def parts_of(cell: str) -> list[str]:
    """The entries of a cell that lists several things."""
    parts = [part for part in map(str.strip, _SEPARATORS.split(cell)) if part]
    return [] if [fold(part) for part in parts] in ([NONE], ["[]"]) else parts


def write_spans(spans: Iterable[Span], text: str, types: Sequence[str]) -> str:
    parts = []
    for start, end, kind in spans:
        if not (phrase := " ".join(text[start:end].replace("|", " ").split())):
            continue
        places = _places(text, phrase)
        if len(places) > 1 or fold(phrase) in (NONE, "ok", "[]") or _NUMBERED.fullmatch(phrase):
            nearest = min(places, key=lambda place: abs(place[0] - start))
            phrase += f" #{places.index(nearest) + 1}"
        prefixed = len(types) > 1 or _typed(phrase, types)
        parts.append(f"{kind}: {phrase}" if prefixed else phrase)
    return SEPARATOR.join(parts) or NONE


def read_spans(cell: str, text: str, types: Sequence[str], where: str) -> tuple[Span, ...]:
    """A phrase with no number takes its first place that no other phrase of the cell covers."""
    wanted = []
    for part in parts_of(cell):
        if not (typed := _typed(part, types)) and len(types) > 1:
            raise InputError(
                f"{where}: {shown(part)} has no type. Write it as TYPE: PHRASE, with one of "
                f"{', '.join(types)}."
            )
        kind, phrase = typed or (types[0], part)
        places = []
        if numbered := _NUMBERED.fullmatch(phrase):
            places = _places(text, numbered[1])[int(numbered[2]) - 1 : int(numbered[2])]
        if not (places := places or _places(text, phrase)):
            raise InputError(f"{where}: {shown(phrase)} is not in the text.")
        wanted.append((kind, places))
    spans: list[Span] = []
    for kind, places in sorted(wanted, key=lambda w: (len(w[1]) > 1, w[1][0][0] - w[1][0][1])):
        free = (p for p in places if not any(s.start < p[1] and p[0] < s.end for s in spans))
        spans.append(Span(*next(free, places[0]), kind))
    return tuple(sorted(set(spans)))


def _typed(part: str, types: Sequence[str]) -> tuple[str, str] | None:
    for kind in sorted(types, key=len, reverse=True):
        if found := re.fullmatch(rf"{re.escape(kind)}\s*[:：]\s*(.+)", part, re.IGNORECASE):
            return kind, found[1]
    return None


def _places(text: str, phrase: str) -> list[tuple[int, int]]:
    """Whole words come first. Case, spacing and the curl of quotes play no part."""

    def pattern(character: str) -> str:
        return next((f"[{q}]" for q in _QUOTES if character in q), re.escape(character))

    said = r"[\s|]+".join("".join(map(pattern, word)) for word in phrase.split())
    places = (found.span(1) for found in re.finditer(f"(?=({said}))", text, re.IGNORECASE))
    return sorted(
        places, key=lambda ends: any(e and _INSIDE_A_WORD.match(text, e - 1) for e in ends)
    )
