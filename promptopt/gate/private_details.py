"""Finds a row's private details in other text: contacts, long numbers, names and rare words.

A quotation of train is found by its word order. These survive a rewording, so they are sought one
by one. A name is known by its capital letter or by the words beside it, since no list holds
every name.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import regex

from promptopt.data.phrase_index import PhraseIndex, is_term
from promptopt.data.rows import Row
from promptopt.data.text import fold, phrase_places, words
from promptopt.kinds.base import Kind
from promptopt.kinds.stop_words import STOP_WORDS

RARE_ROWS, RARE_SHARE = 3, 0.005
"""A word is rare if at most this many train rows hold it, or this share of them."""
RETOLD_SHARE, RETOLD_WORDS = 0.5, 3
"""A sentence retells a row if this share of its words are the row's, and this many are rare."""
_SAMPLE = 30  # Rows read to learn how a word is written. A word that more hold is never rare.
_PHONE_DIGITS = 7

_CONTACT = regex.compile(
    r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+|(?<!\w)@(?!user)\w{3,}"
    r"|(?:https?://|www\.)[\w.-]+/[!-~]*\w",
    regex.ASCII | regex.I,
)
_NUMBER = re.compile(r"\d(?:[ ().\-/‐–－]{0,2}\d)+")
_SERIAL = re.compile(r"\d{5,}")
# Runs of Han or katakana stand for words. Hiragana mostly spells endings and particles.
_WORD = regex.compile(
    r"\p{Han}+|[\p{Katakana}ー]+|[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}ー]]+",
    regex.V1,
)
_SENTENCE = re.compile(r"(?:[^.!?。！？\n]|[.!?](?=\w))+")
_QUOTED = re.compile(r'"[^"\n]{1,60}"')
_AFTER_WORD = regex.compile(r"(?<=[\p{L}\p{N}] )")
_AFTER_TITLE = regex.compile(r"(?i)(?<=\b(?:dr|doctor|nurse|prof|mrs?|ms|miss|herr|frau|mme)\.? )")
# These show that a word is a name even where its row has no capitals, or has them on every noun.
_AFTER_PERSON = regex.compile(
    r"(?i)(?<=\b(?:dr\.?|mrs?\.?|name is|wife|husband|daughter|son|sister|brother|mother"
    r"|father|friend|schwester|bruder|tochter|sohn|mutter|vater|freundin|freund) )"
)
_AFTER_I_AM = regex.compile(r"(?i)(?<=\b(?:i['’]?m|i am|this is) )")
_BEFORE_SPEECH = re.compile(r" (?:says|said|told)\b")
_NAME_CASE = regex.compile(r"(?:\p{Lu}[\p{Ll}\p{M}]+){1,2}")  # Also "McAllister".
_IN_ADDRESS = regex.compile(r"(?<=[@/]\S{0,40})|\S{0,40}@")
_HONORIFIC = re.compile(r"さん|様|氏|先生|くん|ちゃん")
# Brand names have capitals too, and are ordinary words of this field.
_AFTER_TAKING = regex.compile(
    r"(?i)(?<=\b(?:tak(?:e|es|en|ing)|took|on|off|prescribed|started|stopped|tried|added|using"
    r"|(?:\d* ?mgs?|doses?|effects) of|(?:switch|chang|withdraw)\w* (?:\w+ ){0,2}(?:from|to)) )"
)
# So are the people after whom a disease or a scale is named.
_EPONYM = regex.compile(
    r"(?:[-– ]\p{Lu}\p{L}+){0,2}(?:['’]s)? (?i:(?:\w+ )?(?:syndrome|scale)|disease|score|criteria"
    r"|algorithm|palsy|sarcoma|lymphoma|phenomenon|thyroiditis|encephalopathy)\b"
)
_DOSE = re.compile(r" \(?\d[\d.,]* ?(?:mg|mcg|ml)\b", re.I)
_GERMAN = re.compile(r"\b(?:und|ich|nicht|der|das|ist|habe|hatte|mit|nach|eine?|mir|von|seit)\b")
_PUBLIC_NAMES = frozenset(
    """
    monday tuesday wednesday thursday friday saturday sunday january february march april june july
    august september october november december christmas english french german spanish russian
    japanese chinese twitter reddit facebook google youtube covid god doc dr mr mrs ms
    united states kingdom europe european america american african asian caucasian hispanic
    """.split()  # noqa: SIM905
)


