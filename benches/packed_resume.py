"""Times resuming deep into ten million packed records, and reports the memory and the fill.

python benches/packed_resume.py FOLDER    # writes about 3 GB there, once
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import infeed

SHARDS, RECORDS, ROW, BATCH = 100, 100_000, 1024, 256


def lengths(shard: int) -> np.ndarray:
    return np.random.default_rng(shard).lognormal(np.log(150), 1, RECORDS).astype(int).clip(1, ROW)


def write(folder: Path) -> None:
    payloads = [infeed.encode_example({"tokens": np.ones(n, int)}) for n in range(ROW + 1)]
    for shard in range(SHARDS):
        if not (path := folder / f"{shard:03}.tfrec").exists():
            with infeed.RecordWriter(path) as writer:
                for length in lengths(shard).tolist():
                    writer.write(payloads[length])


def packed(folder: Path, shards: int = SHARDS) -> infeed.Pipeline:
    dataset = infeed.tfrecord(sorted(folder.glob("*.tfrec"))[:shards])
    fields = {"tokens": infeed.Int("tokens", shape=ROW, dtype="int32")}
    pack = infeed.Pack("tokens")
    return infeed.Pipeline(dataset, fields, BATCH, shuffle=True, epochs=None, pack=pack)


def resume(folder: Path, shards: int, state: str) -> None:
    """Runs in a process of its own, which knows only what the cache folder holds."""
    start = time.perf_counter()
    loader = packed(folder, shards).load(resume=state)
    next(loader)
    seconds = time.perf_counter() - start
    for _ in range(300):
        next(loader)
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    heap = int(status["RssAnon"].split()[0]) >> 10
    print(f"{shards * RECORDS:>10,} records: first batch after {seconds:.2f} s, heap {heap} MiB")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    os.environ["INFEED_CACHE"] = str(folder / "cache")
    if sys.argv[2:]:
        resume(folder, int(sys.argv[2]), sys.argv[3])
        sys.exit()
    folder.mkdir(exist_ok=True)
    write(folder)
    start = time.perf_counter()
    infeed.index(packed(folder))
    print(f"indexed and measured in {time.perf_counter() - start:.1f} s")
    tokens = sum(int(lengths(shard).sum()) for shard in range(SHARDS))
    print(f"rows are {tokens / packed(folder).state_at(0)['samples_per_epoch'] / ROW:.2%} full")
    for shards in SHARDS // 10, SHARDS, SHARDS, SHARDS:
        pipeline = packed(folder, shards)
        state = json.dumps(pipeline.state_at(int(7.9 * pipeline.steps_per_epoch)))
        subprocess.run([sys.executable, __file__, folder, str(shards), state], check=True)
