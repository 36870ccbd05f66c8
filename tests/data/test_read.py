import json
import re

import pytest

from promptopt.data.cells import canonical_label
from promptopt.data.columns import Columns, column_value, infer_columns
from promptopt.data.read import read_rows, unify_labels
from promptopt.data.rows import Row, Span
from promptopt.errors import InputError

CLASSES = Columns(text="text", label="label")
OFFSETS = Columns(text="text", spans="spans")
TAGGED = Columns(tokens="tokens", tags="ner_tags")
RASH = (Span(2, 6, "ADR"),)


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            {"ID": 1, " Text": "a", "LABEL": 1, "type": "post"},
            {"id": "ID", "text": " Text", "label": "LABEL"},
        ),
        (
            {"tweet_id": 1, "tweet_text": "a", "category": "x", "predicted_label": "y"},
            {"id": "tweet_id", "text": "tweet_text", "label": "category"},
        ),
        (
            {"tokens": "['a']", "labels": "['ADR']", "ner_tags": "['B-ADR']"},
            {"tokens": "tokens", "tags": "ner_tags"},
        ),
        ({"words": ["a"], "labels": ["O"]}, {"tokens": "words", "tags": "labels"}),
        ({"sentence": ["a"], "tags": ["O"]}, {"tokens": "sentence", "tags": "tags"}),
        ({"text": "a", "entities": []}, {"text": "text", "spans": "entities"}),
        ({"text": "a", "label": [[0, 1, "X"]]}, {"text": "text", "spans": "label"}),
        ({"text": "[1] a", "tags": ["fun"], "label": "O"}, {"text": "text", "label": "label"}),
    ],
)
def test_inference(saved, row, expected):
    assert infer_columns(saved("a.jsonl", jsonl(row))) == Columns(**expected)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("tweet,post,label", "any of 'tweet', 'post' could be the text column.*--text-column"),
        ("text,ade,language", "columns are 'text', 'ade', 'language'.*--label-column"),
        ("text,label,spans", "--label-column or --spans-column"),
        ("a,b,label", "no text column"),
    ],
)
def test_ambiguity_names_the_option(saved, header, message):
    with pytest.raises(InputError, match=message):
        infer_columns(saved("a.csv", f"{header}\na,1,[]\n"))


def test_given_columns_win_and_are_checked(saved):
    path = saved("a.csv", "Tweet,post,ADE,label,User\na,b,1,0,u\n")
    given = Columns(text="tweet", label="ade", group="user")
    assert infer_columns(path, given) == Columns(text="Tweet", label="ADE", group="User")
    with pytest.raises(InputError, match=r"no column 'key'.*--id-column"):
        infer_columns(path, Columns(id="key"))


@pytest.mark.parametrize(
    "spans",
    [
        [{"start": 2, "end": 6, "type": "ADR", "text": "rash"}],
        [{"Begin": "2", "End": 6.0, "label": "ADR"}],
        [[2, 6, "ADR"], [2, 6, "ADR"]],
        "[(2, 6, 'ADR')]",
        '[{"start": 2, "end": 6, "label": "ADR"}]',
    ],
)
def test_forms_of_offsets(saved, spans):
    [row] = read_rows(saved("a.jsonl", jsonl({"text": "A rash", "spans": spans})), OFFSETS)
    assert row.gold == RASH


@pytest.mark.parametrize("tokens", [["A", "rash"], "['A', \"rash\"]", "['A'\n 'rash']", "A rash"])
def test_forms_of_tokens(saved, tokens):
    [row] = read_rows(saved("a.jsonl", jsonl({"tokens": tokens, "ner_tags": "O B-ADR"})), TAGGED)
    assert (row.text, row.gold, row.given_tokens) == ("A rash", RASH, ((0, 1), (2, 6)))


def test_tokens_lie_in_the_given_text_where_they_can(saved):
    tagged = {"tokens": ["rash", "!"], "ner_tags": ["B-ADR", "O"]}
    path = saved("a.jsonl", jsonl({"text": "  rash!", **tagged}, {"text": "RASH!", **tagged}))
    assert [(row.text, row.gold) for row in read_rows(path, TAGGED)] == [
        ("  rash!", RASH),
        ("rash !", (Span(0, 4, "ADR"),)),
    ]