class Detail(NamedTuple):
    """A stretch of the checked text, and the same detail in a row."""

    start: int
    end: int
    row: Row
    place: tuple[int, int]
    """Where it stands in the row's text."""


class _Use(NamedTuple):
    """One place where a row has a word, or two words in a row."""

    row: Row
    start: int
    end: int

    @property
    def phrase(self) -> str:
        return self.row.text[self.start : self.end]

    @property
    def capitalised(self) -> bool:
        return self.row.text[self.start].isupper()

    @property
    def ordinary(self) -> bool:
        """In lower case, and not as part of an email address, a handle or a link."""
        text = self.row.text
        return text[self.start].islower() and not _IN_ADDRESS.match(text, self.start)

    @property
    def titled(self) -> bool:
        text = self.row.text
        after_title = self.capitalised and _AFTER_TITLE.match(text, self.start)
        return bool(after_title or _HONORIFIC.match(text, self.end))

    @property
    def introduced(self) -> bool:
        text = self.row.text
        speaks = self.capitalised and _BEFORE_SPEECH.match(text, self.end)
        return bool(speaks or _AFTER_PERSON.match(text, self.start))

    @property
    def could_be_name(self) -> bool:
        """German gives every noun a capital, so there a capital says nothing."""
        return bool(_NAME_CASE.fullmatch(self.phrase)) and not _GERMAN.search(self.row.text)

    @property
    def eponym(self) -> bool:
        return bool(_EPONYM.match(self.row.text, self.end))

    @property
    def medical(self) -> bool:
        text = self.row.text
        is_medicine = _AFTER_TAKING.match(text, self.start) or _DOSE.match(text, self.end)
        return bool(is_medicine or self.eponym)

    def is_inside(self, ranges: Sequence[tuple[int, int]]) -> bool:
        return any(start <= self.start and self.end <= end for start, end in ranges)


