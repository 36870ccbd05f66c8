"""Estimates, caps, packs and batches."""

from pathlib import Path

import pytest

from promptopt.errors import BudgetSpent, InputError
from tests.labelling.conftest import (
    CLASSIFY,
    answer,
    assert_labelled,
    freeze,
    label,
    label_of,
    posts,
    read_csv,
    refusing,
    texts_sent,
    write_texts,
)

FILTERED = {
    "type": "sequence",
    "filters": [{"type": "prompt", "name": "first", "asks": {**CLASSIFY, "labels": ["yes", "no"]}}],
    "stage": {"type": "prompt"},
}


@pytest.mark.parametrize("pack", [1, 10])
def test_a_dry_run_foretells_the_calls_and_leaves_no_trace(server, monkeypatch, pack):
    monkeypatch.setenv("FAKE_PRICES", "1,0.1,4")
    write_texts([*posts(200), *posts(50), ""])
    before = set(Path().rglob("*"))
    estimate = label(dry_run=True, pack=pack)["estimate"]
    assert not server.requests
    assert set(Path().rglob("*")) == before
    usage = label(pack=pack)["usage"]
    assert estimate["calls"] == usage["calls"] == 200 // pack
    assert estimate["input_tokens"] == pytest.approx(usage["input_tokens"], rel=0.1)
    assert estimate["cost"] == pytest.approx(
        (estimate["input_tokens"] + 4 * estimate["output_tokens"]) / 1e6
    )


def test_a_dry_run_counts_only_what_is_left(server):
    server.reply = refusing("post number 3")
    write_texts(posts(20))
    label()
    result = label(dry_run=True)
    assert (result["labelled"], result["estimate"]["calls"]) == (19, 1)


def test_an_unknown_price_is_never_zero(server):
    write_texts(posts(2))
    assert label(dry_run=True)["estimate"]["cost"] is None
    assert label()["usage"]["cost"] is None


def test_a_cap_on_calls_covers_every_run_of_the_job(server):
    write_texts(posts(200))
    for _ in range(2):
        with pytest.raises(BudgetSpent, match="--max-calls"):
            label(max_calls=150)
        assert len(server.requests) == 150
    assert label(max_calls=200)["total_usage"]["calls"] == len(server.requests) == 200
    assert_labelled(posts(200))


@pytest.mark.slow
def test_a_cap_on_dollars_is_never_passed(server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "100,100,100")
    write_texts(posts(500))
    with pytest.raises(BudgetSpent, match="--max-cost"):
        label(max_cost=0.5)
    before = len(server.requests)
    result = label()
    assert 0.2 < result["total_usage"]["cost"] - result["usage"]["cost"] <= 0.5
    assert before + result["usage"]["calls"] == 500


def test_a_pack_that_does_not_line_up_is_asked_row_by_row(server):
    server.reply = lambda messages, schema: (
        '{"1": {"label": "yes"}}' if "1" in schema["properties"] else answer(messages, schema)
    )
    write_texts(posts(12))
    assert label(pack=6)["usage"]["calls"] == 2 + 12
    assert_labelled(posts(12))


def test_a_batch_holds_every_chunk_and_goes_through_each_stage(server, monkeypatch):
    monkeypatch.setattr("promptopt.models.http.batch.sender.QUIET_SECONDS", 0.05)
    monkeypatch.setattr("promptopt.models.http.batch.jobs.FIRST_POLL_SECONDS", 0.01)
    monkeypatch.setenv("OPENAI_PRICES", "1,1,1")
    freeze("t.json", model="openai:m", stages=("", "first/"), pipeline=FILTERED)
    write_texts(posts(300))
    result = label(batch=True)
    assert_labelled(posts(300))
    passed = sum(label_of(text) == "yes" for text in posts(300))
    assert [(line["stage"], line["calls"]) for line in result["breakdown"]] == [
        ("first", 300),
        ("main", passed),
    ]
    assert {row["prediction_stage"] for row in read_csv()} == {"first", "main"}
    assert all(seen.batch for seen in server.requests)
    assert len(texts_sent(server)) == 300 + passed
    assert len(server.batches.jobs) == 2
    usage = result["usage"]
    assert usage["cost"] == pytest.approx((usage["input_tokens"] + usage["output_tokens"]) / 2e6)


@pytest.mark.parametrize(
    "options",
    [
        {"pack": 0},
        {"concurrency": 0},
        {"max_cost": -1},
        {"ray": "127.0.0.1:1", "max_calls": 5},
        {"ray": "127.0.0.1:1", "max_cost": 5},
        {"ray": "127.0.0.1:1", "batch": True},
    ],
)
def test_options_that_cannot_hold_are_refused(server, options):
    write_texts(posts(1))
    with pytest.raises(InputError):
        label(**options)
    assert not server.requests


def test_a_packed_estimate_counts_an_answer_for_each_row(server):
    freeze("t.json", examples={"all": [{"id": "e", "text": "tea", "answer": "no"}]})
    write_texts(posts(20))
    single, packed = (label(dry_run=True, pack=n)["estimate"]["output_tokens"] for n in (1, 10))
    assert packed >= single > 0
