"""The data tools as Python functions."""

import json
import os
import signal

import pytest

import infeed
from converting import read_files, write_files
from support import encode, noise


def run_printed_pipeline(source):
    scope = {}
    exec(infeed.inspect(source)["pipeline"], scope)
    return list(scope["pipeline"].load())


def test_each_tool_returns_its_report(tmp_path, write_shard):
    records = [{"image": encode(noise(n), "JPEG"), 'la"bel\n': n} for n in range(5)]
    shard = write_shard(records, 'a "b" \\.tfrec')
    assert infeed.index(shard, feature="image")["features"][0]["seekable"] == 5
    assert infeed.inspect(shard, label='la"bel\n')["classes"][4]["count"] == 1
    assert run_printed_pipeline(shard)[0]["image"].shape == (5, 32, 32, 3)
    assert infeed.verify([shard]) == {"shards": 1, "records": 5, "images": 5, "problems": []}

    shard.write_bytes(shard.read_bytes()[:-1])
    assert [problem["record"] for problem in infeed.verify(shard)["problems"]] == [4]
    assert infeed.repair(shard, tmp_path / "fixed")["records"] == 4


def test_bad_arguments_are_spec_errors(tmp_path):
    for options in [{"format": "gif"}, {"resize": -1}, {"shard_size": "big"}, {"threads": 0}]:
        with pytest.raises(infeed.SpecError, match=next(iter(options))):
            infeed.convert(tmp_path, tmp_path / "out", **options)


def test_ctrl_c_stops_a_conversion_and_the_same_call_finishes_it(tmp_path):
    photo = encode(noise(0, (256, 256, 3)), "JPEG")
    photos = write_files(tmp_path / "photos", {f"{n}.jpg": photo for n in range(200)})
    options = {"resize": 128, "shard_size": "100kB", "threads": 1}
    with pytest.raises(KeyboardInterrupt):
        infeed.convert(
            photos,
            tmp_path / "a",
            progress=lambda *_: os.kill(os.getpid(), signal.SIGINT),
            **options,
        )
    assert not (tmp_path / "a" / "manifest.json").exists()

    counts = []
    infeed.convert(photos, tmp_path / "a", **options)
    infeed.convert(photos, tmp_path / "b", progress=lambda *now: counts.append(now), **options)
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b")
    assert counts[-1] == (200, 200)


def test_one_value_of_a_list_is_picked_by_its_position(write_shard):
    frames = [noise(n) for n in range(3)]
    shard = write_shard([{"frames": [encode(frame) for frame in frames]}])

    def read(name):
        fields = {"frame": infeed.Image(name, shape=(24, 32, 3))}
        return infeed.Pipeline(infeed.tfrecord(shard), fields, 1).batch_at(0)["frame"][0]

    assert (read("frames[1]") == frames[1]).all()
    assert (read("frames[-1]") == frames[2]).all()
    with pytest.raises(infeed.Error, match="holds 3 values"):
        read("frames[3]")


def test_the_pipelines_printed_for_real_datasets_run(shared_data):
    root = shared_data / "tfrecords"
    names = [
        name for name in json.loads((root / "expected.json").read_text()) if "fastq" not in name
    ]
    for name in [*names, "tfds-rlds-bridge", "roboflow-chess", "datumaro-detection"]:
        assert run_printed_pipeline(root / name), name
    (image, *_) = infeed.inspect(root / "gzip-tfrecorder")["features"]
    assert image["images"]["formats"] == {"raw as base64": 2}
