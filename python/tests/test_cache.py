"""The cache folder: finished selections, its size limit, and a process that stalls while in it."""

import contextlib
import gzip
import select
import shutil
import signal
import time

import pytest

from support import encode, noise, output_of, run_python, start_python

FOLD = """
    import sys, infeed
    dataset = infeed.tfrecord(sys.argv[1]).filter("number", at_least=5)
    print(*dataset.fold(int(sys.argv[2]), 3, stratify="label", group="patient")[1].ids())
"""


def patients(count):
    return ({"number": n, "label": n % 4, "patient": n // 7} for n in range(count))


def held_out(shard, fold):
    """The records of a fold, in a process that remembers nothing."""
    return [int(number) for number in run_python(FOLD, shard, fold).split()]


def test_a_finished_selection_is_not_computed_again(write_shard, empty_cache):
    shard = write_shard(patients(300))
    first = held_out(shard, 0)
    assert list((empty_cache / "selections-v1").iterdir())
    # Computing it again would need the columns, and make them anew.
    shutil.rmtree(empty_cache / "columns-v1")
    assert held_out(shard, 0) == first
    assert not list(empty_cache.glob("columns-v1/*"))
    assert sorted(first + held_out(shard, 1) + held_out(shard, 2)) == list(range(5, 300))


def test_a_cached_selection_that_is_stale_or_damaged_is_made_again(write_shard, empty_cache):
    shard = write_shard(patients(300))
    first = held_out(shard, 0)
    entries = list((empty_cache / "selections-v1").iterdir())
    assert entries
    for damage in (lambda data: data[:-8]), (lambda data: data[:-1] + bytes([data[-1] ^ 1])):
        for entry in entries:
            entry.write_bytes(damage(entry.read_bytes()))
        assert held_out(shard, 0) == first

    assert write_shard(patients(200)) == shard
    changed = held_out(shard, 0)
    shutil.rmtree(empty_cache)
    assert changed == held_out(shard, 0) != first


def files_in(folder):
    """The status of each file, unless it has gone meanwhile."""
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                yield path.stat()


def disk_use(folder):
    """Without the holes of sparse files, or the rest of each file's last block."""
    return sum(min(file.st_size, file.st_blocks * 512) for file in files_in(folder))


SEE_ONCE = """
    import hashlib, sys, infeed
    image = infeed.Image("image", [infeed.ops.RandomCrop(8)])
    for source in sys.argv[1:]:
        batches = infeed.Pipeline(infeed.tfrecord(source), {"image": image}, 8).load()
        print(hashlib.sha256(b"".join(it["image"].tobytes() for it in batches)).hexdigest())
"""


@pytest.mark.parametrize("datasets", ["one", "many"])
def test_the_limit_bounds_seek_points_of_data_seen_once(write_shard, tmp_path, datasets):
    limit = 128 << 10
    jpegs = [encode(noise(seed, (240, 320, 3)), "JPEG", quality=50) for seed in range(8)]
    shards = [
        write_shard(({"image": jpeg, "shard": n} for jpeg in jpegs * 4), f"{n}.tfrec")
        for n in range(8)
    ]
    sources = shards if datasets == "many" else [tmp_path / "*.tfrec"]
    free, bounded = tmp_path / "free", tmp_path / "bounded"
    expected = run_python(SEE_ONCE, *sources, INFEED_CACHE=str(free))
    assert disk_use(free) > 2 * limit, "this asks too little"
    settings = {"INFEED_CACHE": str(bounded), "INFEED_CACHE_LIMIT": str(limit)}
    for _ in range(2):
        assert run_python(SEE_ONCE, *sources, **settings) == expected
        assert 0 < disk_use(bounded) <= limit


def test_a_stopped_process_does_not_block_another_silently(write_shard, tmp_path, empty_cache):
    member = gzip.compress(write_shard([{"filler": bytes(100_000)}] * 20).read_bytes())
    (shard := tmp_path / "shard.gz").write_bytes(member * 100)
    code = "import sys, infeed; print(len(infeed.tfrecord(sys.argv[1])))"
    with contextlib.ExitStack() as stack:
        first = start_python(code, shard)
        stack.callback(first.kill)
        while not any(file.st_size > 100_000 for file in files_in(empty_cache)):
            assert first.poll() is None, "it never inflated the shard into the cache"
            time.sleep(0.001)
        first.send_signal(signal.SIGSTOP)

        second = start_python(code, shard)
        stack.callback(second.kill)
        spoke, _, _ = select.select([second.stdout, second.stderr], [], [], 60)
        assert spoke, "it neither finished nor said what it waits for"
        first.send_signal(signal.SIGCONT)
        assert output_of(first) == output_of(second) == "2000\n"
