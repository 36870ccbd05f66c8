import json
from pathlib import Path

import pytest

from tests.conftest import add_rule
from tests.corpora import FALSE_FRIEND, SYMPTOMS, labeller, posts, rows_of, write_rows
from tests.fake_server import Reply

EVERYTHING = f"Know {'; '.join(SYMPTOMS)}; but not {FALSE_FRIEND}."
DEV = posts("dev")


def odd(reply, *texts):
    """The labeller, but for these texts."""
    return lambda messages, schema: (
        reply if messages[-1]["content"] in texts else labeller(messages, schema)
    )


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        (["classify"], {"f1", "precision", "recall", "macro_f1", "accuracy"}),
        (["spans"], {"strict_f1", "relaxed_f1"}),
        (["spans", "--style", "indices"], {"strict_f1", "relaxed_f1"}),
    ],
)
def test_it_scores_the_working_copy_or_a_version_and_pays_once(cli, options, keys):
    cli.init(*options)
    first = cli.json("eval", "t")
    assert first["interval"][0] < first["score"] < first["interval"][1]
    assert (first["version"], first["rows"], first["failed"], first["usage"]["calls"]) == (
        1,
        60,
        0,
        60,
    )
    assert first["usage"].keys() >= {
        "calls",
        "input_tokens",
        "cached_tokens",
        "output_tokens",
        "cost",
    }
    add_rule(EVERYTHING)
    edited = cli.json("eval", "t")
    assert (edited["version"], {edited["metrics"][key] for key in keys}) == (None, {1.0})
    again = cli.json("eval", "t@v1")
    assert (again["score"], again["usage"]["calls"]) == (first["score"], 0)


@pytest.mark.slow
def test_by_objective_exclude_and_limit(cli):
    cli.init("classify")
    pooled = cli.json("eval", "t", "--by", "language")
    groups = pooled["by_column"]["groups"]
    assert {name: group["rows"] for name, group in groups.items()} == {"de": 20, "en": 20, "fr": 20}
    mean = sum(group["f1"] for group in groups.values()) / 3
    assert cli.json("eval", "t", "--objective", "f1/language")["score"] == pytest.approx(mean)
    assert cli.json("eval", "t", "--objective", "recall")["score"] == pooled["metrics"]["recall"]
    english = cli.json("eval", "t", "--exclude", "language=d*", "--exclude", "language=fr")
    assert (english["rows"], english["score"]) == (20, groups["en"]["f1"])
    assert "excludes nothing" in cli("eval", "t", "--exclude", "language=DE").err
    assert cli.json("eval", "t", "--limit", 7)["rows"] == 7
    assert "mean over language" in cli("eval", "t", "--by", "language").out


def test_bad_options_are_refused_before_anything_is_sent(cli, server):
    cli.init("classify")
    for options in (
        ["--by", "country"],
        ["--objective", "f1/country"],
        ["--objective", "auc"],
        ["--exclude", "language"],
        ["--exclude", "language=*"],
        ["--split", "valid"],
    ):
        assert cli.refused("eval", "t", *options).startswith("error: ")
    assert "latest is v1" in cli.refused("eval", "t@v9")
    assert "The tasks are: t" in cli.refused("eval", "u")
    assert not server.requests


def test_packing_gives_the_same_score_in_fewer_calls(cli):
    cli.init("spans")
    packed, single = cli.json("eval", "t", "--pack", 10), cli.json("eval", "t")
    assert (packed["usage"]["calls"], packed["metrics"]) == (6, single["metrics"])


def test_a_packed_answer_that_skips_a_row_is_asked_again_row_by_row(cli, server):
    def skipping(messages, schema):
        answer = json.loads(labeller(messages, schema))
        answer.pop("3", None)
        return json.dumps(answer)

    cli.init("spans")
    server.reply = skipping
    assert cli.json("eval", "t", "--pack", 10)["usage"]["calls"] == 66


@pytest.mark.parametrize(
    ("reply", "calls"),
    [
        ('{"symptom": ["', 62),
        ("null", 62),
        ("", 62),
        (Reply("I cannot.", finish="refused"), 60),
        (Reply('{"symptom": [], "drug": [', finish="cut_off"), 62),
    ],
)
def test_a_failure_is_counted_and_is_never_nothing_found(cli, server, reply, calls):
    cli.init("spans")
    add_rule(EVERYTHING)
    server.reply = odd(reply, DEV[0]["text"], DEV[3]["text"])  # With no span, and with one.
    result = cli.json("eval", "t", status=3)
    assert (result["failed"], result["usage"]["calls"]) == (2, calls)
    assert result["metrics"]["strict_f1"] == pytest.approx(88 / 89)
    assert result["score"] == pytest.approx(88 / 90)
    assert "2 failed" in cli("eval", "t", status=3).out


