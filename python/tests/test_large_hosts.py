"""Many ranks and threads on one host: default threads, and what the loader costs for a record."""

import runpy
import shutil
import subprocess
import types

import pytest

from support import ROOT, pipeline_over

benchmark = types.SimpleNamespace(**runpy.run_path(str(ROOT / "benches" / "small_records.py")))
BATCHES = 100


def test_default_threads_are_shared_among_local_ranks(numbered, monkeypatch):
    def threads(**options):
        with pipeline_over(numbered).load(host=(0, 1), **options) as loader:
            return loader.stats()["threads"]

    cores = threads()
    for ranks in (ranks for ranks in range(1, 9) if cores % ranks == 0):
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
        assert threads() == cores // ranks
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(4 * cores))
    assert (threads(), threads(threads=5)) == (1, 5)


@pytest.fixture(scope="module", params=benchmark.FIELDS)
def small_records(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / request.param
    benchmark.write_shards(folder, records_per_shard=512)
    return folder


@pytest.mark.parametrize("threads", [2, 240])
def test_warm_records_take_no_system_call_each(small_records, threads):
    if not shutil.which("strace") or subprocess.run(["strace", "-o/dev/null", "true"]).returncode:
        pytest.skip("needs strace, and leave to use it")
    assert benchmark.system_calls(small_records, threads, BATCHES) < benchmark.MOST_PER_RECORD


@pytest.mark.parametrize("threads", [2, 240])
def test_no_thread_is_woken_for_each_record(small_records, threads):
    # The other switches are the scheduler's, and depend on what else is running.
    waits = benchmark.usage(small_records, threads, BATCHES)["ru_nvcsw"]
    assert waits < benchmark.MOST_PER_RECORD
