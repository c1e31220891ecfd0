"""The examples for many hosts, as real processes under `jax.distributed` and `torchrun`."""

import contextlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from support import ROOT, free_port, numbered_records, output_of

# The last batch of 32 then has five records, and leaves the second host nothing but padding.
HELD_OUT = 37


@pytest.fixture
def arguments(write_shard):
    records = list(numbered_records(100 + HELD_OUT))
    shards = write_shard(records[:100], "train.tfrec"), write_shard(records[100:], "val.tfrec")
    return [*shards, "--classes", 3, "--epochs", 3]


def run_together(commands, **environment):
    """For each epoch, what the first process prints: two losses, and the records held out."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            command = [sys.executable, *map(str, command)]
            processes.append(subprocess.Popen(command, env=environment, **pipes))
            stack.callback(processes[-1].kill)
        first, *_ = [output_of(process, timeout=300) for process in processes]
    return np.array(re.findall(r"loss ([\d.]+), ([\d.]+) on (\d+) held out", first), float)


def assert_alike(one, two):
    assert one[:, 2].tolist() == two[:, 2].tolist() == [HELD_OUT] * 3
    assert one[-1, 1] < 0.9 * one[0, 1]
    np.testing.assert_allclose(two, one, atol=1e-4, rtol=0)


def test_two_jax_processes_train_and_validate_as_one(arguments):
    def run(hosts):
        address = f"127.0.0.1:{free_port()}"
        script = [ROOT / "examples/many_hosts_jax.py", *arguments, "--coordinator", address]
        commands = [[*script, "--hosts", hosts, "--index", index] for index in range(hosts)]
        return run_together(commands, JAX_NUM_CPU_DEVICES="2", JAX_COORDINATOR_BIND_ADDRESS=address)

    assert_alike(run(1), run(2))


def test_two_torchrun_ranks_train_and_validate_as_one(arguments):
    def run(ranks):
        torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", ranks]
        torchrun += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
        command = [*torchrun, ROOT / "examples/many_hosts_torch.py", *arguments]
        return run_together([command], GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")

    assert_alike(run(1), run(2))
