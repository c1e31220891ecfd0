"""What holds for every format. `interop/test_sources.py` reads other libraries' files."""

import gzip
import json
import os
import random
import shutil
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import infeed
from converting import write_files, write_tar
from infeed import ops
from support import ROOT, assert_same_batches, encode, noise, pipeline_bench

COUNT = 12
STREAMS = ["tfrecord", "arrayrecord", "webdataset"]
FORMATS = [*STREAMS, "parquet"]
SOURCES = [*FORMATS, "folder", "from_python"]

pytestmark = pytest.mark.usefixtures("empty_cache")


def samples(first_label=0):
    """Some images are longer than a block of an ArrayRecord file."""
    for n in range(COUNT):
        image = encode(noise(n, (40 + 20 * n, 200, 3)), "JPEG", quality=95)
        yield {"id": f"{n:03}", "image": image, "label": (first_label + n) % 5}


@pytest.fixture
def write(write_shard, tmp_path):
    """`write(kind, records)` gives the path of one shard, with nothing beside it."""

    def write(kind, records, name="shard"):
        if kind == "from_python":
            return list(records)
        if kind == "folder":
            records = list(records)
            table = "file,label\n" + "".join(f"{it['id']},{it['label']}\n" for it in records)
            files = {f"{it['id']}.jpg": it["image"] for it in records}
            return write_files(tmp_path / name, files | {"labels.csv": table})
        if kind == "parquet":
            options = {"compression": "none", "write_statistics": False, "use_dictionary": False}
            pq.write_table(pa.Table.from_pylist(list(records)), tmp_path / name, **options)
            return tmp_path / name
        if kind == "webdataset":
            files = [(it["id"], it["image"], b"%d" % it["label"]) for it in records]
            named = [[(f"{key}.jpg", image), (f"{key}.cls", label)] for key, image, label in files]
            return write_tar(tmp_path / name, [file for pair in named for file in pair])
        path = write_shard(records, name)
        if kind == "arrayrecord":
            out = tmp_path / "converted"
            report = infeed.convert(path, out, output_format=kind, shuffle=False, overwrite=True)
            os.replace(out / report["shards"][0], path)
            (out / "manifest.json").unlink()
        return path

    return write


def dataset_of(kind, source):
    return (
        infeed.folder(source, f"{source}/labels.csv")
        if kind == "folder"
        else getattr(infeed, kind)(source)
    )


def pipeline_of(kind, source, **settings):
    fields = {
        "image": infeed.Image("image", [ops.RandomResizedCrop(16)]),
        "label": infeed.Int("label"),
        "id": infeed.Bytes("id"),
    }
    return infeed.Pipeline(dataset_of(kind, source), fields, 4, **settings)


def contents(batches):
    return [(it["image"].tobytes(), it["label"].tolist(), it["id"].tolist()) for it in batches]


def ids_read(kind, path):
    with pytest.warns(infeed.InfeedWarning):
        batches = list(pipeline_of(kind, path, on_error="mask").load())
    return [int(it) for batch in batches for it in batch["id"][batch.valid]]


@pytest.mark.parametrize("shuffle", [False, True, infeed.BlockShuffle(block=2, window=8, lanes=2)])
@pytest.mark.parametrize("kind", SOURCES)
def test_the_same_records_give_the_same_batches(write, kind, shuffle):
    settings = {"shuffle": shuffle, "epochs": 2}
    expected = contents(pipeline_of("tfrecord", write("tfrecord", samples()), **settings).load())
    pipeline = pipeline_of(kind, write(kind, samples(), "other"), **settings)
    for options in {}, {"io": "read"}, {"cache": "1GiB"}, {"memory": "24MiB", "threads": 5}:
        assert contents(pipeline.load(**options)) == expected, options
    assert contents(pipeline.load(resume=pipeline.state_at(4))) == expected[4:]
    halves = [contents(pipeline.load(host=(host, 2))) for host in range(2)]
    assert [tuple(a + b for a, b in zip(*it, strict=True)) for it in zip(*halves, strict=True)] == (
        expected
    )
    assert kind == "from_python" or infeed.Pipeline.from_toml(pipeline.to_toml()) == pipeline
    chosen = pipeline.dataset.filter("label", equals=2)
    assert [it["id"] for it in chosen] == [[b"002"], [b"007"]]
    assert len(infeed.mixture([chosen, pipeline.dataset])) == 2 + COUNT


