"""ArrayRecord and WebDataset files, against the libraries that define them."""

import json
import random

import grain
import pytest
import webdataset
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

import infeed
from support import encode, noise

pytestmark = pytest.mark.usefixtures("empty_cache")


def payloads(count=40):
    """Of every length round a block's, and from incompressible to all zeros."""
    rng = random.Random(0)
    lens = [0, 1, 200_000, *(rng.choice([30, 3000, 65_400 + n]) for n in range(count - 3))]
    return [rng.choice([rng.randbytes, bytes])(n) for n in lens]


def write(path, options, records):
    writer = ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()
    return path


@pytest.mark.parametrize("codec", ["zstd", "uncompressed", "snappy", "brotli"])
@pytest.mark.parametrize("layout", ["1", "1,pad_to_block_boundary", "7", "65536"])
def test_their_files_read_back(tmp_path, codec, layout):
    path = write(tmp_path / "a", f"group_size:{layout},{codec}", payloads())
    for _ in "indexing", "indexed":
        dataset = infeed.arrayrecord(path)
        assert [dataset.record(index) for index in range(len(dataset))] == payloads()


def test_an_empty_file_has_no_records_and_a_transposed_one_is_refused(tmp_path):
    assert len(infeed.arrayrecord(write(tmp_path / "a", "", []))) == 0
    with pytest.raises(infeed.DataError, match="transpose"):
        len(infeed.arrayrecord(write(tmp_path / "b", "transpose", payloads())))


def test_a_wide_window_is_read_and_joined_files_are_refused(tmp_path):
    path = write(tmp_path / "a", "group_size:3,zstd:3,window_log:30", payloads())
    assert infeed.arrayrecord(path).record(2) == payloads()[2]
    parts = [
        write(tmp_path / "b", "group_size:1", [b"x"] * count).read_bytes() for count in (10, 3)
    ]
    (tmp_path / "joined").write_bytes(b"".join(parts))
    with pytest.raises(infeed.DataError, match="joined"):
        len(infeed.arrayrecord(tmp_path / "joined"))


@pytest.mark.parametrize("group", [1, 4])
def test_a_flipped_bit_loses_at_most_its_own_chunk(tmp_path, group):
    records = [bytes([n]) * 9 for n in range(10)]
    whole = write(tmp_path / "whole", f"group_size:{group}", records).read_bytes()
    rng = random.Random(0)
    for offset in [*range(0, 1100, 3), *range(65_536, 65_700, 3)]:
        data = bytearray(whole)
        data[offset] ^= 1 << rng.randrange(8)
        (path := tmp_path / f"{offset}").write_bytes(data)
        dataset, lost = infeed.arrayrecord(path), set()
        assert len(dataset) == len(records), offset
        for index, record in enumerate(records):
            try:
                assert dataset.record(index) == record, offset
            except infeed.DataError:
                lost.add(index // group)
        assert len(lost) <= 1, offset
        path.unlink()


def test_they_read_what_convert_writes(write_shard, tmp_path, caplog):
    source = write_shard({"pad": payload} for payload in payloads(300))
    report = infeed.convert(source, tmp_path / "out", output_format="arrayrecord", shuffle=False)
    path, ours = str(tmp_path / "out" / report["shards"][0]), infeed.tfrecord(source)
    expected = [ours.record(index) for index in range(len(ours))]
    assert ArrayRecordReader(path).read_all() == expected
    theirs = grain.sources.ArrayRecordDataSource(path)
    assert [theirs[index] for index in range(len(theirs))] == expected
    assert "group size" not in caplog.text


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_tar_file_has_the_samples_that_webdataset_finds(tmp_path, name):
    path = str(tmp_path / name)
    with webdataset.TarWriter(path) as writer:
        for n in range(20):
            sample = {"jpg": encode(noise(n), "JPEG"), "cls": n, "json": {"score": n / 4}}
            writer.write({"__key__": f"v1.0/{n}", "mask.png": encode(noise(n)), **sample})
    theirs = list(webdataset.WebDataset(path, shardshuffle=False))
    assert len(theirs) == 20
    for ours, sample in zip(infeed.webdataset(path), theirs, strict=True):
        expected = {
            "id": sample["__key__"].encode(),
            "image": sample["jpg"],
            "mask": sample["mask.png"],
            "label": int(sample["cls"]),
            **json.loads(sample["json"]),
        }
        assert {name: values[0] for name, values in ours.items()} == expected
