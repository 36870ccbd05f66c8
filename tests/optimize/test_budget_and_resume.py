import json
import os
import shutil
import signal
import subprocess
import sys
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from promptopt.history.repository import Repository
from promptopt.optimize.options import Status
from promptopt.optimize.record import RunRecord
from tests.conftest import add_rule, git
from tests.corpora import FALSE_FRIEND, SYMPTOMS, labeller
from tests.fake_server import Reply
from tests.optimize.scripts import (
    SINGLE,
    hashes,
    investigating,
    is_analyst,
    rule,
    trials,
    with_analyst,
)

RUN = ("optimize", "t", "--rounds", 2, "--train-rows", 40, *SINGLE)


def steady(messages, schema):
    """The same answer to the same request, however often the run is broken off."""
    if is_analyst(schema):
        return json.dumps({"edits": [rule(f"Skip {FALSE_FRIEND}.")]})
    return labeller(messages, schema)


def failing_after(calls, reply):
    answered = iter(range(calls, 0, -1))
    return lambda m, s: reply(m, s) if next(answered, 0) else Reply("Bad key", status=401)


@pytest.fixture
def unbroken(cli, server, workspace, monkeypatch):
    """The result, versions and call count of a run in a copy of the workspace."""
    cli.init("spans")
    server.reply = steady
    shutil.copytree(workspace, "../copy")
    monkeypatch.chdir("../copy")
    result, versions, calls = cli.json(*RUN), hashes(cli), len(server.requests)
    assert len(versions) > 2
    monkeypatch.chdir(workspace)
    server.requests.clear()
    return result, versions, calls


@pytest.mark.parametrize("cap", [390, 420, 450])
def test_the_cap_covers_the_whole_run_and_its_test_passes(cli, server, cap):
    cli.init("spans")
    server.reply = steady
    result = cli.json("optimize", "t", "--max-calls", cap, *SINGLE)
    assert result["stopped"] == "budget"
    assert result["test"]["after"] is not None
    assert result["usage"]["calls"] == len(server.requests) <= cap

    assert cli.json("optimize", "t", *SINGLE)["usage"]["calls"] == 0
    more = cli.json("optimize", "t", "--max-calls", cap + 300, *SINGLE)
    assert more["run"] == result["run"]
    assert cap < len(server.requests) <= cap + 300


def broken_at_first(server):
    def reply(messages, schema):
        return steady(messages, schema) if server.requests[-1].body["temperature"] else "{"

    return reply


def long_winded(server):
    return lambda messages, schema: "{" + " " * 400 + steady(messages, schema)[1:]


@pytest.mark.parametrize("habit", [broken_at_first, long_winded])
def test_the_test_passes_are_paid_for_when_every_row_takes_two_calls(cli, server, habit):
    cli.init("spans")
    server.reply = habit(server)
    result = cli.json("optimize", "t", "--only", "miner", "--max-calls", 900)
    assert (result["stopped"], result["test"]["failed"]) == ("budget", 0)
    assert result["version"] > 1
    assert len(server.requests) <= 900


def test_a_cap_in_dollars_holds(cli, server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "10,10,10")
    cli.init("spans")
    server.reply = steady
    result = cli.json("optimize", "t", "--max-cost", 3, *SINGLE)
    assert result["stopped"] == "budget"
    assert 1 < result["usage"]["cost"] <= 3


def test_a_resumed_run_remembers_that_calls_cost_more_than_estimated(cli, server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "0,0,100")
    cli.init("classify")
    command = ("optimize", "t", "--only", "miner", "--max-cost", 0.41)

    def wordy(messages, schema):
        return "{" + " " * 55 + labeller(messages, schema)[1:]

    server.reply = failing_after(112, wordy)
    cli.refused(*command, status=1)
    server.reply = wordy
    result = cli.json(*command)
    assert result["stopped"] == "budget"
    assert result["run_usage"]["cost"] <= 0.41


def test_a_paid_run_has_a_default_budget_and_prints_it_first(cli, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "0.1,0.01,0.5")
    cli.init("spans")
    outcome = cli("optimize", "t", "--only", "miner", "--rounds", 1)
    assert outcome.err.startswith("Budget for the whole run: $5.")


