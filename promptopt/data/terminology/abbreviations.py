"""Finds the abbreviations that a text defines, as in "transient ischaemic attack (TIA)".

The letters of the short form are sought from the right, after Schwartz and Hearst (2003).
"""

import re
from collections.abc import Mapping

LONGEST_FORM = 160
"""Characters before the bracket that a long form may take."""

_BRACKETED = re.compile(r"\(\s?(\w[\w/+-]{1,9}(?: \w{1,3})?)\s?[),;]")
_CLAUSE_END = re.compile(r"[.;:!?]\s|[()\n]")
_DOUBLED = re.compile(r"\b(\w+) \1\b")
_WORD = re.compile(r"\S+")


def definitions(text: str) -> dict[str, str]:
    """Each short form's first long form."""
    found: dict[str, str] = {}
    for match in _BRACKETED.finditer(text):
        short, before = match[1], text[max(0, match.start() - LONGEST_FORM) : match.start()]
        is_new = short not in found and short != short.lower()
        if is_new and (long := _long_form(short, _CLAUSE_END.split(before)[-1])):
            found[short] = long
    return found


def used(phrase: str, defined: Mapping[str, str]) -> dict[str, str]:
    """The definitions that the phrase draws on."""
    return {
        short: long
        for short, long in defined.items()
        if short in phrase and _whole(short).search(phrase)
    }


def expand(phrase: str, defined: Mapping[str, str]) -> str:
    """With each short form spelt out, or left out where its long form stands there already."""
    for short, long in sorted(used(phrase, defined).items(), key=lambda pair: -len(pair[0])):
        spelt = "" if long.lower() in phrase.lower() else long
        # "Sanfilippo syndrome (SF)" must not make "SF syndrome" say its last word twice.
        phrase = _DOUBLED.sub(r"\1", spelt.join(_whole(short).split(phrase)))
    return phrase


def _whole(short: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(short)}s?(?!\w)")


def _long_form(short: str, before: str) -> str:
    letters = [letter for letter in short.removesuffix("s").lower() if letter.isalnum()]
    starts = [word.start() for word in _WORD.finditer(before)]
    if len(letters) < 2 or not starts:
        return ""
    before = before[starts[-min(len(letters) + 5, 2 * len(letters), len(starts))] :].rstrip()
    start = _by_initials(letters, before)
    if start is None:
        start = _in_order(letters, before)
    long = "" if start is None else before[start:]
    return long if len(long) > len(short) + 2 and short not in long.split() else ""


def _in_order(letters: list[str], text: str) -> int | None:
    """The first letter must begin a word."""
    at = len(text)
    for number, letter in reversed(list(enumerate(letters))):
        fits = (
            place
            for place in reversed(range(at))
            if text[place].lower() == letter and (number or not text[place - 1 : place].isalnum())
        )
        if (at := next(fits, -1)) < 0:
            return None
    return text.rfind(" ", 0, at) + 1


def _by_initials(letters: list[str], text: str) -> int | None:
    """In any order, since a short form may follow the Latin, as in "myotonic dystrophy (DM)"."""
    last = list(re.finditer(r"\w+", text))[-len(letters) :]
    same = sorted(word[0][0].lower() for word in last) == sorted(letters)
    return last[0].start() if same else None
