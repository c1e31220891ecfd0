"""Parquet files, against what pyarrow wrote into them."""

import datetime
import json
import math
import random
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import infeed
from support import encode, noise, run_python

pytestmark = pytest.mark.usefixtures("empty_cache")

FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
PHOTOS = [encode(noise(n, (30 + n, 40, 3)), "JPEG") for n in range(70)]
# As `datasets` wrote them until 4.0, until 4.5, and since.
GENERATIONS = [
    {"compression": "snappy", "row_group_size": 25},
    {"compression": "snappy", "dictionary_pagesize_limit": 9000, "write_page_index": True},
    {"compression": "none", "use_dictionary": False, "write_page_index": True},
]
BLOCKS = infeed.BlockShuffle(block=5, window=20, lanes=2)


def photos_table(paths=True):
    files = [{"bytes": it, "path": f"{n}.jpg" if paths else None} for n, it in enumerate(PHOTOS)]
    table = pa.table({"Img": pa.array(files, FILE), "labels": [n % 2 for n in range(len(PHOTOS))]})
    features = {"Img": {"_type": "Image"}, "labels": {"_type": "ClassLabel", "names": ["a", "b"]}}
    return table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )


def write(path, table, **options):
    pq.write_table(table, path, data_page_size=8000, write_batch_size=3, **options)
    return path


def images_of(path, **settings):
    fields = {"image": infeed.Bytes("image"), "index": infeed.RecordIndex()}
    batches = infeed.Pipeline(infeed.parquet(path), fields, 10, **settings).load()
    return {
        int(n): it
        for b in batches
        for n, it in zip(b["index"][b.valid], b["image"][b.valid], strict=True)
    }


def cached_bytes(cache):
    return sum(file.stat().st_size for file in (cache / "inflated-v1").iterdir())


@pytest.mark.parametrize(
    "options",
    [
        *GENERATIONS,
        *({"compression": codec} for codec in ["gzip", "brotli", "zstd", "lz4"]),
        {"compression": "zstd", "data_page_version": "2.0", "use_dictionary": False},
        {"compression": "none", "write_page_checksum": True},
    ],
)
def test_every_generation_and_codec_reads_in_blocks_or_from_a_copy(tmp_path, empty_cache, options):
    path, expected = (
        write(tmp_path / "a.parquet", photos_table(), **options),
        dict(enumerate(PHOTOS)),
    )
    assert images_of(path, shuffle=BLOCKS) == expected
    assert cached_bytes(empty_cache) < sum(map(len, PHOTOS)) / 5
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        assert images_of(path, shuffle=True) == expected
    is_copied = cached_bytes(empty_cache) > sum(map(len, PHOTOS))
    assert is_copied == (options["compression"] != "none")
    assert ["block shuffle" in str(it.message) for it in heard] == [True] * is_copied


@pytest.mark.parametrize("paths", [True, False])
def test_rows_have_the_features_that_convert_writes(tmp_path, paths):
    for number in range(2):
        write(tmp_path / f"train-{number}.parquet", photos_table(paths), **GENERATIONS[2])
    dataset = infeed.parquet(tmp_path / "*.parquet")
    name = b"1.jpg" if paths else b"71"
    assert dataset[71] == {"id": [name], "image": [PHOTOS[1]], "label": [1], "labels": [1]}
    assert dataset.classes == ["a", "b"]
    infeed.convert(tmp_path / "*.parquet", tmp_path / "out", shuffle=False)
    assert list(infeed.tfrecord(tmp_path / "out")) == list(dataset)
    assert infeed.tfrecord(tmp_path / "out").classes == ["a", "b"]
    assert len(dataset.filter("id", equals=name)) == (2 if paths else 1)


def test_nested_columns_lists_and_nulls_keep_their_places(tmp_path):
    files = [{"bytes": it, "path": None} for it in PHOTOS[:2]]
    columns = {
        "frames": pa.array([files, []], pa.list_(FILE)),
        "objects": [{"bbox": [[1.0, 2, 3, 4], [5, 6, 7, 8]], "name": ["a", None]}, None],
        "scores": pa.array([[0.25, None, 0.75], None], pa.list_(pa.float64())),
        "people": [[{"age": 3}, {"age": 4}], []],
        "flag": [True, None],
        "big": pa.array([2**40, 7], pa.uint64()),
        "day": [datetime.date(2024, 2, 29), None],
        "half": pa.array(np.float16([0.5, 2])),
    }
    first, second = infeed.parquet(
        write(tmp_path / "a.parquet", pa.table(columns), compression="none")
    )
    assert math.isnan(first["scores"].pop(1))
    assert first == {
        "big": [2**40],
        "day": [b"2024-02-29"],
        "flag": [1],
        "half": [0.5],
        "id": [b"0"],
        "image": PHOTOS[:2],
        "objects/bbox": [1, 2, 3, 4, 5, 6, 7, 8],
        "objects/name": [b"a", b""],
        "people/age": [3, 4],
        "scores": [0.25, 0.75],
    }
    assert {name for name, values in second.items() if values} == {"big", "half", "id"}


