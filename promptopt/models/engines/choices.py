"""Label probabilities from next-token scores, for both in-process back ends.

The choices' answers form a tree of tokens. The model is asked only where the tree forks, so
labels whose first tokens differ take one pass. A label's probability is the product of its
branches' probabilities. The closing quote is a token too, which tells `pain` from `pain relief`.
"""

import json
import math
from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from promptopt.models.engines.tokens import ChatTokenizer, Ids, common_length, not_a_number
from promptopt.models.request import CHOICE_KEY, Answer, Tokens

NEGLIGIBLE = 1e-4
"""A branch less likely than this is not explored: its labels share its probability equally."""


class Fork(NamedTuple):
    """A place where the choices' answers differ, and the tokens that can come next."""

    path: Ids
    """The answer's tokens so far."""
    options: Ids


def _written(choice: str) -> str:
    return json.dumps({CHOICE_KEY: choice}, ensure_ascii=False)


@lru_cache(maxsize=64)
def spell(chat: ChatTokenizer, choices: tuple[str, ...]) -> Mapping[str, Ids]:
    return {choice: chat.text(_written(choice)) for choice in choices}


def weigh(
    spelled: Mapping[str, Ids],
) -> Generator[list[Fork], Sequence[Sequence[float]], dict[str, float]]:
    """Yields one level of forks at a time, and is sent the logits of each fork's options."""
    found: dict[str, float] = {}
    branches = [(list(spelled), 1.0)]
    while True:
        level = []
        for labels, mass in branches:
            if mass < NEGLIGIBLE or len({spelled[label] for label in labels}) == 1:
                found |= dict.fromkeys(labels, mass / len(labels))
            else:
                level.append((*_fork(labels, spelled), mass))
        if not level:
            return {label: found[label] for label in spelled}
        scores = yield [fork for fork, _, _ in level]
        branches = [
            (labels, mass * share)
            for (_, groups, mass), logits in zip(level, scores, strict=True)
            for labels, share in zip(groups, _softmax(logits), strict=True)
        ]


def choose(probabilities: Mapping[str, float], tokens: Tokens) -> Answer:
    best = max(probabilities, key=probabilities.__getitem__)
    return Answer(_written(best), probabilities=probabilities, tokens=tokens)


def _fork(labels: list[str], spelled: Mapping[str, Ids]) -> tuple[Fork, list[list[str]]]:
    first = spelled[labels[0]]
    depth = min(common_length(first, spelled[label]) for label in labels)
    groups: dict[int, list[str]] = {}
    for label in labels:
        groups.setdefault(spelled[label][depth], []).append(label)
    return Fork(first[:depth], tuple(groups)), list(groups.values())


def _softmax(logits: Sequence[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    if math.isnan(total := sum(weights)):
        raise not_a_number()
    return [weight / total for weight in weights]