@pytest.mark.slow
def test_a_401_stops_the_run_and_is_neither_scored_nor_cached(cli, server):
    cli.init("classify")
    server.reply = odd(Reply("Bad key", status=401), DEV[5]["text"])
    cli.refused("eval", "t", status=1)
    add_rule(EVERYTHING)
    cli.refused("submit", "t", "-m", "More", status=1)
    server.reply = labeller
    assert cli.json("eval", "t@v1")["failed"] == 0
    assert cli.json("submit", "t", "-m", "More")["accepted"]


def test_train_is_scored_without_the_examples_and_no_row_is_shown_itself(cli, server):
    cli.init("spans")
    with Path("prompts/t/examples.yaml").open("a") as file:
        file.write("retrieved:\n  - {id: like, nearest: 2}\n")
    assert cli.json("eval", "t", "--split", "train")["rows"] == 112
    for seen in server.requests:
        *shown, asked = (message["content"] for message in seen.messages)
        assert (len(shown), asked in shown) == (1 + 2 * (8 + 2), False)
        assert seen.messages[:17] == server.requests[0].messages[:17]


@pytest.mark.slow
def test_the_first_person_filter_spares_the_extractor(cli, server):
    news = [{**row, "text": "News: nausea", "spans": []} for row in rows_of("spans", "dev")[:1]]
    dev = write_rows("mixed.jsonl", news + rows_of("spans", "dev"))
    cli.init("spans", "--recipe", "first-person", "--dev", dev)
    add_rule(EVERYTHING)
    result = cli.json("eval", "t")
    assert result["score"] == 1
    assert {p["stage"]: p["calls"] for p in result["breakdown"]} == {"first-person": 61, "main": 60}
    server.reply = odd("hmm", "News: nausea")
    assert cli.json("eval", "t", "--model", "fake:other", status=3)["failed"] == 1


def test_only_named_columns_reach_the_model_and_never_the_gold(cli, server):
    cli.init("classify")
    task = Path("tasks/t.yaml")
    task.write_text(task.read_text().replace("type: prompt", "type: prompt\n  context: [language]"))
    cli("eval", "t", "--limit", 1)
    assert server.requests[0].messages[-1]["content"].startswith("language: ")
    task.write_text(task.read_text().replace("[language]", "[Label]"))
    assert "holds gold" in cli.refused("eval", "t")


@pytest.mark.slow
def test_an_edit_is_scored_with_the_model_of_its_version(cli):
    cli.init("spans")
    add_rule(EVERYTHING)
    cli("submit", "t", "-m", "More", "--model", "fake:other")
    cli("restore", "t@v1")
    assert cli.json("eval", "t")["model"] == "fake:other"
    add_rule("Be careful.")
    assert cli.json("eval", "t")["model"] == "fake:other"
    task = Path("tasks/t.yaml")
    task.write_text(task.read_text().replace("fake:m", "fake:third"))
    assert cli.json("eval", "t")["model"] == "fake:third"


def test_errors_shows_train_alone_by_category_and_within_its_limit(cli, server):
    cli.init("spans")
    report = cli.json("errors", "t", "--limit", 4)
    assert report["counts"].keys() == {"false_negative", "false_positive"}
    assert {case["mistakes"][0]["category"] for case in report["errors"]} == report["counts"].keys()
    assert len(report["errors"]) == 4 < report["wrong"]
    train = {row["text"] for row in posts("train")}
    assert {seen.messages[-1]["content"] for seen in server.requests} <= train
    assert FALSE_FRIEND in cli("errors", "t").out


@pytest.mark.slow
def test_errors_finds_the_misses_among_rare_positives(cli):
    rows = rows_of("classify", "train")
    rare = rows + [{**rows[0], "text": f"Quiet day number {n}"} for n in range(1500)]
    cli.init("classify", "--train", write_rows("rare.csv", rare))
    assert cli.json("errors", "t", "--train-rows", 30)["counts"]["false_negative"] >= 3


@pytest.mark.slow
def test_odd_characters_in_rows_reach_the_model_and_not_the_terminal(cli, server):
    text = "{{ 1/0 }} {# [bold]\x1b[2J \ud83d nosebleeds"
    rows = [{"text": f"{text} {n}", "label": 1} for n in range(40)] + rows_of("classify", "train")
    cli.init("classify", "--train", write_rows("odd.jsonl", rows))
    server.reply = lambda messages, schema: '{"label": "no"}'
    shown = cli("errors", "t").out
    assert "{{ 1/0 }} {# [bold]" in shown
    assert "\x1b" not in shown
    cli("freeze", "t", "-o", "t.json")


@pytest.mark.slow
def test_many_classes_get_a_larger_sample_and_no_table_of_zeros(cli, server):
    rows = ({"text": f"Post {n} of many", "label": f"c{n % 40}"} for n in range(400))
    cli("init", "t", "--train", write_rows("all.csv", rows), "--model", "fake:m")
    server.reply = lambda messages, schema: '{"label": "c0"}'
    assert cli.json("errors", "t")["rows"] == 120
    assert "Left out: 39 labels" in cli("eval", "t", "--limit", 1).out
