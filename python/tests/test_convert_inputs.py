"""`infeed.convert` reads what other programs wrote."""

import base64
import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import infeed
from converting import pixels_of, read_files, records_by_id, write_files
from support import encode, noise

FIXTURES = Path(__file__).with_name("fixtures")
PHOTOS = {f"{['cat', 'dög'][n % 2]}/{n}.png": encode(noise(n)) for n in range(6)}


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for number, (name, content) in enumerate(files.items()):
                method = zipfile.ZIP_DEFLATED if number % 2 else zipfile.ZIP_STORED
                archive.writestr(name, content, method)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_an_archive_gives_the_same_shards_as_its_folder(tmp_path, name):
    infeed.convert(write_files(tmp_path / "photos", PHOTOS), tmp_path / "expected")
    files = {f"./data/{name}": content for name, content in reversed(PHOTOS.items())}
    files |= {"__MACOSX/data/cat/._0.png": b"junk", "data/.DS_Store": b"junk"}
    archive = pack(tmp_path / name, files)
    for output, source in [("whole", archive), ("part", archive / "data")]:
        (shard,) = infeed.convert(source, tmp_path / output)["shards"]
        assert read_files(tmp_path / output)[shard] == read_files(tmp_path / "expected")[shard]

    archive.write_bytes(archive.read_bytes()[:3000])
    with pytest.raises(infeed.DataError, match="cut short"):
        infeed.convert(archive, tmp_path / "cut")


def test_a_table_is_read_from_inside_an_archive(tmp_path):
    files = {"train/a.png": PHOTOS["cat/0.png"], "train.csv": b"id,target\na,5\n"}
    archive = pack(tmp_path / "data.zip", files)
    infeed.convert(archive / "train", tmp_path / "out", labels=archive / "train.csv")
    assert records_by_id(tmp_path / "out")["a"]["label"] == [5]


def test_no_name_leads_out_of_the_output_folder(tmp_path, write_shard):
    image, outside = PHOTOS["cat/0.png"], str(tmp_path / "x.png")
    names = ["../x.png", "a/../../x.png", outside, "..\\..\\x.png", "..", "", "a\0b", "x", "x"]
    shard = write_shard({"image": image, "id": name, "label": "../up"} for name in names)
    archive = pack(tmp_path / "a.tar", {"../../a/x.png": image, outside: image})
    for source, count in [(shard, len(names)), (archive, 2)]:
        before, output = read_files(tmp_path), tmp_path / "deep" / source.stem
        infeed.convert(source, output, output_format="folders")
        written = read_files(output)
        assert list(written.values()).count(image) == count
        assert len(read_files(tmp_path)) == len(before) + len(written)


def test_webdataset_is_read_and_written(tmp_path):
    files = {}
    for n in range(4):
        files |= {f"s/{n}.png": encode(noise(n)), f"s/{n}.cls": b"%d\n" % (n % 2)}
        files |= {f"s/{n}.json": json.dumps({"size": {"kg": n / 2 or 0}}).encode()}
        files |= {f"s/{n}.txt": b"a caption", f"s/{n}.npy": b"\x93NUMPY"}
    infeed.convert(pack(tmp_path / "a.tar", files), tmp_path / "shards")
    records = records_by_id(tmp_path / "shards")
    assert records["s/0"] == {
        "id": [b"s/0"],
        "image": [files["s/0.png"]],
        "label": [0],
        "npy": [b"\x93NUMPY"],
        "size/kg": [0.0],
        "txt": [b"a caption"],
    }

    (name,) = infeed.convert(tmp_path / "shards", tmp_path / "tars", output_format="webdataset")[
        "shards"
    ]
    with tarfile.open(tmp_path / "tars" / name) as archive:
        first = [f"000000000.{end}" for end in ["png", "cls", "npy.bin", "txt", "json"]]
        assert archive.getnames()[:5] == first
    infeed.convert(tmp_path / "tars", tmp_path / "again")
    assert records_by_id(tmp_path / "again") == records


def test_a_real_webdataset(tmp_path, shared_data):
    report = infeed.convert(shared_data / "webdataset" / "sample.tgz", tmp_path)
    assert (report["records"], report["features"]) == (90, ["id", "image", "label"])


def test_parquet_in_every_codec(tmp_path):
    report = infeed.convert(FIXTURES / "train-*.parquet", tmp_path / "copied")
    assert (report["records"], report["classes"]) == (6, ["no", "yes"])
    records = records_by_id(tmp_path / "copied")
    assert pixels_of(records["005.png"]["image"][0])[0, 0].tolist() == [5, 0, 0]
    assert (records["005.png"]["label"], records["005.png"]["score"]) == ([1], [1.25])
    assert "score" not in records["000.png"]

    with pytest.raises(infeed.SpecError, match="box-format"):
        infeed.convert(FIXTURES, tmp_path / "square", resize=10, square=True)
    infeed.convert(FIXTURES, tmp_path / "square", resize=10, square=True, box_format="xywh")
    record = records_by_id(tmp_path / "square")["001.png"]
    assert (record["objects/bbox"], record["objects/category"]) == ([1, 2, 4, 5], [7])


def test_parquet_that_is_damaged_or_mixes_splits_is_refused(tmp_path):
    content = (FIXTURES / "train-0.parquet").read_bytes()
    folder = write_files(tmp_path / "a", {"train.parquet": content, "test.parquet": content[:999]})
    with pytest.raises(infeed.SpecError, match="splits"):
        infeed.convert(folder, tmp_path / "out")
    with pytest.raises(infeed.DataError, match=r"test\.parquet"):
        infeed.convert(folder / "test.parquet", tmp_path / "out")


def test_resharding_inflates_and_keeps_every_byte(tmp_path, write_shard):
    payloads = [b"not an example %d" % n * 20 for n in range(40)]
    shard = write_shard(payloads)
    shard.write_bytes(gzip.compress(shard.read_bytes()))
    report = infeed.convert(shard, tmp_path / "out", shard_size="4kB", shuffle=False)
    dataset = infeed.tfrecord(tmp_path / "out")
    assert [dataset.record(index) for index in range(len(dataset))] == payloads
    assert len(report["shards"]) == 4


def test_raw_pixels_become_images(tmp_path, write_shard):
    pixels = noise(0)
    text = base64.urlsafe_b64encode(pixels.tobytes())
    planes = pixels.transpose(2, 0, 1).tobytes()
    records = [
        {"id": "text", "image": text, "image_height": 24, "image_width": 32},
        {"id": "planes", "image": planes, "shape": [3, 24, 32]},
    ]
    infeed.convert(write_shard(records), tmp_path / "out", format="png")
    for record in records_by_id(tmp_path / "out").values():
        np.testing.assert_array_equal(pixels_of(record["image"][0]), pixels)