@pytest.mark.parametrize("kind", FORMATS)
def test_a_remote_shard_gives_the_local_batches_and_states(
    write, web_server, tmp_path, monkeypatch, kind
):
    (folder := tmp_path / "shards").mkdir()
    path = write(kind, samples()).rename(folder / "a")
    infeed.index(folder, beside=True)
    web_server.put_folder(folder, "bucket")
    monkeypatch.setenv("INFEED_CACHE", str(tmp_path / "another host"))
    remote = pipeline_of(kind, f"{web_server.address}/bucket/a", shuffle=True)
    assert remote.steps_per_epoch == 3
    assert web_server.bytes_served() < path.stat().st_size / 10
    loader = remote.load()
    assert_same_batches(loader, pipeline_of(kind, path, shuffle=True).load())
    assert loader.stats()["seek_misses"] == 0


@pytest.mark.parametrize("kind", FORMATS)
def test_other_records_of_the_same_size_are_noticed(write, kind):
    pipeline = pipeline_of(kind, path := write(kind, samples()))
    pinned, size = pipeline._pinned(), path.stat().st_size
    state = next(pinned.load()).state
    changed = write(kind, samples(first_label=1), "other").read_bytes()
    with path.open("r+b") as file:
        assert file.write(changed) == size
    # A Parquet file's small values are in the cache, where they stay as they were.
    if kind != "parquet":
        with pytest.raises(infeed.Error, match="while in use"):
            list(pinned.load())
    with pytest.raises(infeed.SpecError, match="other contents"):
        pipeline.load(resume=state)


@pytest.mark.parametrize("kind", [*FORMATS, "folder"])
def test_an_image_that_changes_while_in_use_is_never_masked(write, kind):
    path, image = write(kind, samples()), next(samples())["image"]
    pinned = pipeline_of(kind, path, on_error="mask")._pinned()
    with (path / "000.jpg" if kind == "folder" else path).open("r+b") as file:
        file.seek(file.read().index(image[:2000]) + 1000)
        file.write(b"other bytes")
    with pytest.raises(infeed.StorageError, match="leave shards alone"):
        list(pinned.load())


@pytest.mark.parametrize("kind", FORMATS)
def test_damage_after_indexing_costs_its_own_record(write, tmp_path, monkeypatch, kind):
    path = write(kind, samples())
    infeed.index(path, beside=True)
    data = bytearray(path.read_bytes())
    data[data.index(list(samples())[1]["image"][:2000]) + 1000] ^= 4
    path.write_bytes(data)
    monkeypatch.setenv("INFEED_CACHE", str(tmp_path / "another host"))
    with pytest.raises(infeed.DataError, match=r"record 1\b.*damaged"):
        list(pipeline_of(kind, path).load())
    assert ids_read(kind, path) == [n for n in range(COUNT) if n != 1]
    assert [it["record"] for it in infeed.verify(path)["problems"]] == [1]
    assert infeed.repair(path)["records"] == COUNT - 1
    assert infeed.verify(tmp_path / "repaired")["problems"] == []


@pytest.mark.parametrize("kind", STREAMS)
def test_a_truncated_shard_is_refused_or_read_as_far_as_it_goes(write, kind):
    path = write(kind, samples())
    data = path.read_bytes()
    path.write_bytes(data[: data.index(list(samples())[9]["image"][:2000]) + 100])
    with pytest.raises(infeed.DataError, match="truncated"):
        pipeline_of(kind, path).load()
    assert ids_read(kind, path) == list(range(9))


@pytest.mark.parametrize("kind", FORMATS)
def test_the_tools_take_it(write, kind):
    path = write(kind, samples())
    assert f"infeed.{kind}(" in infeed.inspect(path)["pipeline"]
    assert f"{kind} = " in pipeline_bench(path, "--print-spec")
    other = FORMATS[FORMATS.index(kind) - 1]
    with pytest.raises(infeed.DataError, match=f"read it with `{kind}`"):
        len(getattr(infeed, other)(path))


def test_a_folder_of_arrayrecords_converts_back(write, tmp_path):
    plain = write("tfrecord", samples())
    infeed.convert(plain, tmp_path / "a", output_format="arrayrecord", shuffle=False)
    report = infeed.convert(tmp_path / "a", tmp_path / "b", shuffle=False)
    assert (tmp_path / "b" / report["shards"][0]).read_bytes() == plain.read_bytes()


def test_a_tensorflow_datasets_folder_of_arrayrecords(write, tmp_path):
    (folder := tmp_path / "pets" / "1.0.0").mkdir(parents=True)
    write("arrayrecord", samples()).rename(folder / "pets-train.array_record-00000-of-00001")
    splits = [{"name": "train", "shardLengths": [str(COUNT)]}]
    info = {"name": "pets", "fileFormat": "array_record", "splits": splits}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    assert len(infeed.arrayrecord(f"{folder.parent}:train")) == COUNT


