"""The queries for one mention: as written, with its abbreviations spelt out, and in parts."""

import re
from collections.abc import Collection
from typing import NamedTuple

from promptopt.data.terminology.abbreviations import definitions, expand
from promptopt.data.terminology.mentions import Mention

MOST_PARTS = 6

_JOINT = re.compile(r"(?:\s*(?:,|/|&|\b(?:and|or|nor)\b)\s*)+", re.IGNORECASE)
_CONJUNCTION = re.compile(r"/|&|\b(?:and|or|nor)\b", re.IGNORECASE)


class Query(NamedTuple):
    """A mention to search for, with its other forms."""

    phrase: str
    short: str = ""
    """As it was written, if an abbreviation in it has been spelt out."""
    parts: tuple[str, ...] = ()


def query_of(text: str, aids: Collection[str]) -> Query:
    mention = Mention.of(text)
    phrase = mention.phrase
    if "abbreviations" in aids:
        phrase = expand(phrase, definitions(mention.passage))
    parts = coordinated(phrase) if "coordination" in aids else ()
    return Query(phrase, mention.phrase if phrase != mention.phrase else "", parts)


def coordinated(phrase: str) -> tuple[str, ...]:
    """ "knee and hip pain" holds "knee pain" and "hip pain"; "sore arms or legs", "sore legs"."""
    if not _CONJUNCTION.search(phrase):
        return ()
    pieces = [piece.split() for piece in _JOINT.split(phrase) if piece.strip()]
    if not 2 <= len(pieces) <= MOST_PARTS:
        return ()
    first, last = pieces[0], pieces[-1]
    if len(last) > 1:
        pieces = [*(piece + last[1:] for piece in pieces[:-1]), last]
    else:
        pieces = [first, *(first[:-1] + piece for piece in pieces[1:])]
    return tuple(dict.fromkeys(" ".join(piece) for piece in pieces))
