import json
from contextlib import suppress
from random import Random

import pytest

from promptopt.data.rows import Row
from promptopt.kinds.answers import decode
from promptopt.kinds.base import Unusable
from promptopt.kinds.classify import Classify
from promptopt.kinds.spans.kind import Spans

YES_NO = Classify(["0", "1"], "1", {"0": "no", "1": "yes"})
QUOTES, INDICES = (Spans(["ache", "drug"], indexed=style) for style in (False, True))
ROW = Row("sore left knee , then zelvatin")
WRAPS = ["%s", "```json\n%s\n```", "Sure! %s Hope it helps.", "<think>{ hm [</think>\n%s", " %s\n"]


def label(text):
    return YES_NO.read(decode(text), ROW, None).value


def spans(text, kind=QUOTES):
    found = kind.read(decode(text), ROW, None)
    return [(ROW.text[start:end], name) for start, end, name in found.value], found.dropped


@pytest.mark.parametrize(
    "text",
    [
        *('"Yes."', "Yes.", "**YES**", "Label: yes", '["yes"]', "1", "1.0", '{"label": 1}'),
        *('{"Label": "Yes"}', "{'label': 'yes'}", '{"label": "yes",}', "{label: yes}"),
        '{"label": "yes"} So: {"label": "yes"}',
        *(r'"{\"label\": \"yes\"}"', '{"label": "yes"}<think>That will do.</think>'),
        *(wrap % '{"label": "yes"}' for wrap in WRAPS),
    ],
)
def test_what_is_unambiguous_is_read(text):
    assert label(text) == "1"


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "null", "{}", "[]", "maybe", "yes or no", "not yes", '{"label": null}', "2"),
        *('{"label": "ye', '{"label": "yes"', '["yes", "no"]', '{"label": "yes", "label": "no"}'),
        *('{"label": "yes"} or rather {"label": "no"}', '<think>is it {"label": "yes"}', "NaN"),
        '```{"label": "yes"}``` ```{"label": "no"}```',
        pytest.param("[" * 100_000, id="deep"),
        pytest.param("9" * 10_000, id="long number"),
    ],
)
def test_no_label_is_invented(text):
    with pytest.raises(Unusable):
        label(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"ache": ["left knee"], "drug": []}',
        '{"ache": ["left knee"], "drug": null}',
        '{"ache": ["left knee", null], "drug": ""}',
        '{"ache": "left knee", "drug": []}',
        '{"ACHE": ["Left  Knee."]}',
        '{"entities": [{"text": "left knee", "type": "ache"}]}',
        'They are: [{"text": "left knee", "label": "ache"}]',
        '["O", "I-ache", "I-ache", "O", "O", "O"]',
    ],
)
def test_spans_are_read_in_any_clear_shape(text):
    assert spans(text) == ([("left knee", "ache")], 0)


@pytest.mark.parametrize(
    "text",
    [
        "null",
        "{}",
        "None found",
        '{"ache": null}',
        '{"ache": [3]}',
        '{"ache": [true]}',
        '{"ache": "No idea", "drug": []}',
        '["knee"]',
        '["O", "B-ache"]',
    ],
)
def test_an_unreadable_answer_is_not_nothing_found(text):
    with pytest.raises(Unusable):
        spans(text)


def test_null_for_every_type_is_nothing_found():
    assert spans('{"ache": null, "drug": null}') == ([], 0)


def test_a_number_is_a_quote_as_the_text_spells_it():
    row = Row("20 tablets of 2.50 mg")
    found = QUOTES.read(decode('{"ache": 20, "drug": [{"text": 2.50}]}'), row, None)
    assert [row.text[start:end] for start, end, _ in found.value] == ["20", "2.50"]


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("<think>", "</think>"),
        ("[THINK]", "[/THINK]"),
        ("<thought>", "</thought>"),
        ("<THINK>", "</THINK>"),
        ("<scratchpad>", "</scratchpad>"),
        ("<unused94>thought\n", "<unused95>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("analysis", "assistantfinal"),
    ],
)
def test_reasoning_is_skipped_and_never_read_as_the_answer(start, end):
    thought = 'Is it {"label": "no"}?'
    assert label(f'{start}{thought}{end}{{"label": "yes"}}') == "1"
    assert label(f"{thought}{end} yes") == "1"
    with pytest.raises(Unusable):
        label(start + thought)


def test_absent_and_punctuation_spans_are_dropped_and_counted():
    answer = '{"ache": ["headache", ",", "knee", "knee", ""], "mood": ["sore"]}'
    assert spans(answer) == ([("knee", "ache")], 5)


def test_a_type_switch_in_tags_starts_a_span():
    found, _ = spans('["B-ache", "I-drug", "I-drug", "B-ache", "O", "O"]')
    assert found == [("sore", "ache"), ("left knee", "drug")]


@pytest.mark.parametrize(
    ("text", "indices", "found"),
    [
        ("left knee", [1, 2], "left knee"),
        ("knee", [0, 1, 2], "sore left knee"),  # One word in three is over 0.3.
        ("knee", [0, 4], None),  # One in four is not.
        ("zelvatin", [1], None),
        ("knee", [2, 99], None),
        ("knee", [], None),
    ],
)
def test_indices_count_when_the_text_agrees(text, indices, found):
    answer = json.dumps({"ache": [{"text": text, "indices": indices}]})
    assert spans(answer, INDICES) == (([(found, "ache")], 0) if found else ([], 1))


@pytest.mark.parametrize("seed", range(5))
def test_wrapped_json_is_read_whole_and_no_fragment_of_it_is(seed):
    dice = Random(seed)
    for wrap in WRAPS * 4:
        quotes = [
            "".join(dice.choices("ab {}[]\"'\\:,痛\n", k=6)) for _ in range(dice.randrange(4))
        ]
        text = json.dumps(answer := {"ache": quotes, "drug": []}, ensure_ascii=False)
        assert decode(wrap % text) == answer
        for end in range(len(text)):
            with pytest.raises(Unusable):
                spans(text[:end])


def test_noise_is_a_label_or_unusable_and_never_a_crash():
    dice = Random(0)
    parts = [
        *"{}[]:,\"' \\\n",
        '"ache"',
        '"label"',
        '"text"',
        '"indices"',
        "yes",
        "1",
        "null",
        "```",
    ]
    for _ in range(3000):
        text = "".join(dice.choices(parts, k=dice.randrange(12)))
        with suppress(Unusable):
            assert label(text) in ("0", "1")
        with suppress(Unusable):
            assert spans(text, INDICES)[0] == []


def test_probabilities_are_kept_under_the_datas_labels():
    found = YES_NO.read({"label": "yes"}, ROW, {"no": 0.25, "yes": 0.75})
    assert (found.confidence, found.probabilities) == (0.75, {"0": 0.25, "1": 0.75})
