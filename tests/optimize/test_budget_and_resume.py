"""Caps hold, and a run that is broken off ends as an unbroken one does."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from promptopt.history.repository import Repository
from promptopt.optimize.options import Status
from promptopt.optimize.record import RunRecord
from tests.conftest import git
from tests.fake_server import Reply
from tests.optimize.scripts import (
    ANALYST,
    EVERY_SYMPTOM,
    MINER,
    graded,
    hashes,
    rule,
    texts,
    trials,
    verdicts,
    with_analyst,
)

pytestmark = pytest.mark.slow

LIMITS = "limits: {nearest: 4, prompt_tokens: 700}"
"""They leave one way to show examples, which keeps these runs short."""
RUN = ("optimize", "t", "--model", "fake:tiny-1b", "--analyst", "fake:big", "--train-rows", 12)
RUN += ("--rounds", 2)
"""A small labeller, since that also gets a correction before the analyst's rounds."""


def failing_after(calls, reply):
    answered = iter(range(calls, 0, -1))
    return lambda m, s: reply(m, s) if next(answered, 0) else Reply("Bad key", status=401)


@pytest.fixture
def unbroken(cli, server, start, made, workspace, monkeypatch):
    """The result, versions, commits and calls of a run in a copy of the workspace."""
    start("graded", settings=LIMITS)
    if "unbroken" not in made:
        with monkeypatch.context() as patch:
            patch.chdir(workspace.copy(workspace.with_name("copy")))
            result = cli.json(*RUN, "--max-calls", 5000)
            made["unbroken"] = result, hashes(cli), git("log", "--format=%s"), len(server.requests)
        server.requests.clear()
    assert made["unbroken"][0]["candidates"]["accepted"] == 3
    return made["unbroken"]


@pytest.mark.parametrize("cap", [160, 300])
def test_the_cap_covers_the_whole_run_and_its_test_passes(cli, server, start, cap):
    start("graded")
    result = cli.json("optimize", "t", "--max-calls", cap)
    assert result["stopped"] == "budget"
    assert result["test"]["after"] is not None
    assert result["usage"]["calls"] == len(server.requests) <= cap

    assert cli.json("optimize", "t")["usage"]["calls"] == 0
    more = cli.json("optimize", "t", "--max-calls", cap + 150)
    assert more["run"] == result["run"]
    assert result["usage"]["calls"] < len(server.requests) <= cap + 150


def broken_at_first(server):
    return lambda m, s: graded(m, s) if server.requests[-1].body["temperature"] else "{"


def long_winded(server):
    return lambda messages, schema: "{" + " " * 200 + graded(messages, schema)[1:]


@pytest.mark.parametrize("habit", [broken_at_first, long_winded])
def test_the_test_passes_are_paid_for_when_every_row_takes_two_calls(cli, server, start, habit):
    start("graded", settings=LIMITS)
    server.reply = habit(server)
    result = cli.json(*MINER, "--max-calls", 340)
    assert (result["stopped"], result["test"]["failed"]) == ("budget", 0)
    assert result["version"] > 1
    assert len(server.requests) <= 340


def test_a_cap_in_dollars_holds(cli, start, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "10,10,10")
    start("graded")
    result = cli.json("optimize", "t", "--max-cost", 1.2)
    assert result["stopped"] == "budget"
    assert 0.4 < result["usage"]["cost"] <= 1.2


def test_a_resumed_run_remembers_that_calls_cost_more_than_estimated(
    cli, server, start, monkeypatch
):
    monkeypatch.setenv("FAKE_PRICES", "0,0,100")
    start("graded", settings=LIMITS)

    def wordy(messages, schema):
        return "{" + " " * 55 + graded(messages, schema)[1:]

    server.reply = failing_after(60, wordy)
    cli.refused(*MINER, "--max-cost", 0.3, status=1)
    server.reply = wordy
    result = cli.json(*MINER, "--max-cost", 0.3)
    assert result["stopped"] == "budget"
    assert result["run_usage"]["cost"] <= 0.3


def test_a_paid_run_has_a_default_budget_and_prints_it_first(cli, server, start, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "0.1,0.01,0.5")
    start("classify")
    server.reply = with_analyst()
    assert cli(*ANALYST, "--rounds", 1).err.startswith("Budget for the whole run: $5.")


def test_a_run_in_which_nothing_fits_is_refused_and_names_a_cap_that_works(cli, server, start):
    start("classify")
    message = cli.refused("optimize", "t", "--max-calls", 80)
    assert server.requests == []
    enough = int(message.rpartition("at least ")[2].rstrip(".\n"))
    assert cli.json("optimize", "t", "--max-calls", enough)["version"] >= 2


def test_a_dry_run_sends_nothing_and_does_not_underestimate(cli, server, unbroken, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "1,0.1,5")
    estimate, used = cli.json(*RUN, "--dry-run")["estimate"], unbroken[0]["usage"]
    assert server.requests == []
    assert used["calls"] <= estimate["calls"] <= 4 * used["calls"]
    assert used["input_tokens"] <= estimate["input_tokens"] and estimate["cost"] > 0


def test_a_refused_key_stops_the_run_and_decides_nothing(cli, server, start):
    start("graded")
    server.reply = failing_after(75, graded)
    cli.refused("optimize", "t", status=1)
    assert set(verdicts()) == {None}
    assert len(hashes(cli)) == 1


