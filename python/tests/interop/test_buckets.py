"""Buckets, against moto's S3 server and our own that speaks the GCS XML API."""

import collections
import gzip
import json
import os
import pickle
import re
import socket
import time

import boto3
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import infeed
from bucket_server import FAULTS, BucketServer
from converting import write_files
from support import assert_same_batches, encode, noise, pipeline_over, run_python, threads_left

TOKEN = "test-token-that-is-secret"
BLOCKS = infeed.BlockShuffle(block=8, window=64, lanes=4)
RECORDS = 160


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """An empty cache, and none of the user's credentials or proxies."""
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        pytest.fail("these tests must have no network but loopback; run them under scripts/offline")
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    settings = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "HOME": tmp_path}
    settings |= {"INFEED_CACHE": tmp_path / "cache", "INFEED_RETRY_SECONDS": 20}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Five shards of JPEGs, with a note beside them."""
    folder = tmp_path_factory.mktemp("shards")
    for shard in range(5):
        with infeed.RecordWriter(folder / f"train-{shard:02}.tfrec") as writer:
            for n in range(shard * RECORDS // 5, (shard + 1) * RECORDS // 5):
                image = encode(noise(n, (160, 200, 3)), "JPEG", quality=90)
                writer.write({"image": image, "label": n % 3, "number": n})
    (folder / "README.md").write_text("notes")
    return folder


@pytest.fixture
def gcs(monkeypatch, local):
    server = BucketServer()
    server.token = TOKEN
    server.put_folder(local, "bucket/data")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.address)
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", TOKEN)
    monkeypatch.setenv("INFEED_HTTP_AUTHORIZATION", f"{server.address}=Bearer {TOKEN}")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def s3(monkeypatch, tmp_path, local):
    """boto3's client of a server that infeed finds through a profile."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    (tmp_path / ".aws").mkdir()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    config = "[default]\nregion = nowhere\n[profile ours]\nregion = us-east-1\n"
    (tmp_path / ".aws/config").write_text(f"{config}endpoint_url = {endpoint}\n")
    keys = "[ours]\naws_access_key_id = test-key\naws_secret_access_key = test-secret\n"
    (tmp_path / ".aws/credentials").write_text(keys)
    monkeypatch.setenv("AWS_PROFILE", "ours")
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="bucket")
    for path in local.iterdir():
        client.upload_file(path, "bucket", f"my data+1/{path.name}")
    yield client
    server.stop()


def size_of(folder):
    return sum(path.stat().st_size for path in folder.glob("*.tfrec"))


def least_memory(pipeline):
    with pytest.raises(infeed.SpecError) as raised:
        pipeline.load(memory=1)
    return int(re.search(r"at least (\d+)MiB", str(raised.value))[1]) << 20


def assert_loads_like(source, local, options=None, **settings):
    remote = pipeline_over(source, **settings).load(**options or {})
    assert_same_batches(remote, pipeline_over(local, **settings).load())


@pytest.mark.parametrize("shuffle", [False, True, BLOCKS])
def test_s3_gives_the_local_batches(s3, local, shuffle):
    assert_loads_like("s3://bucket/my data+1/train-*.tfrec", local, shuffle=shuffle)


def test_s3_without_credentials_is_refused_with_the_way_out(s3, monkeypatch):
    monkeypatch.setenv("INFEED_ANONYMOUS", "1")
    shard = "my data+1/train-00.tfrec"
    with pytest.raises(infeed.Error, match=r"403.*anonymous.*AWS_ACCESS_KEY_ID"):
        infeed.tfrecord(f"s3://bucket/{shard}").record(0)
    s3.put_object_acl(Bucket="bucket", Key=shard, ACL="public-read")
    assert infeed.tfrecord(f"s3://bucket/{shard}")[3]["number"] == [3]


