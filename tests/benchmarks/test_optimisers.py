"""The optimiser benchmark's own parts, against a scripted model. DSPy's runs are not tested."""

import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from benchmarks.optimisers import corpus, report, runs, scoring
from benchmarks.optimisers.__main__ import parser, plan
from benchmarks.optimisers.proxy import Proxy
from promptopt.errors import InputError, Stopped
from tests.corpora import labeller, write_corpus
from tests.fake_server import FakeServer, Reply, by_schema


def ask(proxy, phase, text, temperature=0):
    messages = [{"role": "user", "content": text}]
    body = {"model": "named", "messages": messages, "temperature": temperature}
    with urlopen(f"{proxy.url(phase)}/chat/completions", json.dumps(body).encode()) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def jobs(url, *options):
    common = ["results", "--corpus", "data", "--instruction", "Label it.", "--seeds", "0"]
    return plan(parser().parse_args(["run", *common, "--url", url, "--model", "t-1b", *options]))


def test_a_repeat_counts_once_a_phase_and_a_replay_counts_the_same(tmp_path):
    def send(run="one"):
        with Proxy(fake.url, "m", tmp_path / "journal", run) as proxy:
            said = [ask(proxy, "search", "a", temperature) for temperature in (0, 0, 1, 1)]
            return [*said, ask(proxy, "test", "a")], proxy.tally("search"), proxy.tally("test")

    numbers = iter("12345")
    with FakeServer(lambda *_: next(numbers)) as fake:
        said, search, test = first = send()
        assert send() == first
        assert send("other") == (["1", "1", "4", "5", "1"], search, test)
    assert said == ["1", "1", "2", "3", "1"]
    assert (search["calls"], search["sampled"], test["calls"]) == (3, 2, 1)
    assert search["input"] == 3 * test["input"] > 0
    assert [seen.body["model"] for seen in fake.requests] == ["m"] * 5


def test_a_lost_call_voids_the_run_even_if_the_client_carries_on(tmp_path):
    with (
        FakeServer(lambda *_: Reply("down", status=500)) as fake,
        pytest.raises(Stopped, match="500"),
        Proxy(fake.url, "m", tmp_path / "journal", "one") as proxy,
        pytest.raises(HTTPError),
    ):
        ask(proxy, "search", "a")


def test_thinning_is_repeatable_and_spare_rows_are_in_no_split(workspace):
    write_corpus("classify")
    folder, sizes = workspace / "data", (30, 20, 20)
    real = corpus.load(folder, sizes, 0.1)
    tuning = corpus.load(folder, sizes, 0.1, folder / "train.csv")
    assert [sum(row.gold == "1" for row in rows) for rows in real.splits.values()] == [3, 2, 2]
    assert corpus.load(folder, sizes, 0.1).fingerprint == real.fingerprint != tuning.fingerprint
    assert {**tuning.splits, "test": None} == {**real.splits, "test": None}
    used = {row.text for rows in real.splits.values() for row in rows}
    assert len({row.text for row in tuning.splits["test"]} - used) == 20
    with pytest.raises(InputError, match="Lower --sizes"):
        corpus.load(folder, (100, 20, 20), 0.1)


@pytest.mark.parametrize("kind", ["spans", "classify"])
def test_the_peers_counts_add_up_to_the_scorers_f1(workspace, kind):
    write_corpus(kind)
    data = corpus.load(workspace / "data")
    rows, taught = data.splits["test"], {"content": "nausea, rash, coffee, zelvatin"}
    answers = [json.loads(labeller([taught, {"content": r.text}], data.kind.schema)) for r in rows]
    answers[:2] = None, None
    judged = [scoring.judge(data, "test", *pair) for pair in enumerate(answers)]
    tp, fp, fn = (sum(row[name] for row in judged) for name in ("tp", "fp", "fn"))
    values = [scoring.read(data.kind, *pair) for pair in zip(answers, rows, strict=True)]
    assert min(tp, fp, fn) > 0
    assert scoring.on_test(data, values)["f1"] == pytest.approx(2 * tp / (2 * tp + fp + fn))
    assert all((row["feedback"] == "Correct.") == (row["fp"] + row["fn"] == 0) for row in judged)


@pytest.mark.slow
def test_a_run_that_lost_its_server_resumes_to_the_same_result(workspace, monkeypatch):
    def reply(messages, schema):
        if len(fake.requests) > limit:
            return Reply("down", status=500)
        return (labeller if "symptom" in schema["properties"] else by_schema)(messages, schema)

    monkeypatch.setenv("BENCH_BASE_URL", "")  # So that it is put back.
    write_corpus("spans")
    options = ("--methods", "promptopt", "--sizes", "60", "20", "10", "--rounds", "1")
    options += ("--start", "bare")
    with FakeServer(reply) as fake:
        [job], limit = jobs(fake.url, *options), 10**6
        whole = runs.run_job(job)
        asked = [json.dumps(seen.messages) for seen in fake.requests]
        (workspace / "results").rename(workspace / "whole")
        limit = len(asked) + 40
        with pytest.raises(Stopped):
            runs.run_job(job)
        assert runs.unfinished([job]) == [job]
        limit = 10**6
        resumed = runs.run_job(job)
        assert not runs.unfinished([job])
        with pytest.raises(InputError, match="differ in: start"):
            runs.unfinished(jobs(fake.url, *options, "--start", "init"))

    assert resumed["replayed_calls"] > whole["replayed_calls"]
    for key in ("test", "search", "curve", "labelling_a_row"):
        assert resumed[key] == whole[key]
    calls, curve = whole["search"]["calls"], whole["curve"]
    assert calls == whole["notes"]["calls_by_own_count"]
    # Versions that differ only in a correction send the same requests, which the proxy replays.
    assert 0 < len(asked) - calls <= whole["test_calls"]
    assert 0 == curve[0]["calls"] < curve[-1]["calls"] <= calls
    test = [row.text for row in job.corpus.splits["test"]]
    assert not any(text in request for text in test for request in asked[:calls])
    assert "| promptopt |" in report.table([whole])


def test_a_lucky_peak_does_not_count_as_reaching_the_peer():
    def run(*points):
        return {"curve": [{"calls": calls, "f1": f1} for calls, f1 in points]}

    seeds = [run((0, 0.25), (10, 0.75), (20, 0.25), (40, 0.5)), run((0, 0.25), (50, 0.75))]
    assert [report.calls_to_reach(seeds, f1) for f1 in (0.25, 0.5, 0.7)] == [0, 50, None]
