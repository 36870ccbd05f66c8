"""Frozen tasks in a chain: `label` and `eval`."""

import json
import pickle
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from promptopt.api.labeller import Labeller
from promptopt.data.records import read_records
from promptopt.data.rows import Row
from promptopt.data.terminology.dictionary import data_home
from promptopt.errors import InputError
from promptopt.labelling.chain import Chain
from promptopt.labelling.chunks import Chunk
from promptopt.labelling.ray.replica import Replica, ReplicaConfig
from promptopt.models import ModelSettings
from tests.labelling.chains import (
    coded,
    freeze_detector,
    freeze_extractor,
    freeze_linker,
    script,
    steps_sent,
    write_lines,
    write_meddra,
)
from tests.labelling.conftest import freeze, write_texts

POSTS = [
    "😀 aspirin gave me a rash, then headaches",
    "no rash for me",
    "it gave me hope",
    "it gave me zzz",
    "",
]
RERANK = {"type": "rerank", "stage": {"type": "retrieve", "retrievers": ["edit"]}}


def label(cli, chain, *options, output="out.jsonl", status=0):
    result = cli.json("label", *chain, "in.csv", "-o", output, *options, status=status)
    return result, [record.values for record in read_records(output)]


@pytest.mark.parametrize("pack", [1, 3])
def test_a_post_gets_its_coded_events_and_only_detected_posts_are_read(cli, server, chain, pack):
    write_texts(POSTS)
    result, rows = label(cli, chain, "--pack", pack, status=3)
    found = [[("rash", "Rash"), ("headaches", "Headache")], [], [], [("zzz", None)], None]
    assert [coded(row) for row in rows] == found
    rash, headache = rows[0]["predicted_events"]
    assert rash.items() >= {"start": 20, "end": 24, "type": "effect", "id": "T1"}.items()
    assert rows[0]["prediction_confidence"] == headache["confidence"] < rash["confidence"]
    ends = ["code/retrieve", "detect/main", "extract/main", "code/retrieve", "detect/main"]
    assert [row["prediction_stage"] for row in rows] == ends
    assert not any(POSTS[1] in text for step, text in steps_sent(server) if step == "extract")
    assert [part["stage"] for part in result["breakdown"]] == ["detect/main", "extract/main"]
    side = json.loads(Path("out.jsonl.meta.json").read_text())
    assert [(t["task"], t["model"]) for t in side["tasks"]] == [
        *(("detect", "fake:m"), ("extract", "fake:m"), ("code", None))
    ]
    assert side["dictionary"] == result["dictionary"]
    assert side["dictionary"]["sha256"] in Path("code.json").read_text()


def test_the_detector_or_the_linker_can_be_left_out(cli, chain):
    write_texts(POSTS[:2])
    assert coded(label(cli, chain[1:])[1][1]) == [("rash", "Rash")]
    _, rows = label(cli, chain[:2], output="spans.jsonl")
    assert [len(row["predicted_spans"]) for row in rows] == [2, 0]


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ((0, 2), "detect finds no spans for code"),
        ((1, 0), "extract cannot turn posts down"),
        ((2, 1), "code cannot turn posts down"),
        ((0, 3), "t has no label for a post that is turned down"),
        ((0, 4), "in.csv: not a frozen prompt"),
    ],
)
def test_tasks_that_do_not_fit_together_are_refused(cli, chain, order, message):
    freeze("t.json", {"kind": "classify", "labels": ["a", "b", "c"]})
    files = [[*chain, "t.json", write_texts(POSTS)][at] for at in order]
    assert message in cli.refused("label", *files, "in.csv", "-o", "out.csv")


@pytest.mark.parametrize("step", ["detect", "extract"])
def test_a_failed_step_fails_the_post_and_a_rerun_asks_only_from_there(cli, server, chain, step):
    server.reply = script(step, "aspirin")
    write_texts(POSTS[:3])
    result, rows = label(cli, chain, status=3)
    assert (rows[0]["predicted_events"], rows[0]["prediction_status"]) == (None, "failed")
    assert result["first_failed"] == {f"{step}: the model refused": "in.csv:2"}
    server.reply = script()
    server.requests.clear()
    assert len(coded(label(cli, chain)[1][0])) == 2
    steps = ["detect", "extract"]
    assert steps_sent(server) == [(own, POSTS[0]) for own in steps[steps.index(step) :]]


def test_one_span_that_cannot_be_coded_fails_the_post(server, chain):
    long = "x" * 1001
    server.reply = lambda *_: json.dumps({"effect": ["rash", long]})
    [row] = Labeller(*chain[1:]).label([f"rash {long}"])
    assert row["predicted_events"] is None
    assert "cannot be coded" in row["prediction_error"]

    freeze_extractor(["effect", "drug"])
    server.reply = lambda *_: json.dumps({"effect": ["rash"], "drug": [long]})
    [row] = Labeller(*chain[1:], span_types="effect").label([f"rash {long}"])
    assert coded(row) == [("rash", "Rash")]


