"""Splits a text into tokens and words, and hashes it, in spaced and unspaced scripts."""

import hashlib
import re
import unicodedata
from functools import lru_cache

import regex

type Offsets = tuple[tuple[int, int], ...]

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

# Word breaks in an unspaced script need a dictionary, so each character stands as a word.
_WORD = rf"[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+"
_WORDS = regex.compile(_WORD, regex.V1)
_ASCII_WORDS = re.compile(r"[a-z0-9]+")
_MARKS = regex.compile(r"[^\p{L}\p{N}\p{M}]+")
_CHARACTERS = regex.compile(r"\X")
_TOKENS = regex.compile(rf"{_WORD}|(?=\S)\X", regex.V1)
# Korean joins its particles to the word, so there too a span may end between two letters.
_INSIDE_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}]]{{2}}", regex.V1)


def tokenize(text: str) -> Offsets:
    """Where each word and each other mark lies."""
    return tuple(match.span() for match in _TOKENS.finditer(text))


def word_offsets(text: str) -> Offsets:
    return tuple(match.span() for match in _WORDS.finditer(text))


def cuts_word(text: str, at: int) -> bool:
    """Whether an offset lies inside a word of a script that puts spaces between its words."""
    return at > 0 and _INSIDE_WORD.match(text, at - 1) is not None


def fold(text: str) -> str:
    """Without differences of case or character width."""
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    """The words alone, without case, punctuation or width differences."""
    if text.isascii():  # The same words, found several times faster.
        return _ASCII_WORDS.findall(text.lower())
    return _WORDS.findall(fold(text))


def plain(text: str) -> str:
    """Folded, with one space for each run of other marks. Unspaced scripts stay whole."""
    return _MARKS.sub(" ", fold(text)).strip()


def phrase_places(text: str, phrase: str) -> Offsets:
    """Where the phrase's words stand in the text, whatever their case and punctuation."""
    wanted, (folded, offsets, index) = words(phrase), _indexed_words(text)
    size, likely = len(wanted), index.get(wanted[0], []) if wanted else []
    starts = (at for at in likely if folded[at : at + size] == wanted)
    return tuple((offsets[at][0], offsets[at + size - 1][1]) for at in starts)


@lru_cache(maxsize=1)  # A long text is searched for many phrases in a row.
def _indexed_words(text: str) -> tuple[list[str], Offsets, dict[str, list[int]]]:
    folded, offsets = placed_words(text)
    index: dict[str, list[int]] = {}
    for at, word in enumerate(folded):
        index.setdefault(word, []).append(at)
    return folded, offsets, index


def placed_words(text: str) -> tuple[list[str], Offsets]:
    """`words`, with where each lies. Folding can join and split words, as in ｶﾞ and ℃."""
    if text.isascii():
        return words(text), word_offsets(text)
    pieces = [(fold(match[0]), match.span()) for match in _CHARACTERS.finditer(text)]
    origin = [place for piece, place in pieces for _ in piece]
    found = list(_WORDS.finditer("".join(piece for piece, _ in pieces)))
    places = ((origin[match.start()][0], origin[match.end() - 1][1]) for match in found)
    return [match[0] for match in found], tuple(places)


def replace_surrogates(text: str) -> str:
    """Puts "?" for each lone surrogate (half of an emoji), which servers and tokenizers refuse."""
    return text.encode(errors="replace").decode()


def byte_size(text: str) -> int:
    """In UTF-8. A post that was cut short may end in half an emoji."""
    return len(text.encode(errors="surrogatepass"))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def duplicate_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing or punctuation."""
    return digest(" ".join(words(text)) or text.strip())
