"""Eight ranks under a memory cap, with trainers that stall: memory_cap.py SHARDS [BATCHES].

SHARDS holds 384 px JPEGs, such as the melanoma workload of benches/peers. Each rank reports the
peak of its private memory, sampled every 2 ms, as a whole and beyond what it held before loading.
"""

import multiprocessing
import re
import sys
import threading
import time
from pathlib import Path

import infeed
from infeed import ops

RANKS = 8
CAP_MIB = 128


def private_mib() -> float:
    found = re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def run(rank: int, shards: str, batches: int) -> tuple[float, float, float]:
    before = peak = private_mib()

    def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, private_mib())
            time.sleep(0.002)

    threading.Thread(target=watch, daemon=True).start()
    augment = [ops.RandomAffine(180, scale=(0.8, 1.2)), ops.ColorJitter(0.1, 0.2, 0.3, 0.01)]
    pipeline = infeed.Pipeline(
        infeed.tfrecord(shards),
        fields={"image": infeed.Image("image", augment, shape=(384, 384, 3))},
        batch_size=8 * RANKS,
        shuffle=True,
        epochs=None,
    )
    # Only the cap keeps this from running far ahead while the trainer stalls.
    with pipeline.load(host=(rank, RANKS), memory=f"{CAP_MIB}MiB", prefetch=1000) as loader:
        for step in range(batches):
            next(loader)
            if step % 500 == 0:
                time.sleep(2)
        return loader.stats()["memory_peak_bytes"] / 2**20, peak - before, peak


if __name__ == "__main__":
    batches = int(sys.argv[2]) if len(sys.argv) > 2 else 2000
    with multiprocessing.get_context("spawn").Pool(RANKS) as pool:
        results = pool.starmap(run, [(rank, sys.argv[1], batches) for rank in range(RANKS)])
    print("rank  set aside  grew by  whole process (MiB)")
    for rank, (set_aside, grew, whole) in enumerate(results):
        print(f"{rank:4}{set_aside:11.0f}{grew:9.0f}{whole:15.0f}")
    sys.exit(any(grew > CAP_MIB for _, grew, _ in results))
