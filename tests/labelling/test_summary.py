"""`summarize`: distinct posts by term, with denominators and failures."""

from pathlib import Path

import pytest

from promptopt.api.labeller import Labeller, summarize
from promptopt.errors import InputError
from tests.labelling.chains import freeze_linker, script, write_lines, write_meddra
from tests.labelling.conftest import read_csv

POSTS = [
    (1, "A", "it gave me a rash, a rash and nausea"),
    (1, "B", "it gave me a rash, a rash and nausea"),  # One post, listed under two drugs.
    (1, "A", "it gave me a rash"),  # Another post, whose id is taken.
    (2, "A", "it gave me a rash"),  # Another post in the same words.
    (2, "A", "it gave me a rash"),  # An exact copy.
    (3, "A", "all well"),
    (4, "A", "broken"),
    (5, ["B", "=C"], "it gave me zzz"),
    (6, "", "broken too"),
]


@pytest.fixture
def posts(server, chain):
    server.reply = script("detect", "broken")
    return [{"id": id, "drug": drug, "text": text} for id, drug, text in POSTS]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
def test_each_post_counts_once_and_failures_are_in_no_denominator(cli, chain, posts, ending):
    cli("label", *chain, write_lines("in.jsonl", posts), "-o", f"out.{ending}", status=3)
    result = cli.json("summarize", f"out.{ending}", "--by", "Drug", "-o", "counts.csv")
    assert [result[key] for key in ("rows", "labelled", "failed", "with_events")] == [9, 5, 2, 4]
    assert result["dictionary"]["terms"] == 3
    assert [",".join(line.values()) for line in read_csv("counts.csv")] == [
        "A,,(any event),3,4,1,0.75",
        "A,T1,Rash,3,4,1,0.75",
        "A,T3,Nausea,1,4,1,0.25",
        "B,,(any event),2,2,0,1.0",
        "B,T3,Nausea,1,2,0,0.5",
        "B,T1,Rash,1,2,0,0.5",
        "B,,(no term),1,2,0,0.5",
        ",,(any event),0,0,1,",
        "'=C,,(any event),1,1,0,1.0",
        "'=C,,(no term),1,1,0,1.0",
    ]
    shown = cli("summarize", f"out.{ending}", "--by", "drug").out
    assert "4 labelled, 3 with events; 1 failed, left out" in shown
    assert "exists already" in cli.refused("summarize", f"out.{ending}", "-o", "counts.csv")


def test_distinct_names_what_tells_posts_apart(chain, posts):
    assert summarize(Labeller(*chain).label(posts), distinct="text")["terms"][0]["posts"] == 2


def test_headers_may_have_been_retyped():
    rows = [{"Text": "a", "Predicted Events": None, "Prediction Status": "Failed"}]
    assert summarize(rows)["failed"] == 1


def test_meddra_terms_are_counted_by_pt_unless_another_level_is_named(chain):
    freeze_linker(write_meddra())
    rows = Labeller(*chain).label(["it gave me rashes, a rash and headaches", "it gave me a rash"])
    counts = {
        level: {line["term"]: line["posts"] for line in summarize(rows, level=level)["terms"]}
        for level in (None, "term", "soc")
    }
    assert counts == {
        None: {"Skin eruption": 2, "Head pain": 1},
        "term": {"Rash": 2, "Rashes": 1, "Headaches": 1},
        "soc": {"Surface troubles": 2},
    }


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ({}, {}, "no column 'predicted_events'"),
        ({"predicted_events": None}, {}, "is empty"),
        ({"predicted_events": ["rash"]}, {}, "needs an id and a term"),
        ({"predicted_events": []}, {"by": "dose"}, "no column 'dose'"),
        ({"predicted_events": [{"id": 1, "term": "a"}]}, {"level": "pt"}, "only MedDRA"),
    ],
)
def test_what_cannot_be_counted_is_refused(tmp_path, events, options, message):
    path = write_lines(Path(tmp_path, "out.jsonl"), [{"text": "a", **events}])
    with pytest.raises(InputError, match=message):
        summarize(path, **options)