def test_a_chain_makes_one_batch_for_each_task(cli, server, chain, monkeypatch):
    monkeypatch.setattr("promptopt.models.http.batch.sender.QUIET_SECONDS", 0.05)
    monkeypatch.setattr("promptopt.models.http.batch.jobs.FIRST_POLL_SECONDS", 0.01)
    monkeypatch.setenv("OPENAI_PRICES", "1,1,1")
    freeze_linker(pipeline=RERANK, stages=("",))
    write_texts([f"pill {n} {'gave me' if n % 3 else 'cured'} a rash" for n in range(300)])
    result, rows = label(cli, chain, "--batch", "--model", "openai:m")
    assert [coded(row) for row in rows] == [[], *[[("rash", "Nausea")]] * 2] * 100
    assert [part["calls"] for part in result["breakdown"]] == [300, 200, 200]
    assert all(seen.batch for seen in server.requests) and len(server.batches.jobs) == 3


def test_one_cap_covers_every_task_and_every_run(cli, server, chain):
    write_texts([f"pill {n} gave me a rash" for n in range(5)])
    for _ in range(2):
        cli("label", *chain, "in.csv", "-o", "out.jsonl", "--max-calls", 7, status=1)
        assert len(server.requests) == 7
    assert label(cli, chain)[0]["total_usage"]["calls"] == len(server.requests) == 10


def test_a_dry_run_counts_each_task_with_its_own_model(cli, server, chain):
    freeze_extractor(model="fake:other")
    freeze_linker(pipeline=RERANK, stages=("",), model="fake:third")
    write_texts([*POSTS, POSTS[0]])
    result = cli.json("label", *chain, "in.csv", "-o", "out.csv", "--dry-run")
    calls = {
        (part["stage"].split("/")[0], part["model"]): part["calls"] for part in result["breakdown"]
    }
    assert calls.keys() == {("detect", "fake:m"), ("extract", "fake:other"), ("code", "fake:third")}
    assert calls["detect", "fake:m"] == calls["extract", "fake:other"] == 4
    assert (result["rows"], result["llm_rows"], server.requests) == (6, 5, [])
    assert not Path(".promptopt").exists()


def test_a_linker_sees_the_span_in_its_post(server, chain):
    freeze_linker(pipeline=RERANK, stages=("",))
    Labeller(*chain).label(["it gave me headaches all day"])
    assert "it gave me ⟦headaches⟧ all day" in dict(steps_sent(server))["code"]