class PrivateDetails:
    """Searches for the names and rare words of `train`, and the contacts and numbers of any row.

    Words that `allowed` holds are the product's or the task's own, and always pass.
    """

    def __init__(
        self, kind: Kind, train: PhraseIndex, others: Sequence[Row], allowed: PhraseIndex
    ) -> None:
        self._kind = kind
        self._train, self._others, self._allowed = train, others, allowed
        self._rare = min(max(RARE_ROWS, RARE_SHARE * len(train.rows)), _SAMPLE - 1)
        self._known_uses: dict[str, list[_Use]] = {}

    def find(self, text: str) -> list[Detail]:
        """In the text's order. Of two that overlap, the earlier or else the longer is kept."""
        found = [*self._contacts(text), *self._names(text), *self._retold(text)]
        kept: list[Detail] = []
        for detail in sorted(found, key=lambda detail: (detail.start, -detail.end)):
            if not kept or detail.start >= kept[-1].end:
                kept.append(detail)
        return kept

    def _contacts(self, text: str) -> Iterator[Detail]:
        for key, (start, end) in _contact_keys(text):
            if known := self._row_contacts.get(key):
                yield Detail(start, end, *known)

    @cached_property
    def _row_contacts(self) -> dict[str, tuple[Row, tuple[int, int]]]:
        rows = reversed([*self._train.rows, *self._others])
        return {key: (row, place) for row in rows for key, place in _contact_keys(row.text)}

    def _names(self, text: str) -> Iterator[Detail]:
        # The miner quotes terms in lower case, and an item's id is in lower case too.
        terms = [(0, len(text))] if is_term(text) else [m.span() for m in _QUOTED.finditer(text)]
        quoted = {m.start() for place in terms for m in _WORD.finditer(text, *place)}
        found = [m for m in _WORD.finditer(text) if m.start() in quoted or not m[0][0].islower()]
        for word in found:
            uses = self._proper_uses(word[0])
            named = [use for use in uses if use.titled]
            if self._is_rare(uses) and not any(use.medical for use in uses):
                # Any word may have a capital at the start of a sentence or of a list entry.
                inside = word[0].istitle() and _AFTER_WORD.match(text, word.start())
                named += [
                    use
                    for use in uses
                    if use.could_be_name and (inside or _AFTER_WORD.match(use.row.text, use.start))
                ]
            if word[0][0].isupper() and self._is_introduced(word[0]):
                named += self._uses(word[0])
            yield from (_detail(word.span(), use) for use in named[:1])
        # Both parts of a full name may be common, while the two together are rare.
        for first, last in pairwise(_WORD.finditer(text)):
            name = text[first.start() : last.end()]
            parts = first[0], last[0]
            proper = all(map(self._proper_uses, parts))
            if name != " ".join(parts) or not (proper or name.istitle()):
                continue
            if self._is_rare(uses := self._uses(name)) and not (use := uses[0]).eponym:
                introduced = name.istitle() and (
                    self._is_introduced(first[0]) or _AFTER_I_AM.match(use.row.text, use.start)
                )
                if introduced or (proper and use.phrase.istitle()):
                    yield _detail((first.start(), last.end()), use)

    def _is_introduced(self, word: str) -> bool:
        """Whether it is rare, and every row that has it speaks of a person there."""
        uses = self._uses(word)
        return self._is_rare(uses) and all(use.introduced for use in uses)

    def _retold(self, text: str) -> Iterator[Detail]:
        """The rare words of each sentence that is mostly made of one row's words."""
        for sentence in _SENTENCE.finditer(text):
            found = _WORD.finditer(text, *sentence.span())
            content = [w for w in found if fold(w[0]) not in STOP_WORDS and not w[0].isdigit()]
            by_row: dict[str, dict[str, tuple[tuple[int, int], _Use]]] = {}
            for word in content:
                if self._is_rare(uses := self._uses(word[0])):
                    for use in uses:
                        by_row.setdefault(use.row.text, {})[fold(word[0])] = word.span(), use
            for row_text, rare in by_row.items():
                names = [
                    (place, use)
                    for word, (place, use) in rare.items()
                    if text[slice(*place)].istitle() and use.could_be_name and not use.medical
                    if self._proper_uses(word)
                ]
                places = sorted(place for place, _ in rare.values())
                stretch = text[places[0][0] : places[-1][1]]
                one_term = is_term(stretch) and phrase_places(row_text, stretch)
                retold = len(rare) >= RETOLD_WORDS and not one_term
                if private := [*rare.values()] if retold else names:
                    shared = sum(bool(phrase_places(row_text, word[0])) for word in content)
                    if shared >= max(2, RETOLD_SHARE * len(content)):
                        yield from (_detail(*pair) for pair in private)

    def _uses(self, phrase: str) -> list[_Use]:
        """In a sample of the rows that hold it. Empty for a phrase that anyone may write."""
        if (key := fold(phrase)) not in self._known_uses:
            said, uses = words(phrase), []
            if len(key) > 1 and key not in STOP_WORDS and not self._allowed.first(said):
                rows = islice(self._train.holding(said), _SAMPLE)
                uses = [_Use(r, *place) for r in rows for place in phrase_places(r.text, key)[:3]]
            labelled = (use.is_inside(self._kind.labelled_ranges(use.row)) for use in uses)
            public = key in _PUBLIC_NAMES or any(labelled)
            self._known_uses[key] = [] if public else uses
        return self._known_uses[key]

    def _proper_uses(self, word: str) -> list[_Use]:
        """Empty if some row writes the word in lower case, as an ordinary word."""
        uses = self._uses(word)
        return [] if word.isdigit() or any(use.ordinary for use in uses) else uses

    def _is_rare(self, uses: Sequence[_Use]) -> bool:
        return 0 < len({use.row.where or use.row.text for use in uses}) <= self._rare


def _detail(place: tuple[int, int], use: _Use) -> Detail:
    return Detail(*place, use.row, (use.start, use.end))


def _contact_keys(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Addresses, handles and links, and long numbers in a form that outlasts new punctuation."""
    yield from ((fold(match[0]), match.span()) for match in _CONTACT.finditer(text))
    for match in _NUMBER.finditer(text):
        digits = re.sub(r"\D", "", fold(match[0]))
        starts = range(len(digits) - _PHONE_DIGITS + 1)
        keys = [*(digits[at : at + _PHONE_DIGITS] for at in starts), *_SERIAL.findall(match[0])]
        yield from ((key, match.span()) for key in keys if not key.endswith("0000"))
