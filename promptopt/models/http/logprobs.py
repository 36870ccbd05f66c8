"""Label probabilities, from the log-probabilities of an answer's tokens."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from promptopt.models.request import CHOICE_KEY

type Token = Mapping[str, Any]

_VALUE_START = re.compile(rb'"%s"\s*:\s*"' % CHOICE_KEY.encode())
_MOST_UNASSIGNED = 0.05
"""The most probability that may belong to an unknown label, as a share of that which is known."""


def alternatives_wanted(choices: Sequence[str]) -> tuple[int, ...]:
    """How many alternatives to ask for at each token, and what to settle for."""
    return (10 if len(choices) <= 3 else 20, 5)


def label_probabilities(
    tokens: Sequence[Token] | None, choices: Sequence[str]
) -> dict[str, float] | None:
    """Each choice's share of the probability.

    Empty if too much probability belongs to no known choice, and None if the tokens show no label.
    """
    try:
        return _from_tokens(tokens, choices) if tokens and choices else None
    except LookupError, TypeError, AttributeError:  # The answer itself may still be good.
        return None


def _from_tokens(tokens: Sequence[Token], choices: Sequence[str]) -> dict[str, float] | None:
    pieces = [_bytes(token) for token in tokens]
    text = b"".join(pieces)
    matches = list(_VALUE_START.finditer(text))  # Reasoning may come first, and may quote it.
    if not matches:
        return None
    value, spellings = matches[-1].end(), _spellings(tuple(choices))
    mass = dict.fromkeys(choices, 0.0)
    path, unassigned = 1.0, 0.0
    for token, piece, end in zip(tokens, pieces, accumulate(map(len, pieces)), strict=True):
        if end <= value:
            continue
        start = end - len(piece)
        lead, so_far = text[start:value], text[value:start]
        options = {_bytes(other): _probability(other) for other in token.get("top_logprobs") or ()}
        options[piece] = _probability(token)
        fits = {
            option: _matching_choices(so_far + option[len(lead) :], spellings)
            for option in options
            if option.startswith(lead)
        }
        for option, labels in fits.items():
            if len(labels) == 1:
                mass[next(iter(labels))] += path * options[option]
            elif labels and option != piece:
                unassigned += path * options[option]
        if unlisted := _matching_choices(so_far, spellings).difference(*fits.values()):
            rest = max(0.0, 1 - sum(options.values()))
            unassigned += path * min(rest, len(unlisted) * min(options.values()))
        if len(fits[piece]) < 2:
            return _shares(mass, unassigned) if fits[piece] else None
        path *= options[piece]  # Several labels begin this way; the next token tells them apart.
    return None


def _shares(mass: dict[str, float], unassigned: float) -> dict[str, float]:
    known = sum(mass.values())
    if not known > 0 or unassigned > _MOST_UNASSIGNED * known:
        return {}
    return {choice: part / known for choice, part in mass.items()}


def _matching_choices(begun: bytes, spellings: Mapping[bytes, str]) -> set[str]:
    return {
        choice
        for spelling, choice in spellings.items()
        if spelling.startswith(begun) or begun.startswith(spelling)
    }


@lru_cache(maxsize=64)
def _spellings(choices: tuple[str, ...]) -> dict[bytes, str]:
    """Each choice as JSON may write it, up to and with its closing quote."""
    return {
        json.dumps(choice, ensure_ascii=escaped)[1:].encode(errors="replace"): choice
        for choice in choices
        for escaped in (False, True)
    }


def _bytes(token: Token) -> bytes:
    """A token may hold part of a character, which only its bytes show."""
    return bytes(token.get("bytes") or ()) or str(token["token"]).encode(errors="replace")


def _probability(token: Token) -> float:
    return math.exp(min(0.0, token["logprob"]))
