"""A mention to be coded, as the text of a row: the passage around it, with the mention marked.

Everything that a linker may know is then in `Row.text`, so hashes, duplicates, examples and the
contamination check treat a mention as they treat any other row.
"""

from collections.abc import Mapping
from typing import NamedTuple

from promptopt.data.terminology.abbreviations import definitions, used

OPEN, CLOSE = "⟦", "⟧"
CONTEXT = 240
"""Characters kept on each side of a mention."""

_UNMARKED = str.maketrans(OPEN + CLOSE, "[]")


class Mention(NamedTuple):
    """A phrase, with the text on each side of it."""

    before: str
    phrase: str
    after: str

    @classmethod
    def of(cls, text: str) -> Mention:
        """A text with no marks is all mention."""
        before, opened, rest = text.partition(OPEN)
        phrase, closed, after = rest.partition(CLOSE)
        return cls(before, phrase, after) if opened and closed else cls("", text, "")

    @property
    def passage(self) -> str:
        return "".join(self)

    @property
    def text(self) -> str:
        before, phrase, after = (part.translate(_UNMARKED) for part in self)
        if not phrase.strip():
            return ""
        return f"{before}{OPEN}{phrase}{CLOSE}{after}" if (before + after).strip() else phrase


class Document:
    """A whole text, from which `mention` cuts the text of the row for one span."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._defined: Mapping[str, str] = definitions(text)

    def mention(self, start: int, end: int, phrase: str | None = None) -> str:
        """`phrase` stands in for the text between the offsets, as when the mention has gaps.

        An abbreviation that is defined beyond the passage has its definition added.
        """
        phrase = self.text[start:end] if phrase is None else phrase
        before, after = self.text[max(0, start - CONTEXT) : start], self.text[end : end + CONTEXT]
        if start > CONTEXT:
            before = "… " + before.split(" ", 1)[-1]
        if end + CONTEXT < len(self.text):
            after = after.rsplit(" ", 1)[0] + " …"
        if needed := used(phrase, self._defined):
            near = definitions(before + phrase + after)
            far = ((short, long) for short, long in needed.items() if short not in near)
            after += "".join(f"\n{long} ({short})" for short, long in far)
        return Mention(before, phrase, after).text
