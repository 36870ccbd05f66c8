"""Labels chunks with Ray Data, which places and restarts replicas, and reruns lost work."""

import logging
import pickle
import socket
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from itertools import batched
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from promptopt.errors import InputError, Stopped
from promptopt.labelling.chunks import CHUNK_ROWS, Chunk
from promptopt.labelling.ray.replica import BlockResult, Replica, ReplicaConfig
from promptopt.models import ModelSettings
from promptopt.models.hf.weights import VllmSettings, read_settings, require_extra

log = logging.getLogger(__name__)

MAX_CHUNKS_PER_BLOCK = 16
"""A worker that dies loses the blocks that it holds."""
_BLOCKS_PER_REPLICA = 8
_CONNECT_SECONDS = 10


class ReplicaPlan(NamedTuple):
    """How many replicas to start, and the resources that each reserves."""

    replicas: int
    cpus: float
    gpus: int


def ask_cluster(
    address: str, config: ReplicaConfig, chunks: Iterable[Chunk], rows: int
) -> Generator[BlockResult]:
    """Yields each block's result as it finishes. `rows` is about how many rows `chunks` holds."""
    # Ray prints its warnings on stdout, which is for the result.
    with redirect_stdout(sys.stderr), _connected(address) as ray:
        import pyarrow as pa

        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        plan = plan_for([node["Resources"] for node in nodes], config)
        hosts = {node["NodeManagerHostname"] for node in nodes}
        if config.settings.local_only and hosts != {socket.gethostname()}:
            raise InputError("This task sets local_only, and the cluster has other machines.")
        log.info("Labelling on %d Ray workers.", plan.replicas)
        size = rows // (plan.replicas * _BLOCKS_PER_REPLICA * CHUNK_ROWS)
        blocks = [
            ray.put(pa.table({"block": [pickle.dumps(block)]}))
            for block in batched(chunks, min(max(size, 1), MAX_CHUNKS_PER_BLOCK), strict=False)
        ]
        if not blocks:
            return
        reports = ray.data.from_arrow_refs(blocks).map_batches(
            Replica,
            fn_constructor_args=[
                replace(config, settings=divide_rate_limits(config.settings, plan.replicas))
            ],
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=plan.replicas),
            num_cpus=plan.cpus,
            num_gpus=plan.gpus,
        )
        for batch in reports.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            # Ray itself unpickles whatever the cluster sends, so this adds no trust.
            yield from map(pickle.loads, batch["report"].to_pylist())


def plan_for(nodes: list[dict[str, float]], config: ReplicaConfig) -> ReplicaPlan:
    """One replica for each node, or for each GPU if a model runs in process."""
    if not nodes:
        raise Stopped("The Ray cluster has no worker with a CPU. Start one, then run again.")
    vllm = read_settings(VllmSettings, config.settings.engine.get("vllm", {}), "vllm:")
    gpus = (vllm.tensor_parallel_size or 1) * (vllm.pipeline_parallel_size or 1)
    if config.in_process and (fit := sum(int(node.get("GPU", 0)) // gpus for node in nodes)):
        return ReplicaPlan(fit, 0, gpus)
    # Half a node leaves room to restart the replica of a node that is lost.
    return ReplicaPlan(len(nodes), min(node["CPU"] for node in nodes) / 2, 0)


def divide_rate_limits(settings: ModelSettings, replicas: int) -> ModelSettings:
    """A provider's limits hold for all the replicas together."""
    limits = settings.model_dump(include={"requests_per_minute", "tokens_per_minute"})
    return settings.model_copy(
        update={name: max(1, limit // replicas) for name, limit in limits.items() if limit}
    )


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    require_extra("ray", "ray")
    if address != "auto":
        _check_reachable(address)
    import ray
    import ray.data

    ours = not ray.is_initialized()
    try:
        if ours:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield ray
    except (ray.exceptions.RayError, ConnectionError) as error:
        cause = str(error).strip().splitlines()[-1:] or [type(error).__name__]
        raise Stopped(
            f"The Ray cluster at {address} failed ({cause[0]}). Check that it is up and that "
            "each node has this release of promptopt, then run the command again."
        ) from None
    finally:
        if ours:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(f"--ray takes a running cluster's HOST:PORT, or auto, not {address!r}.")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Stopped(
            f"No Ray cluster answers at {address} ({error}). Start it, then run the command again."
        ) from None
