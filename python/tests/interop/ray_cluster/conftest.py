"""A Ray cluster of two nodes on loopback. The tests' own node has no cores for actors."""

import os
import signal

import pytest

from support import ROOT

# Ray reads this as it is imported, and then uses the loopback address.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import ray
from ray.cluster_utils import Cluster

import infeed.ray

STORE = {"object_store_memory": 100 << 20}


@pytest.fixture(scope="package")
def cluster(cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "python"))
        # Even small replies then go through the object stores, as real batches do.
        patch.setenv("RAY_max_direct_call_object_size", "1000")
        patch.setenv("RAY_enable_worker_prestart", "0")
        cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **STORE})
        try:
            cluster.add_node(num_cpus=6, **STORE)
            ray.init(cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture(scope="package")
def workers(cluster):
    with infeed.ray.Workers(2) as workers:
        yield workers


@pytest.fixture
def ask():
    """`ask(workers, function)` calls `function(actor)` in each worker, after all that was sent."""

    def ask(workers, function):
        return ray.get([it.actor.__ray_call__.remote(function) for it in workers._members])

    return ask


@pytest.fixture
def kill(ask):
    """`kill(workers, index)` ends a worker's process without notice."""

    def kill(workers, index):
        os.kill(ask(workers, lambda _: os.getpid())[index], signal.SIGKILL)

    return kill