def test_sources_are_named_as_local_ones_are(gcs, local):
    gcs.put("bucket/data/", b"")
    gcs.put("bucket/data/.hidden", b"x")
    gcs.put("bucket/data/more/", b"")
    gcs.put("bucket/data/more/extra.tfrec", (local / "train-00.tfrec").read_bytes())
    counts = {
        "gs://bucket/data": RECORDS,
        "gs://bucket/data/": RECORDS,
        "gs://bucket/data/*": RECORDS,
        "gs://bucket/data/train-0[1-2].tfrec": 64,
        "gs://bucket/d*/train-?3.tfrec": 32,
        "gs://bucket/data/**/*": RECORDS + 32,
        "gs://bucket/data/train-04.tfrec": 32,
        "gs://bucket/data/train-{00..02}.tfrec": 96,
        gcs.address + "/bucket/data/train-{03..04}.tfrec": 64,
    }
    assert {source: len(infeed.tfrecord(source)) for source in counts} == counts
    mixed = ["gs://bucket/data/train-0[0-2]*", local / "train-03.tfrec"]
    assert_loads_like([*mixed, gcs.address + "/bucket/data/train-04.tfrec"], local, shuffle=True)


def test_a_tfds_split_in_a_bucket(gcs, local):
    splits = [{"name": name, "shardLengths": ["32"]} for name in ("test", "train")]
    info = json.dumps({"name": "set", "splits": splits})
    gcs.put("bucket/set/1.10.0/dataset_info.json", info.encode())
    gcs.put("bucket/set/1.2.0/dataset_info.json", b"")
    for name, shard in ("test", "train-00.tfrec"), ("train", "train-01.tfrec"):
        gcs.put(
            f"bucket/set/1.10.0/set-{name}.tfrecord-00000-of-00001", (local / shard).read_bytes()
        )
    assert infeed.tfrecord("gs://bucket/set:train")[0]["number"] == [32]
    with pytest.raises(infeed.SpecError, match="splits test, train"):
        len(infeed.tfrecord("gs://bucket/set/1.10.0"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gs://bucket/data/test-*", r"no object matches.*holds README.md, train-00"),
        ("gs://bucket/date", "no such object or folder; gs://bucket holds data"),
        ("gs://bucket", "sub-folders are not searched.*gs://bucket/data"),
        ("gs://other/data/*", "404 NoSuchBucket"),
        ("gs://bucket/data/README.md", "README.md: not a TFRecord"),
        ("gs://bucket/data/train-{04..05}.tfrec", "train-05.tfrec.*404"),
        ("ADDRESS/bucket/data/*", "cannot be listed"),
        ("http://127.0.0.1:1/a.tfrec", "cannot be reached.*refused"),
    ],
)
def test_wrong_sources_are_explained(gcs, source, message):
    with pytest.raises(infeed.Error, match=message):
        len(infeed.tfrecord(source.replace("ADDRESS", gcs.address)))


def test_a_server_without_ranges_is_explained(gcs):
    gcs.has_ranges = False
    with pytest.raises(infeed.Error, match="range requests"):
        len(infeed.tfrecord(gcs.address + "/bucket/data/train-00.tfrec"))


@pytest.mark.parametrize("shuffle", [False, True, BLOCKS])
def test_batches_equal_the_local_ones_when_requests_fail(gcs, local, monkeypatch, shuffle):
    monkeypatch.setenv("INFEED_TIMEOUT_SECONDS", "1")
    # On a busy machine, our server would not answer hundreds at once within that.
    monkeypatch.setenv("INFEED_MAX_REQUESTS", "6")
    monkeypatch.setenv("INFEED_RETRY_SECONDS", "120")
    gcs.fail_a_share(0.05)
    assert_loads_like("gs://bucket/data/*.tfrec", local, shuffle=shuffle, epochs=6)
    assert gcs.injected


