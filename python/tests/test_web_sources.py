"""What shards on a web server cost in bytes and sockets. `interop/test_buckets.py` has the rest."""

import threading
import time

import pytest

import infeed
from support import encode, noise, run_python

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_a_sign_in_page_is_called_a_web_page(web_server):
    web_server.fault = lambda *_: "sign-in page"
    with pytest.raises(infeed.Error, match=r"(?i)a\.tfrec.*(html|web page)") as refusal:
        len(infeed.tfrecord(f"{web_server.address}/bucket/a.tfrec"))
    assert "range requests" not in str(refusal.value)


def test_a_selection_downloads_the_shards_once_for_all_its_features(
    web_server, write_shard, tmp_path, monkeypatch
):
    def select(source):
        dataset = infeed.tfrecord(source).filter("number", at_least=5)
        return dataset.fold(0, 5, stratify="label", group="patient")[0].balance("site")

    def record(n):
        return {"number": n, "label": n % 10, "patient": n // 7, "site": n % 2, "pad": bytes(5000)}

    (folder := tmp_path / "shards").mkdir()
    shards = [
        write_shard(map(record, range(200 * n, 200 * n + 200)), f"shards/{n}.tfrec")
        for n in range(4)
    ]
    size = sum(shard.stat().st_size for shard in shards)
    infeed.index(folder, beside=True)
    web_server.put_folder(folder, "bucket")
    local = infeed.Pipeline(select(folder), {"number": infeed.Int("number")}, 10)
    expected = [batch["number"].tolist() for batch in local.load()]

    monkeypatch.setenv("INFEED_CACHE", str(tmp_path / "another host"))
    remote = local.replace(dataset=select(f"{web_server.address}/bucket/{{0..3}}.tfrec"))
    assert remote.steps_per_epoch == len(expected)
    assert 0.9 * size < web_server.bytes_served() < 1.1 * size
    assert [batch["number"].tolist() for batch in remote.load(disk_cache="1GiB")] == expected
    assert web_server.bytes_served() < 1.1 * size


def test_a_pass_that_is_closed_early_loses_no_seek_points(
    web_server, write_shard, tmp_path, monkeypatch
):
    (folder := tmp_path / "shards").mkdir()
    images = (encode(noise(n, (160, 200, 3)), "JPEG") for n in range(40))
    write_shard(({"image": image} for image in images), "shards/a.tfrec")
    infeed.index(folder, beside=True)
    web_server.put_folder(folder, "bucket")
    monkeypatch.setenv("INFEED_CACHE", str(tmp_path / "another host"))
    dataset = infeed.tfrecord(f"{web_server.address}/bucket/a.tfrec")
    fields = {"image": infeed.Image("image", [infeed.ops.RandomCrop(16)])}
    pipeline = infeed.Pipeline(dataset, fields, 10)._pinned()

    asked, closed = threading.Event(), threading.Event()
    web_server.fault = lambda _, key: "seek" in key and (asked.set() or not closed.wait())
    with pipeline.load():
        assert asked.wait(60)
    closed.set()
    loader = pipeline.load()
    list(loader)
    assert loader.stats()["seek_hits"] == 40


def test_all_the_loaders_of_a_process_leave_it_descriptors(web_server, write_shard):
    web_server.put("bucket/a.tfrec", write_shard({"n": n} for n in range(20_000)).read_bytes())
    web_server.fault = lambda *_: time.sleep(0.05)
    code = """
        import os, resource, sys, infeed
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        fields = {"n": infeed.Int("n")}
        pipeline = infeed.Pipeline(infeed.tfrecord(sys.argv[1]), fields, 64, shuffle=True)
        loaders, most = [], 0
        for seed in range(6):
            loaders.append(pipeline.replace(seed=seed).load(memory="8MiB"))
            batch = next(loaders[-1])
            assert batch["n"].tolist() == batch.ids.tolist()
            most = max(most, len(os.listdir("/proc/self/fd")))
        print(most)
    """
    most_open = int(run_python(code, f"{web_server.address}/bucket/a.tfrec"))
    assert most_open <= 256 * 3 // 4