def described(number):
    """As img2dataset writes a sample, with what Python's JSON allows."""
    fields = {"Key": f"{number:09}", "similarity": [0.25, float("nan")][number % 2], "width": 32}
    fields |= {"exif": {"Make": "x"}, "tags": ["a", "b"][:number], "label": "cat", "image": "url"}
    key = f"{'deep/' * 30 * (number == 1)}{number:09}"
    yield f"{key}.jpg", encode(noise(number), "JPEG")
    yield f"{key}.png", encode(noise(number))
    yield f"{key}.depth.png", encode(noise(number)[..., 0])
    yield f"{key}.cls", b" %d\n" % number
    yield f"{key}.json", json.dumps(fields).encode()
    yield f"{key}.txt", "a cat, café\n".encode()
    yield f"{key}.npy", b"\x93NUMPY"


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_file_has_the_features_that_convert_gives_it(tmp_path, format):
    (folder := tmp_path / "download").mkdir()
    files = [("._000000000.jpg", b"a resource fork"), *(it for n in (1, 2) for it in described(n))]
    path = write_tar(folder / "00000.tar", files, format)
    infeed.convert(path, tmp_path / "out", shuffle=False)
    expected = list(infeed.tfrecord(tmp_path / "out"))
    assert {"image", "png", "depth", "json/label", "exif/make", "input_image"} < set(expected[1])

    (folder / "00000.parquet").write_bytes(b"PAR1")
    (folder / "00000_stats.json").write_text("{}")
    (compressed := tmp_path / "a.tgz").write_bytes(gzip.compress(path.read_bytes()))
    for source in folder, compressed, compressed:
        assert repr(list(infeed.webdataset(source))) == repr(expected)


def test_an_empty_list_reads_as_any_type_and_bad_json_is_a_bad_record(tmp_path):
    files = [("a.json", b'{"tags": [], "target": "3"}'), ("b.json", b"{")]
    dataset = infeed.webdataset(write_tar(tmp_path / "a.tar", files))
    fields = {"ints": infeed.Int("tags", shape=2), "texts": infeed.Bytes("tags", shape=1)}
    loader = infeed.Pipeline(dataset, fields | {"label": infeed.Int("label")}, 1).load()
    assert [it.tolist() for it in next(loader).values()] == [[[0, 0]], [[b""]], [3]]
    with pytest.raises(infeed.DataError, match=r'record 1 .*"b.json" is not valid JSON'):
        next(loader)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jpg", "b.jpg", "a.cls"], 'sample "a" are not neighbours'),
        (["a.jpg", "a.jpg"], '"a.jpg" twice'),
    ],
)
def test_no_sample_is_split_or_merged_silently(tmp_path, names, message):
    path = write_tar(tmp_path / "a.tar", [(name, b"1") for name in names])
    with pytest.raises(infeed.DataError, match=message):
        len(infeed.webdataset(path))


def test_a_damaged_tar_header_never_gives_a_part_of_a_sample(tmp_path):
    files = [(f"{n}.{end}", b"%d" % n) for n in range(8) for end in ("cls", "txt")]
    whole = write_tar(tmp_path / "whole.tar", files, tarfile.USTAR_FORMAT).read_bytes()
    fields = {"label": infeed.Int("label", default=-1), "txt": infeed.Bytes("txt", default="")}
    rng = random.Random(0)
    for member in range(len(files)):
        data = bytearray(whole)
        data[1024 * member + rng.randrange(148)] ^= 1 << rng.randrange(8)
        (path := tmp_path / f"{member}.tar").write_bytes(data)
        with pytest.raises(infeed.DataError, match="header is damaged"):
            len(infeed.webdataset(path))
        pipeline = infeed.Pipeline(infeed.webdataset(path), fields, 8, on_error="mask")
        with pytest.warns(infeed.InfeedWarning):
            batch = next(pipeline.load())
        labels = batch["label"][batch.valid].tolist()
        assert [int(it) for it in batch["txt"][batch.valid]] == labels
        assert len(labels) >= 6 and member // 2 not in labels