@pytest.mark.parametrize("prices", ["", "1,1,1"])
def test_a_run_in_which_no_round_fits_is_refused_and_names_a_cap_that_works(
    cli, server, monkeypatch, prices
):
    monkeypatch.setenv("FAKE_PRICES", prices)
    cli.init("spans")
    server.reply = steady
    message = cli.refused("optimize", "t", "--max-calls", 200, *SINGLE)
    assert server.requests == []
    enough = int(message.rpartition("at least ")[2].rstrip(".\n"))
    assert cli.json("optimize", "t", "--max-calls", enough, *SINGLE)["version"] == 2


def test_a_dry_run_sends_nothing_and_does_not_underestimate(cli, server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "1,0.1,5")
    cli.init("spans")
    server.reply = steady
    estimate = cli.json(*RUN, "--dry-run")["estimate"]
    assert server.requests == []
    used = cli.json(*RUN)["usage"]
    assert used["calls"] <= estimate["calls"] <= 4 * used["calls"]
    assert estimate["cost"] > 0


def test_a_refused_key_stops_the_run_and_decides_nothing(cli, server):
    cli.init("spans")
    server.reply = lambda m, s: (
        Reply("Bad key", status=401) if len(server.requests) > 75 else steady(m, s)
    )
    cli.refused("optimize", "t", *SINGLE, status=1)
    assert not any("verdict" in trial for trial in trials())
    assert len(hashes(cli)) == 1


def test_a_run_stopped_again_and_again_ends_as_an_unbroken_one(cli, server, unbroken):
    result, versions, calls = unbroken
    allowed = Counter()

    def failing(messages, schema):
        allowed["left"] -= 1
        return steady(messages, schema) if allowed["left"] >= 0 else Reply("Bad key", status=401)

    server.reply, answered = failing, 0
    for _ in range(calls):
        allowed["left"] = 37
        outcome = cli(*RUN, "--json", status=None)
        answered += 37 - max(allowed["left"], 0)
        if outcome.status == 0:
            break
        assert outcome.status == 1
    assert hashes(cli) == versions
    assert (outcome.json["dev"], outcome.json["test"]) == (result["dev"], result["test"])
    assert answered == calls == outcome.json["run_usage"]["calls"]


def test_a_resumed_round_keeps_as_much_for_pruning_as_it_began_with(cli, server, monkeypatch):
    def guessing(messages, schema):
        if not is_analyst(schema):
            return labeller(messages, schema)
        dice = Random(zlib.crc32(messages[-1]["content"].encode()))
        edits = [rule("Mark " + ", ".join(dice.sample(SYMPTOMS, 7))) for _ in range(3)]
        return json.dumps({"edits": edits})

    cli.init("spans")
    shutil.copytree(".", "../copy")
    command = ("optimize", "t", "--only", "analyst", "--train-rows", 40, *SINGLE)
    command += ("--max-calls", 500)
    server.reply = guessing
    cli(*command)
    versions = hashes(cli)
    assert len(versions) == 4

    monkeypatch.chdir("../copy")
    while len(hashes(cli)) < 3:
        server.reply = failing_after(55, guessing)
        cli.refused(*command, status=1)
    server.reply = guessing
    cli(*command)
    assert hashes(cli) == versions


def test_a_run_killed_outright_ends_as_an_unbroken_one(cli, server, unbroken):
    _, versions, calls = unbroken
    for fatal in (calls // 3, calls * 3 // 4):
        command = [sys.executable, "-m", "promptopt", *map(str, RUN)]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)

        def killing(messages, schema, process=process, fatal=fatal):
            if len(server.requests) == fatal:
                os.kill(process.pid, signal.SIGKILL)
            return steady(messages, schema)

        server.reply = killing
        assert process.wait(timeout=120) == -signal.SIGKILL
    server.reply = steady
    cli(*RUN)
    assert hashes(cli) == versions


class Killed(BaseException):
    pass


