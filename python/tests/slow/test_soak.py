"""Loaders over bad records come and go for 20 minutes, and leave nothing behind.

`SOAK_SECONDS` sets another length, and `pytest -s` shows the readings.
"""

import contextlib
import ctypes
import gc
import itertools
import os
import random
import time
from pathlib import Path

import pytest

import infeed
from stress import ORDERS, digest, least_memory, status, training, write_damaged_shards
from support import threads_left

SECONDS = float(os.environ.get("SOAK_SECONDS", 1200))
READINGS = 20
# The soak rests between rounds, so that it can run beside other work.
CORE_SHARE = 0.12
# How much each figure may grow from the second quarter of the run to the last.
SLACK = {"threads": 0, "descriptors": 0, "mappings": 40, "heap KiB": 256, "private KiB": 4096}


class HeapInfo(ctypes.Structure):
    """glibc's `mallinfo2`, which shows leaks far smaller than the resident size does."""

    _fields_ = (("figures", ctypes.c_size_t * 10),)


def heap_in_use():
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapInfo
    figures = mallinfo2().figures
    return (figures[4] + figures[7]) >> 10


def reading():
    gc.collect()
    time.sleep(0.5)
    return {
        "threads": status("Threads"),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "mappings": Path("/proc/self/maps").read_text().count("\n"),
        "heap KiB": heap_in_use(),
        "private KiB": status("RssAnon"),
    }


def finish(source, expected, **options):
    assert digest(training(source).load(**options)) == expected


def finish_under_the_least_cap(source, expected, **options):
    finish(source, expected, memory=least_memory(training(source), **options), **options)


def drop_at_once(source, _, **options):
    training(source, shuffle=ORDERS[random.choice(list(ORDERS))]).load(**options)


def keep_a_batch_and_resume(source, _, **options):
    pipeline = training(source, on_error="mask", shuffle=ORDERS["blocks"])
    batch = next(pipeline.load(**options))
    with pipeline.load(resume=batch.state, **options) as loader:
        assert next(loader).step == batch.step + 1


def fail(source, _, **options):
    with pytest.raises(infeed.DataError, match="record"):
        list(training(source, on_error="fail").load(**options))


def give_up(source, _, **options):
    with pytest.raises(infeed.DataError, match="giving up"):
        list(training(source, max_bad_records=1).load(**options))


def abandon_a_function(source, _, **options):
    def sometimes_raise(sample, rng):
        return sample if rng.random() < 0.97 else {}["missing"]

    pipeline = training(source, seed=random.randrange(99)).map_samples(sometimes_raise, threads=2)
    with contextlib.suppress(KeyError):
        list(itertools.islice(pipeline.load(**options), 3))


LIVES = [
    finish,
    finish_under_the_least_cap,
    drop_at_once,
    keep_a_batch_and_resume,
    fail,
    give_up,
    abandon_a_function,
]


@pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")
def test_memory_threads_and_descriptors_stay_flat(tmp_path):
    sources = [write_damaged_shards(tmp_path / str(it), compress=it) for it in (False, True)]
    expected = digest(training(sources[0]).load())
    choose, readings, lives = random.Random(0).choice, [], 0
    start, cpu_at_start = time.monotonic(), time.process_time()
    with training(sources[1], epochs=None).load(threads=2) as lasting:
        while len(readings) < READINGS:
            options = {"threads": choose([1, 2, 3, 8]), "io": choose(["mmap", "read"])}
            choose(LIVES)(choose(sources), expected, **options)
            lives += 1
            steps = [next(lasting).step for _ in range(4)]
            cpu, elapsed = time.process_time() - cpu_at_start, time.monotonic() - start
            time.sleep(max(0, cpu / CORE_SHARE - elapsed))
            if elapsed > SECONDS * (len(readings) + 1) / READINGS:
                readings.append(reading())
                print(f"{elapsed:.0f} s, {lives} rounds, step {steps[-1]}: {readings[-1]}")
    assert threads_left() == []
    quarter = READINGS // 4
    for name, slack in SLACK.items():
        early, late = readings[quarter : 2 * quarter], readings[-quarter:]
        assert min(it[name] for it in late) <= min(it[name] for it in early) + slack, name