@pytest.mark.parametrize(
    "zeroed", [slice(20_480, None), slice(10_240, 20_480), slice(11_264, 20_480), slice(None)]
)
def test_zeros_in_place_of_members_are_damage(tmp_path, zeroed):
    files = [(f"{n}.{end}", b"1") for n in range(20) for end in ("txt", "cls")]
    data = bytearray(write_tar(tmp_path / "a.tar", files, tarfile.USTAR_FORMAT).read_bytes())
    # Ten blocks of zeros that end at a multiple of twenty are what closes an archive.
    zeroed = slice(zeroed.start, zeroed.stop and zeroed.stop + 2048)
    data[zeroed] = bytes(len(data[zeroed]))
    (tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(infeed.DataError, match="zeros"):
        len(infeed.webdataset(tmp_path / "a.tar"))


def test_every_label_comes_from_the_same_key_and_has_the_same_type(tmp_path):
    def labels(*samples):
        files = [(f"{n}.JSON", json.dumps(it).encode()) for n, it in enumerate(samples)]
        return [
            it.get("label")
            for it in infeed.webdataset(write_tar(tmp_path / f"{len(samples)}.tar", files))
        ]

    assert labels({"class": "1", "target": 50}, {"target": 60}, {"class": 2.0}) == [[1], None, [2]]
    assert labels({"label": "cat"}, {"label": 7}) == [[b"cat"], [b"7"]]


def test_no_file_of_a_sample_replaces_another(tmp_path):
    names = ["a.png", "a.depth.png", "a.depth", "a.x", "a.x.bin", "a.jpg"]
    (record,) = infeed.webdataset(
        write_tar(tmp_path / "a.tar", [(it, it.encode()) for it in names])
    )
    assert sorted(it[0].decode() for it in record.values()) == sorted(["a", *names])
    assert record["image"] == [b"a.jpg"]


@pytest.mark.parametrize("name", ["single.array_record", "grouped.array_record", "samples.tar"])
def test_stored_indexes_and_states_still_work(tmp_path, empty_cache, name):
    """The shards are stored compressed, since they are mostly padding."""
    stored = ROOT / "tests" / "fixtures" / "sources-v1"
    (path := tmp_path / name).write_bytes(gzip.decompress((stored / f"{name}.gz").read_bytes()))
    (tmp_path / ".infeed").mkdir()
    shutil.copy(stored / f"{name}.index", tmp_path / ".infeed")
    dataset = infeed.webdataset(path) if name.endswith(".tar") else infeed.arrayrecord(path)
    pipeline = infeed.Pipeline(dataset, {"label": infeed.Int("label")}, 2)
    state = (stored / f"{name}.state.json").read_text()
    assert [it["label"].tolist() for it in pipeline.load(resume=state)] == [[2, 3], [4, 5]]
    assert not (empty_cache / "index-v1").exists()
    shutil.rmtree(tmp_path / ".infeed")
    assert len(list(pipeline.load(resume=state))) == 2


def test_a_real_tar_file(shared_data, tmp_path):
    path = shared_data / "webdataset" / "sample.tgz"
    infeed.convert(path, tmp_path / "out", shuffle=False)
    assert repr(list(infeed.webdataset(path))) == repr(list(infeed.tfrecord(tmp_path / "out")))


@pytest.mark.parametrize(("unlabelled", "expected"), [(1, []), (20, [7])])
def test_another_key_never_replaces_a_samples_own_label(tmp_path, unlabelled, expected):
    files = {}
    for n in range(unlabelled + 3):
        files[f"{n:02}.json"] = b'{"category": 7}'
        if n >= unlabelled:
            files[f"{n:02}.cls"] = str(n - unlabelled).encode()
    dataset = infeed.webdataset(write_tar(tmp_path / "a.tar", files.items()))
    assert [it.get("label", []) for it in dataset] == [expected] * unlabelled + [[0], [1], [2]]


def test_text_in_a_samples_json_keeps_its_white_space(tmp_path):
    stored = {"code": "    return 1\n", "tokens": ["a", " ", "\n", " c"]}
    shard = write_tar(tmp_path / "a.tar", [("a.json", json.dumps(stored).encode())])
    (record,) = infeed.webdataset(shard)
    assert (record["code"], record["tokens"]) == ([b"    return 1\n"], [b"a", b" ", b"\n", b" c"])


def test_labels_ignore_white_space_and_a_stray_key_in_one_sample(tmp_path):
    stored = [{"cls": "cat"}, {"cls": "cat\n", "target": "web"}, {"cls": " dog"}]
    files = [(f"{n}.json", json.dumps(it).encode()) for n, it in enumerate(stored)]
    files += [(f"{n}.png", encode(noise(n))) for n in range(3)]
    shard = write_tar(tmp_path / "a.tar", sorted(files))
    assert [it["label"] for it in infeed.webdataset(shard)] == [[b"cat"], [b"cat"], [b"dog"]]
    infeed.convert(shard, tmp_path / "out", label_column="cls")
    assert infeed.tfrecord(tmp_path / "out").classes == ["cat", "dog"]
