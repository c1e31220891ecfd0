"""A conversion on Ray workers writes what a local one does."""

import os

import pytest

import infeed
import infeed.ray
from converting import read_files, write_files
from support import encode, noise

OPTIONS = {"resize": 20, "shard_size": "6kB", "folds": 2}


@pytest.fixture
def photos(tmp_path):
    files = {f"class{n % 3}/{n}.jpg": encode(noise(n), "JPEG") for n in range(60)}
    return write_files(tmp_path / "photos", files)


def assert_same_output(ours, theirs):
    ours, theirs = read_files(ours), read_files(theirs)
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == []


@pytest.mark.parametrize("format", ["tfrecord", "webdataset", "folders"])
def test_the_output_equals_the_local_one(photos, tmp_path, workers, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    options, seen = OPTIONS | {"output_format": format}, []
    report = infeed.ray.convert(
        "photos", "ours", workers, progress=lambda *it: seen.append(it), **options
    )
    assert report == infeed.convert("photos", "theirs", **options)
    assert_same_output(tmp_path / "ours", tmp_path / "theirs")
    assert len(seen) > 4 and seen[-1] == (60, 60)


def test_a_killed_workers_shards_are_written_again(photos, tmp_path, workers, ask):
    def die_at_second_shard(actor):
        calls = []

        class Doomed(dict):
            def __getitem__(self, key):
                calls.append(key)
                return super().__getitem__(key) if len(calls) < 2 else os._exit(1)

        actor._objects = Doomed()
        return os.getpid()

    before = ask(workers, die_at_second_shard)
    report = infeed.ray.convert(photos, tmp_path / "ours", workers, **OPTIONS)
    assert not set(before) & set(ask(workers, lambda _: os.getpid()))
    assert report == infeed.convert(photos, tmp_path / "theirs", **OPTIONS)
    assert_same_output(tmp_path / "ours", tmp_path / "theirs")


def test_an_interrupted_conversion_continues_with_or_without_ray(photos, tmp_path, workers, ask):
    def interrupt(done, total):
        with pytest.raises(infeed.SpecError, match="another infeed is writing"):
            infeed.convert(photos, tmp_path / "ours", **OPTIONS)
        raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            infeed.ray.convert(photos, tmp_path / "ours", workers, progress=interrupt, **OPTIONS)
    assert ask(workers, lambda actor: len(actor._objects)) == [0, 0]
    report = infeed.convert(photos, tmp_path / "ours", **OPTIONS)
    assert 2 <= report["resumed_shards"] < len(report["shards"])
    infeed.convert(photos, tmp_path / "theirs", **OPTIONS)
    assert_same_output(tmp_path / "ours", tmp_path / "theirs")
    again = infeed.ray.convert(photos, tmp_path / "ours", workers, **OPTIONS)
    assert again["resumed_shards"] == len(report["shards"])


def test_bad_files_are_all_named_or_skipped(photos, tmp_path, workers):
    write_files(photos, {"class0/3.jpg": b"cut", "class1/4.jpg": b"short"})
    with pytest.raises(infeed.DataError, match="2 problems"):
        infeed.ray.convert(photos, tmp_path / "ours", workers, **OPTIONS)
    report = infeed.ray.convert(photos, tmp_path / "ours", workers, skip_bad=True, **OPTIONS)
    assert (report["records"], len(report["skipped"])) == (58, 2)
    infeed.convert(photos, tmp_path / "theirs", skip_bad=True, **OPTIONS)
    assert_same_output(tmp_path / "ours", tmp_path / "theirs")
    with pytest.raises(infeed.SpecError, match="unknown field `size`"):
        infeed.ray.convert(photos, tmp_path / "other", workers, size=3)


def test_workers_that_see_other_files_are_refused(photos, tmp_path, workers):
    # This path leads each process to a folder of its own.
    folder = os.open(tmp_path, os.O_RDONLY)
    private = f"/proc/self/fd/{os.dup2(folder, 900)}"
    try:
        with pytest.raises(infeed.Error, match="do not see the same output"):
            infeed.ray.convert(photos, f"{private}/ours", workers, **OPTIONS)
    finally:
        os.close(folder)
        os.close(900)

    job = [str(photos)], str(tmp_path / "shards"), {}
    coordinator = infeed._native.Coordinator(*job, 1)
    (photos / "class0/0.jpg").unlink()
    with pytest.raises(infeed.DataError, match="a worker sees other files"):
        infeed._native.ShardWriter(*job, 1, coordinator.ticket)
