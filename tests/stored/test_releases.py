"""What each release stored still opens whole. `make_archive.py` wrote the archives, once each."""

import shutil
from pathlib import Path

import pytest

from tests.corpora import labeller
from tests.fake_server import FakeServer
from tests.stored.make_archive import LABEL, OPTIMIZE, PORT

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def server(request, workspace, monkeypatch):
    """At the address that the cached answers came from."""
    shutil.unpack_archive(request.param, workspace, filter="data")
    monkeypatch.setenv("XDG_DATA_HOME", str(workspace / "home"))
    with FakeServer(labeller, port=PORT) as fake:
        monkeypatch.setenv("FAKE_BASE_URL", fake.url)
        yield fake


def test_its_history_run_and_cache_serve_with_no_new_call(cli, server):
    first, *_, last = cli.json("log", "t")["versions"]
    assert cli.json("eval", "t@v1")["score"] == pytest.approx(first["dev"], abs=1e-4)
    assert cli.json("eval", "t")["score"] == pytest.approx(last["dev"], abs=1e-4)
    assert cli.json("diff", "t", "v1")["fixed"]
    assert cli.json(*OPTIMIZE)["version"] == last["version"]
    assert cli.json("report", "t", "-o", "t.html")["missing"] == []
    assert not server.requests


def test_its_frozen_file_finishes_a_stopped_job(cli, server):
    assert cli.json(*LABEL)["rows"] == 40
    assert 0 < len(server.requests) < 40


@pytest.mark.parametrize("task", ["encoder", "link"])
def test_its_trained_stages_label_as_they_did(cli, task):
    cli("label", f"{task}.json", f"{task}-rows.jsonl", "-o", "again.csv", "--no-escape")
    scored = cli.json("score", f"{task}-rows.jsonl", "again.csv")["score"]
    assert scored == pytest.approx(cli.json("log", task)["versions"][-1]["dev"], abs=0.02)
    assert scored > 0.7
