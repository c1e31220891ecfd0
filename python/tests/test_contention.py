"""Too many threads, many processes on one cache, and a cache that cannot be written."""

import os
import subprocess

import pytest

from stress import BAD, ORDERS, digest, least_memory, training, write_damaged_shards
from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write_damaged_shards(tmp_path_factory.mktemp("stress") / "plain")


@pytest.fixture(scope="module")
def compressed(tmp_path_factory):
    return write_damaged_shards(tmp_path_factory.mktemp("stress") / "gzip", compress=True)


@pytest.fixture
def two_cores():
    """Threads inherit the affinity of the one that starts them."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("on_error", ["mask", "substitute"])
def test_64_threads_on_two_cores_equal_one_under_any_cap(compressed, two_cores, on_error, order):
    pipeline = training(compressed, on_error=on_error, shuffle=ORDERS[order], epochs=6)
    expected = digest(pipeline.load(threads=1))
    for memory, io in [(None, "mmap"), (least_memory(pipeline, threads=64), "read")]:
        loader = pipeline.load(threads=64, memory=memory, io=io)
        assert digest(loader) == expected
        assert {bad["id"] for bad in loader.bad_records()} == BAD


@pytest.mark.parametrize(
    ("order", "meanwhile"), [("global", "left alone"), ("global", "deleted"), ("blocks", "deleted")]
)
def test_eight_processes_build_one_cache_at_once(compressed, tmp_path, order, meanwhile):
    code = """
        import multiprocessing, os, shutil, sys, time, warnings
        from stress import ORDERS, digest, training
        pipeline = training(sys.argv[1], shuffle=ORDERS[sys.argv[3]])
        warnings.simplefilter("ignore")
        processes = multiprocessing.get_context("fork")
        start = processes.Barrier(8)

        def rank(_):
            start.wait()
            return digest(pipeline.load(threads=2))

        with processes.Pool(8) as pool:
            ranks = pool.map_async(rank, range(8), chunksize=1)
            while sys.argv[2] == "deleted" and not ranks.ready():
                shutil.rmtree(os.environ["INFEED_CACHE"], ignore_errors=True)
                time.sleep(0.005)
            print(*ranks.get())
        loader = pipeline.load()
        print(digest(loader), loader.stats()["seek_misses"])
    """
    cache = tmp_path / "cache"
    output = run_python(code, compressed, meanwhile, order, INFEED_CACHE=str(cache))
    *digests, misses = output.split()
    assert digests == [digest(training(compressed, shuffle=ORDERS[order]).load())] * 9
    assert misses == "0" or meanwhile == "deleted"
    unfinished = [path.name for path in cache.glob("*/*") if "." in path.name]
    assert unfinished == []


def on_own_disk(folder, options, code, *arguments):
    """Runs `code` with its cache on a tmpfs that no other process sees."""
    namespace = ["unshare", "--map-root-user", "--mount"]
    mount = ["mount", "-t", "tmpfs", "-o", options, "cache", str(folder)]
    if subprocess.run(namespace + mount, capture_output=True).returncode != 0:
        pytest.skip("the system allows no private mounts")
    inside = f"""
        import os, subprocess, sys, textwrap
        script = 'mount -t tmpfs -o "$0" cache "$INFEED_CACHE" && exec "$@" 2>&1'
        python = [sys.executable, "-c", textwrap.dedent(sys.argv[1]), *sys.argv[2:]]
        os.execvp("unshare", [*{namespace}, "sh", "-c", script, {options!r}, *python])
    """
    return run_python(inside, code, *arguments, INFEED_CACHE=str(folder))


@pytest.mark.parametrize("options", ["ro", "nr_inodes=1", "size=4k", "size=20k"])
def test_a_full_or_read_only_cache_costs_one_warning(plain, tmp_path, options):
    code = """
        import sys
        from stress import digest, training
        print(digest(training(sys.argv[1]).load()))
    """
    output = on_own_disk(tmp_path, options, code, plain)
    assert digest(training(plain).load()) in output
    assert output.count("cannot write to the cache") == 1


def test_a_warm_cache_serves_after_it_turns_read_only(compressed, tmp_path):
    code = """
        import os, subprocess, sys
        from stress import digest, training
        digest(training(sys.argv[1]).load())
        subprocess.run(["mount", "-o", "remount,bind,ro", os.environ["INFEED_CACHE"]], check=True)
        loader = training(sys.argv[1]).load()
        print(digest(loader), loader.stats()["seek_misses"])
    """
    output = on_own_disk(tmp_path, "size=8m", code, compressed)
    assert f"{digest(training(compressed).load())} 0\n" in output
    assert "cannot write to the cache" not in output


@pytest.mark.parametrize("options", ["ro", "size=20k"])
def test_a_copy_that_does_not_fit_is_an_error_and_leaves_nothing(compressed, tmp_path, options):
    code = """
        import glob, os, sys, infeed
        from stress import training
        try:
            training(sys.argv[1]).load()
        except infeed.StorageError as error:
            print(error, glob.glob(os.environ["INFEED_CACHE"] + "/inflated*/*"))
    """
    output = on_own_disk(tmp_path, options, code, compressed)
    assert "1.tfrec: cannot be inflated" in output
    assert "set INFEED_CACHE" in output
    assert " []\n" in output
