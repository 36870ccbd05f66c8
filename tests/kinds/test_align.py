from itertools import pairwise
from random import Random

import pytest

from promptopt.kinds.spans.align import align


def marked(text, *quotes):
    for start, end, _ in reversed(align(text, [(quote, "x") for quote in quotes])):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text


@pytest.mark.parametrize(
    ("expected", "quotes"),
    [
        ("[pain], [pain] and pain", ["pain", "pain"]),
        ("pain, [rash], [pain]", ["rash", "pain"]),
        ("[back pain] and [pain]", ["pain", "back pain"]),
        ("Pain and [pain]", ["pain"]),
        ("Spain gave me [pain]", ["pain"]),
        ("Spain", ["pain"]),
        ("two [headaches]", ["headache"]),
        ("I [can’t  sleep]", ["Can't sleep"]),
        ("[did n't sleep] .", ["didn't sleep"]),
        ("昨日から[頭痛]と[頭痛]がする", ["頭痛", "頭痛"]),
        ("吃药后[恶心]想吐", ["恶心"]),
        ("[ｶﾞｽ]が出る", ["ガス"]),
        ("傷が", ["傷か"]),
        ("[두통]이 있다", ["두통"]),
        ("มี[ปวดหัว]มาก", ["ปวดหัว"]),
        ("😀 İ ß [cafe\u0301]", ["café"]),
    ],
)
def test_quotes_land_where_a_reader_would_put_them(expected, quotes):
    assert marked(expected.replace("[", "").replace("]", ""), *quotes) == expected


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("vocabulary", "gap"), [(["ab", "abc", "Ü", "боль", "x1"], " "), ([*"頭痛吐気熱"], "")]
)
def test_every_quoted_repeat_gets_its_own_place(seed, vocabulary, gap):
    dice = Random(seed)
    said = dice.choices(vocabulary, k=40)
    text, wanted = gap.join(said), dice.sample(vocabulary, 2)
    found = align(text, [(word, "x") for word in said if word in wanted])
    assert [text[start:end] for start, end, _ in found] == [w for w in said if w in wanted]
    assert all(a.end <= b.start for a, b in pairwise(found))


def test_a_long_repetitive_text_is_aligned_whole():
    """Were each quote to weigh each place, this would take billions of steps."""
    text = "痛" * 50_000
    found = align(text, [("痛", "x")] * 50_000 + [(f"absent {n}", "x") for n in range(200)])
    assert [span.start for span in found] == list(range(50_000))
