import json
import math
import random
from itertools import pairwise

import pytest

from promptopt.models.http.logprobs import label_probabilities

OPENING = '{"label": "'


def tokens(*steps):
    """Each step is a certain token, or the chances of several with the sampled one first."""

    def token(piece, chance):
        raw = piece if isinstance(piece, bytes) else piece.encode()
        return {"token": "?", "bytes": list(raw), "logprob": math.log(chance)}

    options = [step if isinstance(step, dict) else {step: 1.0} for step in steps]
    listed = [[token(*item) for item in step.items()] for step in options]
    return [top[0] | {"top_logprobs": top} for top in listed]


@pytest.mark.parametrize(
    ("steps", "choices", "first"),
    [
        ((OPENING, {"yes": 0.6, "no": 0.2, "Maybe": 0.2}), ("yes", "no"), 0.75),
        (('{"label":', {' "no': 0.7, ' "yes': 0.3}), ("yes", "no"), 0.3),
        ((OPENING, {"yes": 0.5, "y": 0.1, 'no"}': 0.4}), ("yes", "no"), 0.6),
        ((OPENING, {"yes": 0.999}), ("yes", "no"), 1.0),
        (('Is it "label": "no"? ', OPENING, {"yes": 0.8, "no": 0.2}), ("yes", "no"), 0.8),
        ((OPENING, "1", {'"': 0.9, "0": 0.1}), ("1", "10"), 0.9),
        ((OPENING, {"a_": 0.8, "no": 0.2}, {"x": 0.75, "y": 0.25}), ("a_x", "a_y", "no"), 0.6),
        ((OPENING, b"\xe7", {b"\x97\x9b": 0.7, b"\x84": 0.3}), ("痛", "無"), 0.7),
    ],
)
def test_probabilities_are_read_where_the_labels_part(steps, choices, first):
    assert label_probabilities(tokens(*steps), choices)[choices[0]] == pytest.approx(first)


@pytest.mark.parametrize(
    ("steps", "choices"),
    [
        (({"yes": 0.9, "no": 0.1},), ("yes", "no")),
        ((OPENING,), ("yes", "no")),
        ((OPENING, {"maybe": 0.5, "yes": 0.3, "no": 0.2}), ("yes", "no")),
        ((OPENING, {"yes": 0.6}), ("yes", "no")),
        ((OPENING, {"no": 0.6, "a_": 0.4}), ("a_x", "a_y", "no")),
        (('{"label":', {' "yes': 0.6, ' "': 0.3, ' "no': 0.1}), ("yes", "no")),
    ],
)
def test_a_figure_that_the_tokens_do_not_settle_is_withheld(steps, choices):
    assert not label_probabilities(tokens(*steps), choices)


def test_any_split_of_a_certain_answer_gives_its_label():
    dice = random.Random(0)
    choices = ("a", "ab", "a b", 'say "a"', "é", "痛み", "label")
    for _ in range(500):
        label = dice.choice(choices)
        text = json.dumps(
            {"label": label}, ensure_ascii=dice.random() < 0.5, indent=dice.choice([None, 1])
        ).encode()
        cuts = [0, *sorted(dice.sample(range(1, len(text)), dice.randrange(9))), len(text)]
        pieces = [text[start:end] for start, end in pairwise(cuts)]
        assert label_probabilities(tokens(*pieces), choices)[label] == 1