def test_a_run_stopped_again_and_again_ends_as_an_unbroken_one(cli, server, unbroken):
    result, versions, _, calls = unbroken
    for _ in range(calls // 130):
        server.reply = failing_after(130, graded)
        cli.refused(*RUN, status=1)
    server.reply = graded
    resumed = cli.json(*RUN)
    assert hashes(cli) == versions
    assert (resumed["dev"], resumed["test"]) == (result["dev"], result["test"])
    answered = sum(request.reply.status == 200 for request in server.requests)
    assert answered == calls == resumed["run_usage"]["calls"]

    again = cli.json(*RUN)
    assert (again["run"], again["usage"]["calls"], hashes(cli)) == (resumed["run"], 0, versions)


def test_a_run_killed_outright_ends_as_an_unbroken_one(cli, server, unbroken):
    process = subprocess.Popen(
        [sys.executable, "-m", "promptopt", *map(str, RUN)], stderr=subprocess.DEVNULL
    )

    def killing(messages, schema):
        if len(server.requests) == 100:
            os.kill(process.pid, signal.SIGKILL)
        return graded(messages, schema)

    server.reply = killing
    assert process.wait(timeout=300) == -signal.SIGKILL
    cli(*RUN)
    assert hashes(cli) == unbroken[1]


class Killed(BaseException):
    pass


def test_a_run_killed_at_every_step_ends_as_an_unbroken_one(cli, server, unbroken, monkeypatch):
    """It dies once before each step is recorded, and around each move of the branch."""
    result, versions, commits, calls = unbroken
    deaths, save, run_git = set(), RunRecord.save, Repository._git

    def die_once(*step):
        if step not in deaths:
            deaths.add(step)
            raise Killed

    def saving(run):
        decided = [trial.verdict for trial in run.trials if trial.verdict not in (None, "refused")]
        die_once(run.rounds, run.closed, len(run.steps), len(decided))
        save(run)

    def committing(repository, *arguments, **options):
        if moves := arguments[0] == "update-ref":
            die_once("before", arguments[2])
        said = run_git(repository, *arguments, **options)
        if moves:
            die_once("after", arguments[2])
        return said

    monkeypatch.setattr(RunRecord, "save", saving)
    monkeypatch.setattr(Repository, "_git", committing)
    resumed = None
    while resumed is None:
        with suppress(Killed):
            resumed = cli.json(*RUN)
    assert len(deaths) > 10
    assert (hashes(cli), git("log", "--format=%s")) == (versions, commits)
    assert all(resumed[key] == result[key] for key in ("dev", "test", "candidates", "stopped"))
    assert len(server.requests) == calls
    assert all(trial["why"] and trial["calls"] for trial in trials() if "version" in trial)
    assert git("status", "--porcelain", "tasks", "prompts") == ""


def test_a_new_seed_starts_another_run_from_the_latest_version(cli, server, start):
    start("classify")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    first, other = (cli.json(*ANALYST, "--rounds", 1, "--seed", seed) for seed in (0, 1))
    assert other["run"] != first["run"]
    assert other["first_version"] == first["version"] == 2


def test_an_unfinished_run_of_the_first_format_goes_on_and_is_judged_on_dev(cli, server, start):
    start("classify")
    server.reply = failing_after(50, with_analyst([rule(EVERY_SYMPTOM)]))
    cli.refused(*ANALYST, "--rounds", 1, status=1)
    [path] = Path("runs").glob("t-*/run.json")
    run = json.loads(path.read_text())
    [trial] = run["trials"]
    old = {key: trial[key] for key in ("proposer", "reason", "edits", "round")}
    old |= {"strategy": "add_rule", "targets": [], "screened": 0.1, "fixed": [], "train_rows": 9}
    del run["steps"], run["notebook"]
    path.write_text(json.dumps(run | {"format": 1, "noise": 0, "trials": [old]}))

    server.reply = with_analyst()
    result = cli.json(*ANALYST, "--rounds", 1)
    assert (result["run"], result["version"]) == (run["id"], 2)
    assert trials()[0]["rows"] == len(texts("classify", "dev"))


def test_the_miner_has_its_turn_though_the_cap_has_no_room_for_the_analyst(
    cli, server, start, monkeypatch
):
    monkeypatch.setenv("FAKE_PRICES", "0.01,0.01,0.01")
    monkeypatch.setenv("DEAR_BASE_URL", server.url)
    monkeypatch.setenv("DEAR_PRICES", "0,0,1000")
    start("graded", settings=LIMITS)
    result = cli.json("optimize", "t", "--analyst", "dear:m", "--max-cost", 0.3)
    assert (result["rounds"], result["stopped"]) == (0, "budget") and result["version"] > 1


def test_the_time_left_rests_on_whole_rounds(monkeypatch):
    now = Counter()
    monkeypatch.setattr("promptopt.optimize.options.time.monotonic", lambda: now["seconds"])
    status = Status(rounds=3, max_calls=5000, calls=lambda: now["calls"])
    now.update(seconds=500, calls=10)  # A model took long to load.
    status.begin_round(1)
    now.update(seconds=60, calls=100)
    assert status.seconds_left() is None
    status.begin_round(2)
    now.update(seconds=30, calls=50)
    assert status.seconds_left() == 150
    status.max_calls = 210
    assert status.seconds_left() == 30
