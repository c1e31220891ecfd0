"""Times an endless iterator of batches and prints one JSON line."""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

# Small samples come in larger batches, and in shards that take longer to go through once.
SMALL = {"cifar": 51_200, "tokens": 51_200}
BATCH = 256 if sys.argv[1] in SMALL else 64
CLASSES = 1000
THREADS = len(os.sched_getaffinity(0))
WARM_UP_SAMPLES = {"large": 128, "cached": 4096, "pack": 10_240, "tokenise": 10_240, **SMALL}
FORMATS = ["tar", "arrayrecord", "parquet", "folder"]
ON_PHOTOS = ["train", "eval", "randaugment", "cached", "multicrop", "big_vision", "timm", "yolo"]
SECONDS = float(os.environ.get("PEERS_SECONDS", "6"))


def arguments() -> tuple[str, Path]:
    """The workload's name and the folder that make_workloads.py filled."""
    return sys.argv[1], Path(sys.argv[2])


def images_of(workload: str) -> str:
    """The name of the data that a workload reads."""
    return "photos" if workload in ON_PHOTOS else workload


def shards(root: Path, workload: str) -> list[str]:
    name = "detection" if workload == "yolo" else images_of(workload)
    return sorted(str(path) for path in (root / name).glob("*.tfrec"))


def in_format(root: Path, workload: str) -> list[str]:
    """The shards, or the class folders, that make_formats.py wrote."""
    return sorted(str(path) for path in (root / "formats" / workload).iterdir())


def documents(root: Path, workload: str, reader: str) -> list[str]:
    """The shards that make_text.py wrote."""
    return sorted(str(path) for path in (root / "documents").glob(f"{workload}-{reader}-*"))


def files(root: Path, workload: str) -> list[str]:
    return sorted(str(path) for path in (root / "files" / images_of(workload)).iterdir())


def _family() -> list[psutil.Process]:
    me = psutil.Process()
    return [me, *me.children(recursive=True)]


def _cpu_seconds() -> float:
    return sum(sum(process.cpu_times()[:4]) for process in _family())


def report(peer: str, workload: str, batches: Iterator[Any]) -> None:
    warm_up = int(os.environ.get("PEERS_WARM_UP", WARM_UP_SAMPLES.get(workload, 1024)))
    for _ in range(warm_up // BATCH):
        next(batches)
    samples, cpu, start = 0, _cpu_seconds(), time.perf_counter()
    while (wall := time.perf_counter() - start) < SECONDS:
        assert next(batches).shape[0] == BATCH
        samples += BATCH
    cpu = _cpu_seconds() - cpu
    memory = sum(process.memory_full_info().pss for process in _family())
    result = {
        "peer": peer,
        "workload": workload,
        "samples_per_second": round(samples / wall),
        "samples_per_cpu_second": round(samples / cpu),
        "pss_mib": memory >> 20,
    }
    print(json.dumps(result), flush=True)
    for child in _family()[1:]:
        child.kill()
    os._exit(0)  # several peers hang or crash while tearing down a running pipeline
