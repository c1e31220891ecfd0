"""Real processes that are killed, and launchers that start several."""

import hashlib
import io
import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import infeed
from infeed import ops
from texts import sentence

HOST = """
import hashlib, json, sys, infeed
spec, index, count, state = sys.argv[1:]
host = (int(index), int(count))
for batch in infeed.Pipeline.from_file(spec).load(host=host, resume=json.loads(state)):
    digests = [hashlib.sha256(row).hexdigest() for row in batch["x"]]
    print(json.dumps([batch.state, digests]), flush=True)
"""


def noise(seed):
    buffer = io.BytesIO()
    shape = (96, 128, 3) if seed % 3 else (128, 96, 3)
    pixels = np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)
    Image.fromarray(pixels).save(buffer, "JPEG")
    return buffer.getvalue()


def run_and_kill(spec, hosts, state, steps):
    """The digests of `steps` global batches, and the state after them."""
    command = [sys.executable, "-c", HOST, spec]
    processes = [
        subprocess.Popen([*command, str(i), str(hosts), json.dumps(state)], stdout=subprocess.PIPE)
        for i in range(hosts)
    ]
    try:
        slices = [[json.loads(p.stdout.readline()) for p in processes] for _ in range(steps)]
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    assert all(process.returncode == -signal.SIGKILL for process in processes)
    batches = [[digest for _, digests in step for digest in digests] for step in slices]
    assert all(state == slices[-1][0][0] for state, _ in slices[-1])
    return batches, slices[-1][0][0]


@pytest.mark.parametrize("kind", ["crops", "buckets", "packed"])
def test_eight_killed_hosts_resume_on_two(write_shard, tmp_path, tokenizer, kind):
    shard = write_shard([{"image": noise(seed), "text": sentence(seed)} for seed in range(70)])
    flip, sizes = ops.RandomHorizontalFlip(), [(24, 32), (32, 24)]
    field, settings = {
        "crops": (infeed.Image("image", [ops.RandomResizedCrop(32), flip]), {}),
        "buckets": (
            infeed.Image("image", flip),
            {"aspect_buckets": infeed.AspectBuckets("x", sizes)},
        ),
        "packed": (infeed.Text("text", tokenizer, 32), {"pack": infeed.Pack("x")}),
    }[kind]
    pipeline = infeed.Pipeline(
        infeed.tfrecord(shard), {"x": field}, 16, shuffle=True, epochs=None, **settings
    )
    spec = tmp_path / "spec.toml"
    spec.write_text(pipeline.to_toml())

    before, state = run_and_kill(spec, hosts=8, state=None, steps=6)
    after, _ = run_and_kill(spec, hosts=2, state=state, steps=7)

    with pipeline.load() as loader:
        unbroken = [next(loader)["x"] for _ in range(13)]
    assert before + after == [[hashlib.sha256(i).hexdigest() for i in b] for b in unbroken]


NO_HOSTNAMES = (
    "WARNING: could not determine TPU worker hostnames or IP addresses, please set env var "
    "`TPU_WORKER_HOSTNAMES` manually, otherwise libtpu.so may not properly initialize."
)


@pytest.mark.parametrize(
    ("variables", "refusal"),
    [
        ({"WORLD_SIZE": "4"}, "WORLD_SIZE .* one of 4"),
        ({"TPU_WORKER_HOSTNAMES": "a, b"}, "TPU_WORKER_HOSTNAMES .* one of 2"),
        ({"TPU_PROCESS_ADDRESSES": "a:1,b:1,c:1"}, "TPU_PROCESS_ADDRESSES .* one of 3"),
        ({"MEGASCALE_NUM_SLICES": "2"}, "MEGASCALE_NUM_SLICES .* one of 2"),
        ({"MEGASCALE_NUM_SLICES": "3", "TPU_WORKER_HOSTNAMES": "a,b"}, "one of 6"),
        ({"TPU_WORKER_HOSTNAMES": NO_HOSTNAMES}, None),
        ({"TPU_WORKER_HOSTNAMES": "a,", "MEGASCALE_NUM_SLICES": "1"}, None),
        ({"TPU_PROCESS_ADDRESSES": "local", "TPU_WORKER_HOSTNAMES": "a,b"}, None),
    ],
)
def test_a_launcher_needs_the_host_to_be_named(write_shard, monkeypatch, variables, refusal):
    shard = write_shard([{"label": 1}])
    pipeline = infeed.Pipeline(
        infeed.tfrecord(shard), fields={"x": infeed.Int("label")}, batch_size=1
    )
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if refusal:
        with pytest.raises(infeed.SpecError, match=refusal):
            pipeline.load()
    assert len(list(pipeline.load(host=(0, 1) if refusal else None))) == 1


def test_the_default_cap_is_shared_among_local_ranks(write_shard, monkeypatch):
    shard = write_shard([{"label": 1}])
    pipeline = infeed.Pipeline(
        infeed.tfrecord(shard), fields={"x": infeed.Int("label")}, batch_size=1
    )
    alone = pipeline.load().stats()["memory_cap_bytes"]
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    assert pipeline.load(host=(0, 1)).stats()["memory_cap_bytes"] == alone // 8
