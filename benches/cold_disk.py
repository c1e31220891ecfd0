"""Epochs of the training crop over a large dataset that is not in the page cache.

    python benches/cold_disk.py SHARDS FOLDER [--gigabytes 10]

It needs infeed from `pip install .`. SHARDS is the folder `photos` that benches/peers/setup writes.
Their records are copied into a temporary folder within FOLDER, in another order for each shard, so
that no two share their seek points. Before each line of the output, the shards and infeed's cache
are dropped from the page cache. The first line is what the disk gives to plain sequential reads.
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import infeed
from infeed import ops


def write_shards(source: Path, folder: Path, size: float) -> list[Path]:
    dataset = infeed.tfrecord(source)
    records = [dataset.record(index) for index in range(len(dataset))] * 2
    count = -int(-size // sum(map(len, records)))
    shards = [folder / f"{number:05}.tfrec" for number in range(count)]
    for number, shard in enumerate(shards):
        random.Random(number).shuffle(records)
        with infeed.RecordWriter(shard) as writer:
            for record in records:
                writer.write(record)
    return shards


def cold_seconds(folder: Path, work: Callable[[], object]) -> float:
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def read_through(shards: list[Path]) -> None:
    buffer = bytearray(8 << 20)
    for shard in shards:
        with shard.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def measure(folder: Path, shards: list[Path]) -> None:
    size = sum(shard.stat().st_size for shard in shards)
    seconds = cold_seconds(folder, lambda: read_through(shards))
    print(f"the disk: {size / 1e9:.1f} GB at {size / seconds / 1e6:.0f} MB/s")
    image = infeed.Image("image", [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()])
    pipeline = infeed.Pipeline(infeed.tfrecord(shards), {"image": image}, 64, shuffle=True)
    print(f"indexing: {cold_seconds(folder, lambda: len(pipeline)):.1f} s")
    for epoch, name in enumerate(["first epoch", "second epoch"]):
        seconds = cold_seconds(folder, lambda it=epoch: sum(1 for _ in pipeline.load(epoch=it)))
        rate = len(pipeline) * pipeline.batch_size / seconds
        print(f"{name}: {rate:.0f} samples/s, {size / seconds / 1e6:.0f} MB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        os.environ["INFEED_CACHE"] = f"{name}/cache"
        measure(Path(name), write_shards(options.shards, Path(name), options.gigabytes * 1e9))


if __name__ == "__main__":
    main()
