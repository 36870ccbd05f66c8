"""The command itself: what it prints, how it exits, and how it takes a signal."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from promptopt.cli.label import Meter
from tests.labelling.conftest import (
    COMMAND,
    answer,
    assert_labelled,
    posts,
    refusing,
    texts_sent,
    write_texts,
)


def run(*options):
    return subprocess.run([*COMMAND, *options], capture_output=True, text=True, timeout=300)


@pytest.mark.slow
def test_each_outcome_has_its_exit_status(server):
    missing = run()
    assert (missing.returncode, missing.stdout) == (2, "")
    assert missing.stderr.startswith("error: in.csv: cannot be read")

    write_texts(posts(3))
    estimate = run("--dry-run")
    assert estimate.returncode == 0
    assert "3 of 3 rows would take about 3 calls" in estimate.stdout
    assert "unknown" in estimate.stdout
    assert run("--max-calls", "1").returncode == 1

    server.reply = refusing("post number 2")
    partly = run()
    assert partly.returncode == 3
    assert "1 failed: the model refused" in partly.stdout

    server.reply = answer
    done = run("--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["rows"], result["failed"]) == (0, 3, 0)
    assert result["usage"].keys() >= {"calls", "input_tokens", "cached_tokens", "cost"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "pack", "status", "repeats"),
    [(signal.SIGINT, 1, 1, 0), (signal.SIGKILL, 1, -9, 4), (signal.SIGKILL, 5, -9, 4 * 5)],
)
def test_after_a_signal_only_calls_in_flight_are_repeated(server, stop, pack, status, repeats):
    def signals(messages, schema):
        if len(server.requests) == 200 // pack:
            os.kill(process.pid, stop)
        return answer(messages, schema)

    server.reply = signals
    write_texts(posts(400))
    options = ["--concurrency", "4", "--pack", str(pack)]
    process = subprocess.Popen([*COMMAND, *options], stderr=subprocess.PIPE, text=True)
    assert "Traceback" not in process.communicate(timeout=300)[1]
    assert process.returncode == status
    assert not Path("out.csv").exists()
    with Path(".promptopt/out.csv.rows.sqlite-wal").open("ab") as log:
        log.write(b"half a record")
    assert run(*options).returncode == 0
    assert_labelled(posts(400))
    assert (Counter(texts_sent(server)) - Counter(posts(400))).total() <= repeats


def test_the_rate_leaves_out_rows_from_earlier_runs(monkeypatch):
    clock = iter([100.0, 110.0])
    monkeypatch.setattr("promptopt.cli.label.time", type("Time", (), {"monotonic": clock.__next__}))
    meter = Meter()
    meter.update(500, 1200)
    meter.update(600, 1200)
    assert meter.describe() == "600 of 1,200 rows, 10.0 a second, 0:01:00 left"