@pytest.mark.parametrize(
    ("fault", "message"),
    [("429", "429 SlowDown"), ("503", "503"), ("short", "broke"), ("stalled", "did not answer")],
)
def test_a_lasting_fault_ends_in_an_error_and_is_never_masked(gcs, monkeypatch, fault, message):
    pipeline = pipeline_over("gs://bucket/data", on_error="substitute")
    assert len(list(pipeline.load())) == RECORDS // 8
    monkeypatch.setenv("INFEED_RETRY_SECONDS", "0.1")
    monkeypatch.setenv("INFEED_TIMEOUT_SECONDS", "0.3" if fault == "stalled" else "20")
    gcs.fault = lambda method, key: fault if method == "GET" and key.endswith("02.tfrec") else None
    with pytest.raises(
        infeed.Error, match=f"train-02.tfrec, record 0.*{message}.*4 tries"
    ) as raised:
        list(pipeline.load())
    assert not isinstance(raised.value, infeed.DataError)


@pytest.mark.parametrize("change", ["changed", "vanished"])
def test_an_object_that_changes_in_use_is_an_error(gcs, change):
    pipeline = pipeline_over("gs://bucket/data", shuffle=True, epochs=None, on_error="mask")
    loader = pipeline.load(memory="8MiB")
    next(loader)
    data, _ = gcs.objects["bucket/data/train-01.tfrec"]
    if change == "changed":
        gcs.put("bucket/data/train-01.tfrec", data[:-1] + b"?")
    else:
        del gcs.objects["bucket/data/train-01.tfrec"]
    with pytest.raises(infeed.Error, match=f"train-01.tfrec.*{change} while in use"):
        for _ in range(200):
            next(loader)


@pytest.mark.parametrize("shuffle", [True, BLOCKS])
def test_hosts_fetch_the_dataset_once_with_what_lies_beside_it(gcs, local, monkeypatch, shuffle):
    report = infeed.index("gs://bucket/data", beside=True)
    assert len(report["exported"]) == 10
    assert all(str(path).removeprefix("gs://") in gcs.objects for path in report["exported"])
    gcs.served.clear()
    for host in range(2):
        monkeypatch.setenv("INFEED_CACHE", os.environ["INFEED_CACHE"] + "-fresh")
        loader = pipeline_over("gs://bucket/data", shuffle=shuffle).load(host=(host, 2))
        assert len(list(loader)) == RECORDS // 8
        assert loader.stats()["seek_misses"] == 0
    # Opening samples each shard, which matters only for shards as small as these.
    opening = 2 * 5 * (4 * 4096 + size_of(local) / RECORDS)
    assert size_of(local) < gcs.bytes_served() - opening < 1.06 * size_of(local)