@pytest.mark.parametrize(
    ("columns", "row", "message"),
    [
        (CLASSES, {"text": " ", "label": 1}, "the text is empty"),
        (CLASSES, {"text": {"a": 1}, "label": 1}, "not a string"),
        (CLASSES, {"text": "a", "label": None}, "'label' is empty"),
        (CLASSES, {"text": "a", "label": ["x", "y"]}, "not one class"),
        (OFFSETS, {"text": "a", "spans": [[0, 2, "X"]]}, "outside the text"),
        (OFFSETS, {"text": "a", "spans": [[0, 0.5, "X"]]}, "not a whole number"),
        (OFFSETS, {"text": "a", "spans": [{"start": 0, "end": 1}]}, "has no type"),
        (OFFSETS, {"text": "😀 ab c", "spans": [[0, 1, "X", "ab"]]}, "but is given as 'ab'"),
        (OFFSETS, {"text": "a", "spans": "[[0, 1"}, "not a list"),
        (OFFSETS, {"text": "a", "spans": "[" * 50_000}, "not a list"),
        (TAGGED, {"tokens": ["a", "b"], "ner_tags": ["O"]}, "1 tags for 2 tokens"),
        (TAGGED, {"tokens": ["a"], "ner_tags": [3]}, "Replace tag numbers"),
        (TAGGED, {"tokens": ["a"], "ner_tags": ["PER"]}, "'PER' is not a tag"),
    ],
)
def test_a_bad_row_names_its_line_and_cause(saved, columns, row, message):
    with pytest.raises(InputError, match=r"a\.jsonl:1: .*" + re.escape(message)):
        list(read_rows(saved("a.jsonl", jsonl(row)), columns))


def test_another_file_of_the_task_may_take_another_form(saved):
    corpus = saved("a.csv", "Tweet,tokens\nA rash,2\n,0\n")
    assert [row.text for row in read_rows(corpus, TAGGED, gold="ignored")] == ["A rash", ""]
    [row] = read_rows(saved("a.conll", "A O\nrash B-ADR\n"), OFFSETS)
    assert row.gold == RASH
    with pytest.raises(InputError, match="--label-column"):
        list(read_rows(saved("a.conll", "A O\nrash B-ADR\n"), CLASSES))


@pytest.mark.parametrize("content", ["text\na\nb\n", "text,label\na,\nb, \n"])
def test_optional_gold_may_be_wholly_absent(saved, content):
    rows = read_rows(saved("a.csv", content), CLASSES, gold="optional")
    assert [row.gold for row in rows] == [None, None]


@pytest.mark.parametrize("order", [1, -1])
def test_optional_gold_may_not_be_partly_absent(saved, order):
    rows = [*[{"text": "a"}] * 150, {"text": "b", "label": 0}][::order]
    with pytest.raises(InputError, match="'label' is empty"):
        list(read_rows(saved("a.jsonl", jsonl(*rows)), CLASSES, gold="optional"))


def test_canonical_labels():
    ones = [1, 1.0, "1", " 1", "1.0", "1,0", "１", "1.00E+00"]
    assert set(map(canonical_label, ones)) == {"1"}
    others = [True, "FALSE", "007", "1.10", "1,000", "Yes"]
    assert list(map(canonical_label, others)) == ["true", "false", "007", "1.10", "1,000", "Yes"]


def test_labels_take_the_known_or_commonest_case(caplog):
    rows = [Row("a", gold) for gold in ("Yes", "yes", "yes", "no", "n/a", (Span(0, 1, "adr"),))]
    golds = [row.gold for row in unify_labels(rows, known=["NO", "ADR"])]
    assert golds == ["yes", "yes", "yes", "NO", "n/a", (Span(0, 1, "ADR"),)]
    assert "Kept 'n/a' as a label" in caplog.text


def test_column_value():
    row = Row("a", columns={"Language": "en", "user": None})
    assert (column_value(row, "language"), column_value(row, "user")) == ("en", "")
    with pytest.raises(InputError, match="'Language', 'user'"):
        column_value(row, "lang")
