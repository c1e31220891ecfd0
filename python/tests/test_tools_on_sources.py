"""The data tools keep what Parquet, WebDataset and TFDS inputs say beside their pictures."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import infeed
from converting import pixels_of, write_tar
from support import encode, noise

PHOTO = encode(noise(0, (24, 32, 3)), "JPEG")
LABELS = noise(0, (24, 32)) % 2 * np.uint8(9)
MASK = encode(LABELS)


def write_table(path, classes=None, **columns):
    def cell(value):
        return {"bytes": value, "path": None} if isinstance(value, bytes) else value

    features = {"label": {"_type": "ClassLabel", "names": classes}} if classes else {}
    table = pa.table(
        {name: list(map(cell, values)) for name, values in columns.items()},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    path.parent.mkdir(exist_ok=True)
    pq.write_table(table, path, compression="none", use_dictionary=False)
    return path


@pytest.mark.parametrize("name", ["label", "target", "mask"])
def test_a_column_of_masks_is_no_label_and_follows_its_image(tmp_path, name):
    path = write_table(tmp_path / "a.parquet", image=[PHOTO] * 2, **{name: [MASK] * 2})
    assert infeed.convert(path, tmp_path / "out", shuffle=False)["classes"] == []
    expected = {"id": [b"0"], "image": [PHOTO], name: [MASK]}
    assert infeed.tfrecord(tmp_path / "out")[0] == infeed.parquet(path)[0] == expected
    assert f'Mask("{name}", follows="image"' in infeed.inspect(path)["pipeline"]


def test_verify_lists_rows_that_would_not_load(tmp_path):
    images, masks = [PHOTO, PHOTO, None], [MASK, encode(LABELS[:9]), None]
    report = infeed.verify(write_table(tmp_path / "a.parquet", image=images, mask=masks))
    assert [it["record"] for it in report["problems"]] == [1, 2]


def test_masks_and_boxes_that_few_rows_have_are_resized_too(tmp_path):
    rare = {"mask": MASK, "xmin": 2, "ymin": 4, "xmax": 20, "ymax": 10}
    columns = {name: [it if n == 2 else None for n in range(200)] for name, it in rare.items()}
    path = write_table(tmp_path / "a.parquet", image=[PHOTO] * 200, **columns)
    infeed.convert(path, tmp_path / "out", resize=12, shuffle=False)
    record = infeed.tfrecord(tmp_path / "out")[2]
    assert [record[name][0] for name in list(rare)[1:]] == [1, 2, 10, 5]
    mask = pixels_of(record["mask"][0])
    assert (mask.shape, set(mask.flat)) == ((12, 16), {0, 9})


def test_the_classes_of_all_files_count(tmp_path):
    for name, classes in ("a", ["cat"]), ("b", ["cat", "dog"]):
        write_table(tmp_path / f"in/{name}.parquet", classes, image=[PHOTO] * 2, label=[0, 0])
    assert infeed.convert(tmp_path / "in", tmp_path / "out")["classes"] == ["cat", "dog"]

    infeed.repair(tmp_path / "in", output=tmp_path / "repaired")
    repaired = infeed.tfrecord(tmp_path / "repaired")
    assert (list(repaired), repaired.classes) == (
        list(infeed.parquet(tmp_path / "in")),
        ["cat", "dog"],
    )

    write_table(tmp_path / "in/c.parquet", ["emu"], image=[PHOTO], label=[0])
    with pytest.raises(infeed.DataError, match='"cat" and another "emu"'):
        infeed.convert(tmp_path / "in", tmp_path / "other")
    with pytest.warns(infeed.InfeedWarning, match="do not go together"):
        infeed.repair(tmp_path / "in", output=tmp_path / "mixed")


def test_files_can_be_repaired_one_at_a_time(tmp_path):
    for name in "ab":
        infeed.repair(write_table(tmp_path / f"{name}.parquet", ["cat"], image=[PHOTO], label=[0]))
    repaired = infeed.tfrecord(tmp_path / "repaired")
    assert (len(repaired), repaired.classes) == (2, ["cat"])


def test_files_that_make_no_dataset_are_still_verified(tmp_path):
    write_table(tmp_path / "a.parquet", photo=[PHOTO])
    masks = [MASK[:40] if n == 2 else None for n in range(200)]
    write_table(tmp_path / "b.parquet", image=[PHOTO] * 200, mask=masks)
    with pytest.warns(infeed.InfeedWarning, match="cannot be read as one dataset"):
        assert [it["record"] for it in infeed.verify(tmp_path)["problems"]] == [2]


def test_a_tar_file_with_a_few_masks_is_not_split_silently(tmp_path):
    files = {"0.jpg": PHOTO, "1.jpg": PHOTO, "1.mask.png": MASK, "2.jpg": PHOTO}
    write_tar(tmp_path / "a.tar", files.items())
    (note,) = infeed.convert(tmp_path / "a.tar", tmp_path / "out")["notes"]
    assert "1.jpg and 1.mask.png" in note and "--input-format webdataset" in note


def test_float_images_of_tfds_are_never_blended_as_bytes(tmp_path, write_shard):
    depth = encode(np.ones((24, 32, 1), np.float32).view(np.uint8))
    write_shard([{"image": PHOTO, "depth": depth}], "d-train.tfrecord-00000-of-00001")
    split = {"name": "train", "shardLengths": ["1"]}
    (tmp_path / "dataset_info.json").write_text(json.dumps({"name": "d", "splits": [split]}))
    features = {"depth": {"image": {"dtype": "float32"}}, "image": {"image": {"dtype": "uint8"}}}
    (tmp_path / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))

    assert "depth" not in infeed.inspect(tmp_path)["pipeline"]
    with pytest.raises(infeed.SpecError, match="--type depth=other"):
        infeed.convert(tmp_path, tmp_path / "out", resize=12)
    infeed.convert(tmp_path, tmp_path / "out", resize=12, types={"depth": "other"})
    assert infeed.tfrecord(tmp_path / "out")[0]["depth"] == [depth]