def test_every_task_needs_consent_before_any_task_spends(cli, server, chain, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    freeze_extractor(model="openai:gpt-6-luna")
    write_texts(POSTS[:1])
    command = ["label", *chain, "in.csv", "-o", "out.jsonl"]
    cli(*command, "--model", "extract=openai:gpt-6-luna", "--dry-run")
    assert "you have not chosen it" in cli.refused(*command)
    assert "No task 'typo'" in cli.refused(*command, "--model", "typo=fake:m")
    assert not server.requests
    cli(*command, "--model", "extract=openai:gpt-6-luna")
    assert [seen.body["model"] for seen in server.requests] == ["m", "gpt-6-luna"]


def test_local_only_in_any_task_binds_them_all(cli, server, chain, monkeypatch):
    monkeypatch.setenv("FAR_BASE_URL", "https://models.invalid/v1")
    freeze_extractor(model="far:m")
    freeze_linker(local_only=True)
    write_texts(POSTS[:1])
    # A dry run, so that nothing could be sent even if the check were gone.
    assert "local_only" in cli.refused("label", *chain, "in.csv", "-o", "out.csv", "--dry-run")


def test_the_strictest_limit_holds(server, chain):
    freeze_extractor(models={"concurrency": 2})
    freeze_detector(models={"concurrency": 50})
    server.latency = 0.01
    Labeller(*chain).label([f"post {n}" for n in range(12)])
    assert server.most_at_once == 2


def test_span_types_choose_what_is_coded_and_make_another_job(cli, chain):
    freeze_extractor(["effect", "drug"])
    write_texts(POSTS[:1])
    assert len(coded(label(cli, chain)[1][0])) == 3
    command = ["label", *chain, "in.csv", "-o", "out.jsonl", "--span-types"]
    assert "no span type 'Effect'" in cli.refused(*command, "Effect")
    assert "another prompt" in cli.refused(*command, "effect")
    assert len(coded(label(cli, chain, "--span-types", "effect", "--overwrite")[1][0])) == 2


def test_another_machine_needs_the_same_dictionary(cli, chain):
    shutil.rmtree(data_home())
    freeze_linker(write_meddra())
    write_texts(POSTS[:1])
    command = ["label", *chain, "in.csv", "-o", "out.parquet", "--terms"]
    assert "is not the dictionary" in cli.refused(*command, "terms.json")
    assert "release 99.1" in cli(*command, "meddra").out
    [event, _] = pq.read_table("out.parquet")["predicted_events"].to_pylist()[0]
    assert (event["id"], event["pt"], event["soc"]) == ("11", "Skin eruption", "Surface troubles")


def test_a_ray_replica_builds_the_same_chain(chain, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Puts it back afterwards.
    sent = pickle.dumps(Chain.load([*map(Path, chain)], {"extract": "fake:other"}, (), None))
    replica = Replica(ReplicaConfig(sent, 1, ModelSettings(), {}, in_process=False))
    report = replica.label([Chunk(0, [0], [Row(POSTS[0])], [1])])
    [(_, [prediction])] = report.done
    assert [event.code for event in prediction.value] == ["T1", "T2"]
    assert set(report.usage) == {("fake:m", "detect/main"), ("fake:other", "extract/main")}


GOLD = [
    ("it gave me a rash, a rash and headaches", ["T1", "T3"]),  # 1 right, 1 wrong, 1 missed
    ("nausea, but undetected", ["T3"]),
    ("it gave me spots", ["T1"]),
    ("broken, yet it gave me a rash", ["T1"]),
    ("broken, and it gave me nothing", []),
    ("it gave me zzz", []),
]


@pytest.mark.parametrize("form", ["codes", "mentions"])
def test_eval_scores_pairs_and_says_where_they_were_lost(cli, server, chain, form):
    server.reply = script("extract", "broken")
    cells = {
        "codes": lambda codes: "|".join(codes) or "NIL",
        "mentions": lambda codes: [{"concepts": {code: "name"}} for code in codes * 2],
    }
    write_lines("gold.jsonl", ({"text": text, form: cells[form](codes)} for text, codes in GOLD))
    result = cli.json("eval", *chain, "--gold", "gold.jsonl", status=3)
    assert result["metrics"] == pytest.approx({"precision": 1 / 2, "recall": 1 / 5, "f1": 2 / 7})
    assert result["score"] == pytest.approx(2 / 8)  # Failing on a post with no event costs too.
    assert (result["rows"], result["failed"]) == (6, 2)
    assert result["interval"][0] < result["score"] < result["interval"][1]
    [lines] = result["findings"].values()
    assert [tuple(line.values()) for line in lines] == [
        ("turned down by detect", 1, 0, 1, 0),
        ("no span from extract", 1, 0, 1, 0),
        ("coded by code", 2, 1, 1, 1),
        ("failed", 2, 0, 1, 0),
    ]
    server.requests.clear()
    assert "(post, term) pairs" in cli("eval", *chain, "--gold", "gold.jsonl", status=3).out
    assert not server.requests


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv", "out.parquet", "out.xlsx"])
def test_score_gives_evals_figures_for_what_label_wrote(cli, server, chain, output):
    server.reply = script("extract", "broken")
    write_lines("gold.jsonl", ({"text": text, "codes": codes} for text, codes in GOLD))
    cli("label", *chain, "gold.jsonl", "-o", output, status=3)
    result = cli.json("score", "gold.jsonl", output)
    assert result["metrics"] == pytest.approx({"precision": 1 / 2, "recall": 1 / 5, "f1": 2 / 7})
    assert (result["score"], result["failed"]) == (pytest.approx(2 / 8), 2)
    write_lines("gold.jsonl", ({"text": text, "codes": codes} for text, codes in GOLD[::-1]))
    assert "gold's order" in cli.refused("score", "gold.jsonl", output)


@pytest.mark.parametrize(("level", "f1"), [("llt", 0), ("pt", 1)])
def test_pairs_are_scored_at_the_link_tasks_level(cli, chain, level, f1):
    freeze_linker(write_meddra(), level)
    gold = [{"text": "it gave me rashes", "codes": ["11"]}]
    assert Labeller(*chain).evaluate(gold)["metrics"]["f1"] == f1
    write_lines("gold.jsonl", [{"text": "it gave me rashes", "llts": "11"}])
    cli("label", *chain, "gold.jsonl", "-o", "out.csv")
    options = "--terms", "meddra", "--level", level, "--code-column", "llts"
    assert cli.json("score", "gold.jsonl", "out.csv", *options)["score"] == f1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"label": 1}, "one column `codes`"),
        ({"codes": ""}, r"Write \[\] if"),
        ({"codes": "X9"}, "No gold code is in the dictionary"),
        ({"spans": [{"start": 0, "end": 1}]}, "has no `code`"),
    ],
)
def test_bad_gold_is_refused_before_any_call(server, chain, row, message):
    with pytest.raises(InputError, match=message):
        Labeller(*chain).evaluate([{"text": "a rash", **row}])
    assert not server.requests


def test_eval_also_scores_one_frozen_task_on_its_own_kind_of_gold(cli, chain):
    write_lines("gold.jsonl", ({"text": text, "label": "yes"} for text, _ in GOLD))
    assert cli.json("eval", chain[0], "--gold", "gold.jsonl")["metrics"]["recall"] == 5 / 6
    assert "--gold" in cli.refused("eval", chain[0])


def test_a_task_with_no_prompt_names_no_model(cli, chain):
    write_texts(["rash"])
    assert json.loads(Path(chain[2]).read_text())["model"] is None
    command = ["label", chain[2], "in.csv", "-o", "out.csv"]
    assert "with no language model" in cli(*command, "--dry-run").out
    assert "calls" not in cli(*command).out
    assert json.loads(Path("out.csv.meta.json").read_text())["model"] is None