@pytest.mark.parametrize("seed", range(6))
def test_random_tables_with_no_image_read_as_pyarrow_reads_them(tmp_path, seed):
    rng = random.Random(seed)
    text = lambda: "é" * rng.choice([0, 3, 400]) + str(rng.random())  # noqa: E731
    rows = [
        {
            "text": rng.choice([text(), None]),
            "tokens": [rng.randrange(-9, 1 << 40) for _ in range(rng.choice([0, 1, 700]))],
            "parts": [text() for _ in range(rng.randrange(3))],
        }
        for _ in range(rng.randrange(40, 200))
    ]
    options = {
        "compression": rng.choice(["none", "snappy"]),
        "row_group_size": rng.randrange(1, 90),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "use_dictionary": False,
        "column_encoding": {
            "text": rng.choice(["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
        },
    }
    path = write(tmp_path / "a.parquet", pa.Table.from_pylist(rows), **options)
    for ours, row in zip(infeed.parquet(path), pq.read_table(path).to_pylist(), strict=True):
        expected = {"tokens": row["tokens"], "parts": [it.encode() for it in row["parts"]]}
        assert ours == expected | ({"text": [row["text"].encode()]} if row["text"] else {})
    wanted = max(row["text"] or "" for row in rows)
    assert len(infeed.parquet(path).filter("text", equals=wanted, present=True)) == 1
    assert infeed.convert(path, tmp_path / "out")["records"] == len(rows)


def test_a_damaged_row_group_costs_only_its_rows(tmp_path):
    path = write(
        tmp_path / "a.parquet",
        photos_table(),
        row_group_size=25,
        compression="none",
        write_page_checksum=True,
    )
    data = bytearray(path.read_bytes())
    data[data.index(PHOTOS[30]) + 700] ^= 1
    path.write_bytes(data)
    with pytest.raises(infeed.DataError, match="damaged from row 25"):
        images_of(path)
    with pytest.warns(infeed.InfeedWarning):
        assert list(images_of(path, on_error="mask", max_bad_records=25)) == [
            *range(25),
            *range(50, 70),
        ]


def test_a_forged_page_size_is_refused_before_memory_is_taken(tmp_path):
    path = write(
        tmp_path / "a.parquet", pa.table({"x": [b"x" * (1 << 27)]}), write_statistics=False
    )
    data = bytearray(path.read_bytes())
    assert (data[4], data[6], data[11]) == (0x15, 0x15, 1)
    data[11] = 0x07
    path.write_bytes(data)
    code = """
        import sys, infeed
        try:
            len(infeed.parquet(sys.argv[1]))
        except infeed.DataError as error:
            peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
            print("claims" in str(error), peak < 200_000)
    """
    assert run_python(code, path).split() == ["True", "True"]


def test_splits_are_not_mixed_and_a_damaged_table_in_the_cache_is_made_again(tmp_path, empty_cache):
    (folder := tmp_path / "data").mkdir()
    for split in "train", "test":
        path = write(folder / f"{split}-00000.parquet", photos_table(), **GENERATIONS[2])
    with pytest.raises(infeed.SpecError, match=r"splits.*data/train\*"):
        len(infeed.parquet(folder))
    before = infeed.parquet(path)[3]
    (entry,) = (empty_cache / "inflated-v1").iterdir()
    entry.write_bytes(entry.read_bytes()[:-50])
    assert infeed.parquet(path)[3] == before


def test_an_exported_table_of_version_1_still_opens(empty_cache):
    folder = Path(__file__).parents[2] / "tests/fixtures/parquet-v1"
    assert images_of(folder / "a.parquet") == {n: bytes([n]) * 600 for n in range(3)}
    (table,) = (it for it in (empty_cache / "inflated-v1").iterdir() if it.stat().st_size)
    assert table.read_bytes() == (folder / ".infeed/a.parquet.rows").read_bytes()[:-8]


def test_a_label_that_is_mended_is_not_read_from_an_exported_table(tmp_path):
    def save(labels):
        table = photos_table().set_column(1, "labels", pa.array(labels))
        options = GENERATIONS[2] | {"row_group_size": 10, "write_statistics": False}
        return write(tmp_path / "a.parquet", table, **options)

    labels = [0] * len(PHOTOS)
    infeed.index(save(labels), beside=True)
    for n in 13, 33, 53:
        labels[n] = 1
        assert infeed.parquet(save(labels))[n]["label"] == [1]


def test_files_that_number_their_classes_differently_are_pointed_out(tmp_path):
    for name, classes in ("0", ["cat", "dog"]), ("1", ["dog", "emu"]):
        features = {"label": {"_type": "ClassLabel", "names": classes}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        write(tmp_path / f"{name}.parquet", pa.table({"label": [0, 1]}, metadata=metadata))
    (tmp_path / "_metadata").write_bytes((tmp_path / "0.parquet").read_bytes())
    for dataset in infeed.parquet(tmp_path), infeed.parquet(tmp_path / "{0..1}.parquet"):
        with pytest.warns(infeed.InfeedWarning, match='"cat" and another "dog"'):
            assert len(dataset) == 4


def test_a_null_list_is_empty_unless_it_has_a_place_in_another(tmp_path):
    flat, nested = [[1.0], [], None], [[[1.0], None, [], [3.0]], [[]], None]
    dataset = infeed.parquet(write(tmp_path / "a.parquet", pa.table({"a": flat, "b": nested})))
    assert [it.get("a") for it in dataset] == [[1], [], []]
    np.testing.assert_equal([it.get("b") for it in dataset], [[1, math.nan, 3], [], []])


def test_files_that_disagree_on_the_first_column_of_images_are_refused(tmp_path):
    table = pa.table({"photo": PHOTOS[:2], "mask": PHOTOS[2:4]})
    write(tmp_path / "a.parquet", table, compression="none")
    write(tmp_path / "b.parquet", table.select(["mask", "photo"]), compression="none")
    with pytest.raises(infeed.Error, match=r'b\.parquet.*"mask".*a\.parquet is "photo"'):
        len(infeed.parquet(tmp_path))


def test_a_file_that_is_listed_twice_keeps_its_row_numbers(tmp_path):
    path = write(tmp_path / "a.parquet", photos_table(paths=False), compression="none")
    train, validation = infeed.parquet(path, path).fold(0, 5, key="id")
    assert not {it["image"][0] for it in train} & {it["image"][0] for it in validation}
