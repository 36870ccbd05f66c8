"""`score` on codes that another tool wrote."""

from pathlib import Path

import pytest

from tests.linking.conftest import write_lines

TERMS = "id,term,alt_ids\nD1,Ache,11\nD2,Itch,\nD3,Rash,\n"


@pytest.fixture
def score(cli):
    def scored(gold, predictions, *options):
        for name, text in (("terms.csv", TERMS), ("gold.csv", gold), ("said.csv", predictions)):
            Path(name).write_text(text)
        return [*cli.json("score", "gold.csv", "said.csv", *options)["metrics"].values()]

    return scored


def test_other_ids_count_only_with_the_dictionary(score):
    files = "mention,code\nsore,OMIM:11\nitchy,D2\n", "predicted_terms\nD1\nD3|D2\n"
    assert score(*files) == [0, 0.5, 0.5]
    assert score(*files, "--terms", "terms.csv") == [0.5, 1, 1]


@pytest.mark.parametrize("header", ["mention,code", "mention,preds", "mention,predicted_code"])
def test_a_table_of_mentions_and_codes_needs_no_option(score, header):
    gold = "mention,code\nsore,D1\nitchy,D2\n"
    assert score(gold, f"{header}\nsore,D1\nitchy,D3|D2\n") == [0.5, 1, 1]


def test_columns_can_be_named_and_rows_must_line_up(cli, score):
    options = "--mention-column", "said", "--code-column", "llt"
    gold = "said,llt\nsore,D1\nfine,NIL\n"
    assert score(gold, "said,llt\nsore,D2\nfine,[]\n", *options) == [0.5, 0.5, 0.5]
    Path("said.csv").write_text("said,llt\nfine,[]\nsore,D1\n")
    assert "gold's order" in cli.refused("score", "gold.csv", "said.csv", *options)


def test_a_submission_may_be_in_any_order(cli):
    mentions = [{"text": "sore", "code": "D1"}, {"text": "itchy", "code": "D2"}]
    write_lines("gold.jsonl", [{"doc_id": "a-1", "text": "sore, itchy", "mentions": mentions}])
    write_lines("said.jsonl", [{"id": "a-1-1", "preds": ["D2"]}, {"id": "a-1-0", "preds": ["D1"]}])
    assert cli.json("score", "gold.jsonl", "said.jsonl")["score"] == 1


@pytest.mark.parametrize(
    ("predictions", "options", "cause"),
    [
        ("mention,preds\nsore,\n", [], "Write [] for no term"),
        ("mention,preds\nsore,D1\n", ["--level", "pt"], "Name it with --terms"),
        ("mention,preds\nsore,D1\n", ["--code-column", "llt"], "no column 'llt'"),
    ],
)
def test_what_cannot_be_scored_is_named(cli, predictions, options, cause):
    Path("gold.csv").write_text("mention,code\nsore,D1\n")
    Path("said.csv").write_text(predictions)
    assert cause in cli.refused("score", "gold.csv", "said.csv", *options)
