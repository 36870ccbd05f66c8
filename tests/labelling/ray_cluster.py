"""A Ray head and two workers on loopback. Prints the address; then each line kills a worker."""

import sys

import ray
from ray.cluster_utils import Cluster


def main():
    # Even with the dashboard and usage statistics off, this process asks cloud metadata addresses.
    ray._private.node.Node.start_api_server = lambda *_, **__: None
    node = {"node_ip_address": "127.0.0.1", "resources": {"TPU": 0}, "include_log_monitor": False}
    head = {"num_cpus": 0, "include_dashboard": False, "no_monitor": True}
    quick = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    cluster = Cluster(True, False, head | node | {"_system_config": quick})
    try:
        workers = [cluster.add_node(num_cpus=1, **node) for _ in range(2)]
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(workers.pop(), allow_graceful=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