@pytest.mark.parametrize("limit", [("--rounds", 2), ("--max-calls", 520)])
def test_a_run_killed_at_every_step_ends_as_an_unbroken_one(cli, server, monkeypatch, limit):
    """It dies once before each change to the run's record, and around each move of the branch."""
    command = ("optimize", "t", "--train-rows", 30, *limit)
    cli.init("spans")
    Path("tasks/t.yaml").write_text(Path("tasks/t.yaml").read_text() + "limits: {nearest: 1}\n")
    server.reply = investigating
    shutil.copytree(".", "../copy")
    result, versions, calls = cli.json(*command), hashes(cli), len(server.requests)
    commits = git("log", "--format=%s")
    assert len(versions) > 2

    monkeypatch.chdir("../copy")
    deaths, save, run_git = set(), RunRecord.save, Repository._git

    def die_once(*step):
        if step not in deaths:
            deaths.add(step)
            raise Killed

    def saving(run):
        die_once(
            run.rounds, run.stopped, run.closed, *((t.screened, t.verdict) for t in run.trials)
        )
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
            resumed = cli.json(*command)
    assert len(deaths) > 10
    assert (hashes(cli), git("log", "--format=%s")) == (versions, commits)
    assert all(resumed[key] == result[key] for key in ("dev", "test", "candidates", "stopped"))
    assert len(server.requests) == 2 * calls
    assert all(trial["why"] and trial["calls"] for trial in trials() if "version" in trial)
    assert git("status", "--porcelain", "tasks", "prompts") == ""


def test_a_run_killed_between_a_commit_and_its_note_does_not_commit_twice(cli, server, unbroken):
    _, versions, _ = unbroken
    history = Path("tasks/t.history")
    server.reply = lambda m, s: (
        Reply("Bad key", status=401) if len([*history.iterdir()]) > 1 else steady(m, s)
    )
    cli.refused(*RUN, status=1)
    [path] = Path("runs").glob("t-*/run.json")
    run = json.loads(path.read_text())
    [accepted] = [trial for trial in run["trials"] if "version" in trial]
    del accepted["version"], accepted["verdict"]
    path.write_text(json.dumps(run))

    server.reply = steady
    assert cli.json(*RUN)["run"] == run["id"]
    assert hashes(cli) == versions


def test_a_run_killed_after_its_last_verdict_plays_no_extra_round(cli, server):
    cli.init("classify")
    command = ("optimize", "t", "--only", "analyst", "--rounds", 1, *SINGLE)
    server.reply = with_analyst([rule("Think it over.")])
    cli(*command)
    [path] = Path("runs").glob("t-*/run.json")
    run = json.loads(path.read_text())
    path.write_text(json.dumps({k: v for k, v in run.items() if k not in ("stopped", "closed")}))
    again = cli.json(*command)
    assert (again["rounds"], again["usage"]["calls"]) == (1, 0)


def test_a_finished_run_costs_nothing_again_and_a_new_seed_starts_another(cli, server):
    cli.init("spans")
    server.reply = steady
    first, versions = cli.json(*RUN), hashes(cli)
    again = cli.json(*RUN)
    assert (again["run"], again["usage"]["calls"], hashes(cli)) == (first["run"], 0, versions)
    other = cli.json(*RUN, "--seed", 1)
    assert other["run"] != first["run"]
    assert other["first_version"] == first["version"]


def test_a_gain_must_exceed_an_unsteady_models_noise(cli, server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "0.1,0.01,0.5")
    cli.init("classify")

    def unsteady(messages, schema):
        if zlib.crc32(str(len(server.requests)).encode()) % 4 == 0:
            return '{"label": "yes"}'
        return labeller(messages, schema)

    server.reply = unsteady
    assert "a gain must exceed" in cli("optimize", "t", "--only", "miner", "--rounds", 1).err
    add_rule("Think it over.")
    assert "a gain must exceed" in cli("submit", "t", "-m", "try", status=None).err


def test_the_miner_goes_on_when_the_cap_has_no_room_for_the_analyst(cli, server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "0.01,0.01,0.01")
    monkeypatch.setenv("DEAR_BASE_URL", server.url)
    monkeypatch.setenv("DEAR_PRICES", "0,0,100")
    cli.init("spans")
    Path("tasks/t.yaml").write_text(Path("tasks/t.yaml").read_text() + "limits: {nearest: 0}\n")
    outcome = cli(*RUN, "--analyst", "dear:m", "--max-cost", 0.3, "--json")
    assert "no room for the analyst" in outcome.err
    assert (outcome.json["rounds"], outcome.json["stopped"]) == (2, "rounds")
    assert outcome.json["version"] > 1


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
