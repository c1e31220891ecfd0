"""What the loader itself costs for each record, on few threads and on very many.

    python benches/small_records.py [--threads 2 240] [--records 200000]

It needs infeed from `pip install .`, and strace. It writes its own shards.

The records are so small that the work around them shows: `label` reads one integer, and `image`
pads and crops 32x32 raw pixels. Both are shuffled, in batches of 256, from local shards in the page
cache. Each figure covers all the threads of the process, Python's included, from a batch well after
the start, so that starting the threads and first touching the shards are left out. CPU time and
context switches come from getrusage. System calls are counted in another run, under strace, which
slows the threads down where they make one.

It exits with 1 unless every run stays under 0.1 system calls and 0.1 context switches a record, and
the most threads take at most 1.5 times the CPU time of the fewest. More threads than cores is fine.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import infeed
from infeed import ops

BATCH = 256
SHARDS = 8
WARM_UP_EPOCHS = 3
MOST_PER_RECORD = 0.1
MOST_CPU_RATIO = 1.5
FIELDS = {
    "label": infeed.Int("label"),
    "image": infeed.RawImage("image", [ops.RandomCrop(32, padding=4)], shape=(32, 32, 3)),
}
USAGE = ("ru_utime", "ru_stime", "ru_nvcsw", "ru_nivcsw")
# Looking for this file marks the start and the end of the measurement in strace's log.
MARK = "/infeed-benchmark-mark"


def write_shards(folder: Path, records_per_shard: int = 2560) -> None:
    """The folder's name is that of the workload."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for shard in range(SHARDS):
        with infeed.RecordWriter(folder / f"{shard}.tfrec") as writer:
            for number in range(records_per_shard):
                pixels = {"image": rng.bytes(32 * 32 * 3)} if folder.name == "image" else {}
                writer.write({"label": number % 10, **pixels})


def load(folder: str, threads: int, batches: int) -> None:
    """Runs in a process of its own, and prints what the batches cost it."""
    fields = {"out": FIELDS[Path(folder).name]}
    pipeline = infeed.Pipeline(infeed.tfrecord(folder), fields, BATCH, shuffle=True, epochs=None)
    with pipeline.load(threads=threads) as loader:
        for _ in range(WARM_UP_EPOCHS * pipeline.steps_per_epoch):
            next(loader)
        os.access(MARK, os.F_OK)
        before = resource.getrusage(resource.RUSAGE_SELF)
        for _ in range(batches):
            next(loader)
        after = resource.getrusage(resource.RUSAGE_SELF)
        os.access(MARK, os.F_OK)
    print(json.dumps({name: getattr(after, name) - getattr(before, name) for name in USAGE}))


def loading(folder: Path, threads: int, batches: int) -> list[str]:
    return [sys.executable, __file__, "--load", str(folder), str(threads), str(batches)]


def usage(folder: Path, threads: int, batches: int) -> dict[str, float]:
    """The figures of getrusage, for each record."""
    totals = json.loads(subprocess.check_output(loading(folder, threads, batches)))
    return {name: total / (batches * BATCH) for name, total in totals.items()}


def system_calls(folder: Path, threads: int, batches: int) -> float:
    """For each record."""
    log = folder.with_name("strace.log")
    subprocess.check_output(["strace", "-f", "-qq", "-o", log, *loading(folder, threads, batches)])
    _, during, _ = log.read_text(errors="replace").split(MARK)
    # A call that another thread interrupts takes a second line, and both ends are part of a mark.
    return sum(" resumed>" not in line for line in during.splitlines()[1:-1]) / (batches * BATCH)


def measure(folder: Path, threads: int, batches: int, rounds: int) -> tuple[float, float, float]:
    """System calls, context switches and CPU microseconds, for each record."""
    runs = [usage(folder, threads, batches) for _ in range(rounds)]
    switches = statistics.median(run["ru_nvcsw"] + run["ru_nivcsw"] for run in runs)
    cpu = statistics.median(run["ru_utime"] + run["ru_stime"] for run in runs)
    return system_calls(folder, threads, batches), switches, cpu * 1e6


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 240])
    parser.add_argument("--records", type=int, default=200_000, help="measured in each run")
    parser.add_argument("--rounds", type=int, default=3, help="runs of which to take the median")
    options = parser.parse_args()
    if not shutil.which("strace"):
        parser.error("strace counts the system calls; install it first")
    batches, misses = -(-options.records // BATCH), []
    print("workload  threads  system calls  context switches  CPU µs   (each for one record)")
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["INFEED_CACHE"] = str(Path(temporary, "cache"))
        for workload in FIELDS:
            write_shards(folder := Path(temporary, workload))
            cpu = {}
            for threads in sorted(options.threads):
                calls, switches, cpu[threads] = measure(folder, threads, batches, options.rounds)
                row = f"{workload:8}{threads:9}{calls:14.3f}{switches:18.3f}{cpu[threads]:8.2f}"
                print(row, flush=True)
                for name, count in ("system calls", calls), ("context switches", switches):
                    if count >= MOST_PER_RECORD:
                        misses.append(f"{workload} at {threads} threads: {count:.2f} {name}")
            if (ratio := cpu[max(cpu)] / cpu[min(cpu)]) > MOST_CPU_RATIO:
                misses.append(f"{workload} at {max(cpu)} threads: {ratio:.2f} times the CPU time")
    print("\n".join(f"missed: {miss}" for miss in misses) or "all targets are met")
    return bool(misses)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--load"]:
        load(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
    else:
        sys.exit(main())