def test_neighbours_share_a_request_and_no_byte_is_fetched_twice(gcs, local):
    for shuffle, most_requests in (False, 6), (True, 6), (BLOCKS, RECORDS // 8 + 12):
        pipeline = pipeline_over("gs://bucket/data", shuffle=shuffle)
        list(pipeline.load(epoch=0))
        gcs.served.clear()
        list(pipeline.load(epoch=0))
        assert len(gcs.served) <= most_requests
        assert gcs.bytes_served() == size_of(local)


@pytest.mark.parametrize("shuffle", [True, BLOCKS])
def test_any_memory_cap_gives_the_same_batches(gcs, local, shuffle):
    for memory in least_memory(pipeline_over("gs://bucket/data", shuffle=shuffle)), 8 << 20:
        loader = pipeline_over("gs://bucket/data", shuffle=shuffle).load(memory=memory, epoch=1)
        assert_same_batches(loader, pipeline_over(local, shuffle=shuffle).load(epoch=1))


def test_the_disk_cache_makes_later_epochs_local_within_its_cap(gcs, local, tmp_path):
    downloads = tmp_path / "cache" / "downloads-v1"
    for cap, share_fetched in (
        (size_of(local) // 2, 0.6),
        (size_of(local) * 2, 0),
        (size_of(local) // 3, 0.8),
    ):
        for _ in range(2):
            gcs.served.clear()
            assert_loads_like("gs://bucket/data", local, {"disk_cache": cap}, shuffle=True)
        assert gcs.bytes_served() / size_of(local) == pytest.approx(share_fetched, abs=0.01)
        assert sum(path.stat().st_size for path in downloads.iterdir()) <= cap
    with next(downloads.iterdir()).open("r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    gcs.served.clear()
    assert_loads_like("gs://bucket/data", local, {"disk_cache": cap}, shuffle=True)
    assert gcs.bytes_served() / size_of(local) > share_fetched + 0.003


@pytest.mark.parametrize("shuffle", [True, BLOCKS])
def test_gzip_in_a_bucket(gcs, local, monkeypatch, tmp_path, shuffle):
    whole = b"".join(path.read_bytes() for path in sorted(local.glob("*.tfrec")))
    (tmp_path / "whole.tfrec").write_bytes(whole)
    gcs.put("bucket/whole.gz", gzip.compress(whole, 1))
    gcs.fail_a_share(0.05, FAULTS[:-1])
    if shuffle == BLOCKS:
        monkeypatch.setenv("INFEED_CACHE_LIMIT", "1MB")
    assert_loads_like("gs://bucket/whole.gz", tmp_path / "whole.tfrec", shuffle=shuffle)


def test_gzip_with_checkpoints_beside_it_is_not_scanned_again(gcs, local, monkeypatch):
    whole = b"".join(path.read_bytes() for path in sorted(local.glob("*.tfrec"))) * 4
    gcs.put("bucket/big/whole.gz", gzip.compress(whole))
    assert len(infeed.index("gs://bucket/big", beside=True)["exported"]) == 3
    monkeypatch.setenv("INFEED_CACHE", os.environ["INFEED_CACHE"] + "-fresh")
    gcs.served.clear()
    shuffle = infeed.BlockShuffle(block=320, window=640, lanes=2)
    assert len(list(pipeline_over("gs://bucket/big", shuffle=shuffle).load(host=(0, 2)))) == 80
    assert 0.45 < gcs.bytes_served() / len(whole) < 0.75


def test_selections_and_tools_read_buckets(gcs, local):
    def chosen(source):
        return infeed.tfrecord(source).filter("label", equals=1).ids()

    np.testing.assert_array_equal(chosen("gs://bucket/data"), chosen(local))
    assert max(collections.Counter(key for key, *_ in gcs.served).values()) < 8
    assert infeed.verify("gs://bucket/data")["images"] == RECORDS
    assert '"gs://bucket/data"' in infeed.inspect("gs://bucket/data")["pipeline"]


def test_credentials_reach_no_message_spec_or_state(gcs, monkeypatch, tmp_path, capfd):
    pipeline = pipeline_over("gs://bucket/data", shuffle=True)
    seen = [pipeline.to_toml(), pickle.dumps(pipeline), next(pipeline.load()).state]

    def refusal(source, message):
        with pytest.raises(infeed.Error, match=message) as raised:
            pipeline_over(source).load()
        seen.append(raised.value)

    other_origin = gcs.address.replace("127.0.0.1", "localhost")
    refusal(other_origin + "/bucket/data/train-00.tfrec", "403")
    gcs.token = "another"
    refusal("gs://bucket/data/*", "403 AccessDenied")
    refusal(gcs.address + "/bucket/data/train-00.tfrec", "403.*INFEED_HTTP_AUTHORIZATION")
    refusal(f"http://me:{TOKEN}@127.0.0.1:1/a.tfrec", "password")
    refusal(f"http://127.0.0.1:1/a.tfrec?signature={TOKEN}", "cannot be reached")
    refusal(f"gs://bucket/a.tfrec?signature={TOKEN}", "query")
    signed = pipeline_over(f"{gcs.address}/bucket/data/train-00.tfrec?signature={TOKEN}")
    seen += [signed.to_toml(), repr(signed), repr(signed.dataset)]
    monkeypatch.delenv("GOOGLE_BEARER_TOKEN")
    refusal("gs://bucket/data/*", "anonymous.*gcloud auth")
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(TOKEN))
    refusal("gs://bucket/data/*", "Google settings cannot be used")
    seen += [*capfd.readouterr(), *(it.read_bytes() for it in tmp_path.rglob("*") if it.is_file())]
    assert TOKEN not in "".join(map(str, seen))


def test_closing_does_not_wait_for_the_server(gcs):
    of_other_tests = len(threads_left(1))
    pipeline = pipeline_over("gs://bucket/data", shuffle=True, epochs=None)
    next(pipeline.load())
    gcs.fault = lambda method, key: "stalled" if method == "GET" and "train" in key else None
    loader = pipeline.load()
    while not gcs.injected:
        time.sleep(0.01)
    loader.close()
    assert len(threads_left()) <= of_other_tests


def test_an_opened_dataset_works_after_a_fork(gcs):
    code = """
        import os, infeed
        dataset = infeed.tfrecord("gs://bucket/data")
        dataset[0]
        if os.fork() == 0:
            print(dataset[40]["number"], flush=True)
            del dataset
            os._exit(0)
        os.wait()
        print(dataset[41]["number"])
    """
    assert run_python(code).split() == ["[40]", "[41]"]


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """Class folders, and their conversion: two shards, each large enough to go up in parts."""
    folder = tmp_path_factory.mktemp("converted")
    for n in range(20):
        path = folder / "photos" / f"class {n % 2}" / f"{n}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(noise(n, (96, 96, 3)), "JPEG", quality=95) + bytes(1 << 20))
    infeed.convert(folder / "photos", folder / "shards", shard_size="11MB")
    files = (path for path in (folder / "shards").rglob("*") if path.is_file())
    return folder / "photos", {
        str(it.relative_to(folder / "shards")): it.read_bytes() for it in files
    }


def test_converting_into_s3_gives_the_local_files(s3, converted):
    photos, files = converted
    infeed.convert(photos, "s3://bucket/out", shard_size="11MB")
    keys = [it["Key"] for it in s3.list_objects_v2(Bucket="bucket", Prefix="out/")["Contents"]]
    objects = {key[4:]: s3.get_object(Bucket="bucket", Key=key)["Body"].read() for key in keys}
    assert objects == files
    assert [it["name"] for it in infeed.inspect("s3://bucket/out")["classes"]] == [
        "class 0",
        "class 1",
    ]


def test_converting_into_a_failing_bucket_resumes(gcs, converted, tmp_path):
    photos, files = converted
    gcs.fault = lambda method, key: "403" if method == "PUT" and "00001-of" in key else None
    with pytest.raises(infeed.Error, match=r"gs://bucket/out/shard-00001.*cannot be written.*403"):
        infeed.convert(photos, "gs://bucket/out", shard_size="11MB")
    assert not gcs.uploads
    with pytest.raises(infeed.SpecError, match="has not finished"):
        len(infeed.tfrecord("gs://bucket/out"))

    gcs.fail_a_share(0.25, FAULTS[:-1])
    assert infeed.convert(photos, "gs://bucket/out/", shard_size="11MB")["resumed_shards"] == 1
    out = {
        key[11:]: data for key, (data, _) in gcs.objects.items() if key.startswith("bucket/out/")
    }
    assert out == files
    assert not list((tmp_path / "cache" / "uploads").iterdir())
    with pytest.raises(infeed.SpecError, match="already holds"):
        infeed.convert(photos, "gs://bucket/out", shard_size="7MB")


def test_a_folder_of_images_in_a_bucket_gives_the_local_batches_and_states(gcs, tmp_path):
    files = {f"{n}.jpg": encode(noise(n), "JPEG") for n in range(20)}
    files["labels.csv"] = "file,label\n" + "".join(f"{n},{n % 3}\n" for n in range(20))
    gcs.put_folder(write_files(tmp_path / "photos", files), "bucket/photos")
    fields = {"image": infeed.Image("image", shape=(24, 32, 3)), "label": infeed.Int("label")}
    local, remote = (
        infeed.Pipeline(infeed.folder(it, f"{it}/labels.csv"), fields, 4, shuffle=True)
        for it in (tmp_path / "photos", "gs://bucket/photos")
    )
    assert_same_batches(remote.load(), local.load())
    pinned = remote._pinned()
    gcs.put("bucket/photos/3.jpg", files["4.jpg"])
    with pytest.raises(infeed.StorageError, match=r"3\.jpg"):
        list(pinned.load(epoch=0))
