"""`--ray`, on a local cluster of two workers."""

import asyncio
import json
import pickle
import secrets
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

from promptopt.errors import InputError, Stopped
from promptopt.labelling.chain import Chain
from promptopt.labelling.chunks import CHUNK_ROWS
from promptopt.labelling.ray.cluster import divide_rate_limits, plan_for
from promptopt.labelling.ray.replica import Replica, ReplicaConfig
from promptopt.models import ModelSettings
from promptopt.task.frozen import Frozen
from tests.labelling.conftest import (
    COMMAND,
    answer,
    assert_labelled,
    freeze,
    label,
    posts,
    refusing,
    side_file,
    texts_sent,
    write_texts,
)

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")


@pytest.fixture
def cluster(server, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # On any system, this keeps Ray on loopback and stops it seeking its public address.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    script = Path(__file__).with_name("ray_cluster.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        tempfile.TemporaryDirectory() as folder
    ):  # Ray's sockets need a shorter path than pytest's.
        monkeypatch.setenv("RAY_TMPDIR", folder)
        with subprocess.Popen([sys.executable, script], **pipes) as process:
            process.address = process.stdout.readline().strip()
            assert process.address.startswith("127.0.0.1:")
            yield process
            process.communicate(timeout=300)


def wait_for_line(process, line):
    assert line in map(str.strip, process.stdout)


@needs_ray
@pytest.mark.ray
def test_a_worker_dies_and_the_job_ends_whole_and_resumable(server, cluster):
    texts, held, killed = posts(600), [], asyncio.Event()
    refuse_one = refusing(texts[5])

    async def kills(messages, schema):
        """A replica's first call goes alone, so two calls at once come from the two workers."""
        if not killed.is_set():
            held.append(1)
            if len(held) == 2:
                cluster.stdin.write("kill\n")
                await asyncio.to_thread(wait_for_line, cluster, "killed")
                killed.set()
            await killed.wait()
        return refuse_one(messages, schema)

    server.reply = kills
    write_texts(texts)
    command = [*COMMAND, "--ray", cluster.address, "--json"]
    first = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert first.returncode == 3, first.stderr
    assert json.loads(first.stdout)["errors"] == {"the model refused": 1}
    repeated = (Counter(texts_sent(server)) - Counter(texts)).total()
    assert 0 < repeated <= 2 * CHUNK_ROWS  # Ray gives a replica two parcels at a time.

    server.reply = answer
    server.requests.clear()
    second = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert second.returncode == 0, second.stderr
    assert texts_sent(server) == [texts[5]]
    assert_labelled(texts)
    assert 601 <= side_file()["usage"]["calls"] <= 601 + repeated


@needs_ray
def test_a_wrong_address_is_refused_at_once(server):
    write_texts(posts(1))
    with pytest.raises(InputError, match="HOST:PORT"):
        label(ray="local")
    with socket.socket() as closed, pytest.raises(Stopped, match="No Ray cluster answers"):
        closed.bind(("127.0.0.1", 0))
        label(ray=f"127.0.0.1:{closed.getsockname()[1]}")


def test_workers_are_sent_only_to_a_model_that_the_user_chose(server, monkeypatch):
    monkeypatch.setenv("FAKE_API_KEY", "key")
    write_texts(posts(1))
    with pytest.raises(InputError, match="you have not chosen it"):
        label(ray="auto")


def test_bad_engine_settings_are_refused_before_the_cluster_is_sought(server):
    freeze("t.json", model="vllm:m", models={"engine": {"vllm": {"tensor_parallel_size": 0}}})
    write_texts(posts(1))
    with pytest.raises(InputError, match="tensor_parallel_size"):
        label(ray="not an address")


def test_a_worker_with_another_address_for_the_model_sends_nothing(server, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Puts it back afterwards.
    chosen = {"fake:m": f"{server.url}/other"}
    config = ReplicaConfig(
        pickle.dumps(Chain([Frozen.load(Path("t.json"))])), 1, ModelSettings(), chosen, False
    )
    assert "FAKE_BASE_URL" in str(Replica(config).label([]).fault)


@pytest.mark.parametrize(
    ("in_process", "parallel", "plan"),
    [(False, (1, 1), (2, 4, 0)), (True, (None, 1), (6, 0, 1)), (True, (2, 2), (1, 0, 4))],
)
def test_a_model_in_process_gets_a_replica_for_each_set_of_gpus(in_process, parallel, plan):
    sizes = {"tensor_parallel_size": parallel[0], "pipeline_parallel_size": parallel[1]}
    settings = ModelSettings(engine={"vllm": sizes})
    nodes = [{"CPU": 8, "GPU": 2}, {"CPU": 16, "GPU": 4}]
    assert plan_for(nodes, ReplicaConfig(b"", 1, settings, {}, in_process)) == plan


def test_replicas_share_the_limits_for_a_minute():
    each = divide_rate_limits(ModelSettings(requests_per_minute=100), 3)
    assert (each.requests_per_minute, each.tokens_per_minute) == (33, None)
