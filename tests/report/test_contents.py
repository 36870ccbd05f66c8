"""What the page is given, from each state that a workspace can be in."""

import shutil
from pathlib import Path

import pytest

from tests.cascade.conftest import oracle
from tests.cascade.test_route import route  # noqa: F401 (a fixture)
from tests.conftest import add_rule, git
from tests.corpora import DECOY, SYMPTOMS, posts, rows_of, write_rows
from tests.linking import conftest as linking
from tests.optimize.scripts import trials
from tests.report.conftest import PAGE, errors, score, source


def missing(page):
    return " ".join(page["missing"])


@pytest.mark.slow
def test_a_run_is_reported_as_it_was_scored(cli, optimised, report):
    page = report()
    assert page["missing"] == []
    for split in ("dev", "test"):
        ours, theirs = page["headline"][split], optimised[split]
        assert (ours["before"]["score"], ours["after"]["score"], ours["gain"]) == (
            theirs["before"],
            theirs["after"],
            theirs["gain_interval"],
        )
    assert [error["row"] for error in errors(page)] == score(page, "dev")["wrong"] != []
    steps = page["steps"][1:]
    assert {step["verdict"] for step in steps} == {"accepted", "rejected", "refused"}
    assert [step["calls"] for step in steps] == sorted(trial["calls"] for trial in trials())
    items = [page["items"][at] for at in page["versions"][-1]["items"]]
    assert {item["id"]: item["origin"] + 1 for item in items} == {
        item["id"]: item["version"] for item in cli.json("blame", "t")["items"]
    }
    train = {row["text"] for row in posts("train")}
    assert {item["text"] for item in items if item.get("row")} <= train
    assert report(task="t@v1")["headline"]["test"]["after"]["score"] == optimised["test"]["before"]


@pytest.mark.slow
def test_the_cache_stands_in_for_what_a_run_kept(optimised, report):
    kept = errors(report())
    [last] = Path("runs").glob("t-*/v2-dev.jsonl")
    shutil.copy(last.with_name("v1-dev.jsonl"), last)  # It no longer gives v2's score.
    assert errors(report()) == kept
    last.write_text('{"predicted": ')
    last.with_name("run.json").write_text("{}")
    page = report()
    assert errors(page) == kept and page["headline"]["test"]["gain"]
    assert "cannot be read" in missing(page) and "rejected candidates" in missing(page)


@pytest.mark.slow
def test_a_fresh_clone_has_scores_and_items_and_says_what_it_lacks(
    optimised, report, workspace, monkeypatch
):
    git("clone", workspace, clone := workspace.with_name("clone"))
    monkeypatch.chdir(clone)
    page = report()
    assert page["headline"]["test"]["after"]["score"] == optimised["test"]["after"]
    assert page["rows"]["dev"] == {} and page["versions"][0]["items"]
    assert "data cannot be read" in missing(page) and "made v2" in missing(page)

    shutil.copytree(workspace / "data", "data")
    page = report()
    assert score(page, "dev")["errors"] is None and "No dev predictions" in missing(page)
    for number in score(page, "dev")["wrong"]:
        assert page["rows"]["dev"][str(number)]["text"] == posts("dev")[number - 1]["text"]
    assert not git("status", "--short", "--", ".", ":!data")


@pytest.mark.slow
def test_only_a_whole_pass_that_was_made_before_gives_a_score(cli, report):
    cli.init("classify")
    page = report()
    assert page["headline"] == {"dev": None, "cv": None, "test": None}
    assert "`promptopt eval t@v1 --split dev`" in missing(page)
    cli("eval", "t", "--limit", 59)
    assert report()["headline"]["dev"] is None
    scored = cli.json("eval", "t")
    page = report()
    assert page["headline"]["dev"]["after"]["interval"] == scored["interval"]
    assert page["headline"]["test"] is None
    assert {tuple(m[:3]) for error in errors(page) for m in error["mistakes"]} <= {
        ("false_negative", "yes", "no"),
        ("false_positive", "no", "yes"),
    }


@pytest.mark.slow
def test_versions_made_by_hand_and_a_second_run_keep_their_order(cli, optimised, report):
    add_rule(f"Know {'; '.join(SYMPTOMS[:20])}.")
    cli("submit", "t", "-m", "More terms")
    cli("restore", "t@v2")
    cli("optimize", "t", "--rounds", 1, "--only", "miner")
    add_rule(DECOY, "unsaved")
    page = report()
    placed = [step["version"] for step in page["steps"] if step["version"] is not None]
    assert placed == list(range(len(page["versions"]))) and len(placed) > 4
    calls = [step["calls"] for step in page["steps"]]
    assert calls == sorted(calls) and calls[-1] > optimised["usage"]["calls"] / 2
    assert errors(page, version=3) == errors(page, version=1)
    assert page["missing"] == ["The working copy has edits that are in no version yet."]


@pytest.mark.slow
def test_rows_are_not_shown_under_numbers_that_have_moved(optimised, report):
    for split in ("dev", "test"):
        write_rows(f"data/{split}.jsonl", rows_of("spans", split)[1:])
    page = report("--test-rows")
    assert "dev rows, their gold or the exclusions have changed" in missing(page)
    assert [(s["split"], s["rows"], bool(s["errors"])) for s in page["versions"][1]["scores"]] == [
        ("dev", 60, False),
        ("dev", 59, True),  # The cache has every answer.
        ("test", 40, False),
    ]
    assert all(
        row["text"] == posts("dev")[int(n)]["text"] for n, row in page["rows"]["dev"].items()
    )


@pytest.mark.slow
def test_a_cascade_has_its_curve(cli, route, report):  # noqa: F811
    fit = route(oracle)["stages"]["route"]
    [cascade] = report()["cascades"]
    assert cascade["used"] == {"share": fit["llm_share"], "score": fit["routed"]}
    assert cascade["curve"][0] == {"share": 0, "score": round(fit["first_alone"], 4)}
    assert cascade["curve"][-1]["share"] == 0.25


@pytest.mark.slow
def test_a_trained_link_task_is_replayed_on_dev_and_takes_no_look_at_test(cli, report):
    cli("init", "t", *linking.write_corpus(train=4), *linking.SPELLING)
    trained = cli.json("train", "t")
    page = report()
    assert page["headline"]["dev"]["after"]["score"] == trained["dev"]["score"] < 1
    assert page["headline"]["test"] is None and not page["asks_model"]
    error = errors(page)[0]
    row = page["rows"]["dev"][str(error["row"])]
    assert error["mistakes"][0][1] == linking.right_name(row["text"][slice(*row["mention"])])

    report("--no-text")
    assert not any(words in source() for words in (*linking.LAY, *linking.CODES))
    tested = cli.json("eval", "t", "--split", "test")
    assert report()["headline"]["test"]["after"]["score"] == tested["score"]


def test_a_file_that_is_not_a_report_is_left_alone(cli, report):
    cli.init("classify")
    PAGE.write_text("<!doctype html>\nmine")
    for name in (PAGE, "data"):
        assert "is not a report" in cli.refused("report", "t", "-o", name)
    assert source().endswith("mine")
    assert "no version 'v9'" in cli.refused("report", "t@v9", "-o", "new/t.html")
    cli("report", "t", "-o", "new/t.html")
