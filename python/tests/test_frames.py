"""Boxes, points and masks stay on their objects through EXIF orientations and resizing."""

import io
import json
import random
import warnings

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import infeed
from converting import pixels_of, write_files, write_tar
from infeed import ops
from support import encode


def box_of(flags):
    return PIL.Image.fromarray(flags).getbbox()


@pytest.mark.parametrize("frame", ["stored", "upright"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_annotations_stay_on_their_object(tmp_path, monkeypatch, orientation, frame):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(f"{orientation} {frame}")
    pixels, left, top = (
        np.zeros((80, 120, 3), np.uint8),
        rng.randrange(24, 40),
        rng.randrange(4, 16),
    )
    pixels[top : top + rng.randrange(12, 20), left : left + rng.randrange(14, 20)] = 255
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    photo = encode(pixels, "JPEG", exif=exif, quality=98)
    seen = PIL.Image.open(io.BytesIO(photo))
    seen = (
        np.asarray(PIL.ImageOps.exif_transpose(seen) if frame == "upright" else seen)[..., 0] > 127
    )
    x0, y0, x1, y1 = box_of(seen)
    table = f"file,a,b,c,d,px,py\n0,{x0},{y0},{x1 - x0},{y1 - y0},{(x0 + x1) / 2},{(y0 + y1) / 2}\n"
    write_files(
        tmp_path,
        {"images/0.jpg": photo, "masks/0.png": encode(seen.astype(np.uint8)), "t.csv": table},
    )
    layout = {"labels": "t.csv", "masks": "masks", "types": {"a,b,c,d": "xywh", "px,py": "points"}}
    # A quarter turn shows in the mask's size, and any other does not.
    layout["frame"] = frame if orientation < 5 else None

    datasets = [infeed.folder("images", **layout)]
    for number, options in enumerate([{}, {"resize": 40}, {"resize": 60, "square": True}]):
        assert infeed.convert("images", f"out{number}", **layout, **options)["notes"] == []
        datasets.append(infeed.tfrecord(f"out{number}"))
    for dataset in datasets:
        for exif_orientation in False, True:
            fields = {
                "image": infeed.Image(
                    "image", [ops.Resize((96, 96))], exif_orientation=exif_orientation
                ),
                "mask": infeed.Mask("mask", "image"),
                "box": infeed.Boxes(list("abcd"), "image", 1, format="xywh", normalized=False),
            }
            batch = infeed.Pipeline(dataset, fields, 1).batch_at(0)
            expected = box_of(batch["image"][0, ..., 0] > 127)
            assert batch["box"][0, 0].tolist() == pytest.approx(expected, abs=2)
            assert box_of(batch["mask"][0] == 1) == pytest.approx(expected, abs=3)
        (record,) = dataset
        assert record["px"][0] == pytest.approx(record["a"][0] + record["c"][0] / 2, abs=0.01)
        assert record["py"][0] == pytest.approx(record["b"][0] + record["d"][0] / 2, abs=0.01)


def test_what_cannot_be_known_is_said(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exif = PIL.Image.Exif()
    exif[0x0112] = 3
    photo = encode(np.zeros((40, 60, 3), np.uint8), "JPEG", exif=exif)
    write_files(
        tmp_path, {"images/0.jpg": photo, "t.csv": "file,label,x1,y1,x2,y2,nose_x\n0,1,2,2,9,9,5\n"}
    )
    notes = " ".join(infeed.convert("images", "out", labels="t.csv", resize=20)["notes"])
    assert "--frame upright" in notes and '"nose_x" may hold positions' in notes
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        infeed.folder("images", "t.csv")[0]
    assert "--frame upright" in str(heard[0].message)


def test_cocos_keypoints_move_and_go_with_their_boxes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people = [([0, 0, 8, 8], [1, 1, 2, 0, 0, 0]), ([20, 10, 20, 10], [30, 10, 1, 5, 10, 2])]
    coco = {
        "images": [{"id": 1, "file_name": "0.jpg", "width": 60, "height": 40}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": a, "keypoints": b} for a, b in people
        ],
        "categories": [{"id": 1, "name": "person"}],
    }
    write_files(
        tmp_path,
        {
            "images/0.jpg": encode(np.zeros((40, 60, 3), np.uint8), "JPEG"),
            "a.json": json.dumps(coco),
        },
    )
    infeed.convert("images", "out", labels="a.json", square=True)
    assert infeed.tfrecord("out")[0]["image/object/keypoints"] == pytest.approx(
        [0.5, 0.25, 1, 0, 0, 0]
    )


def test_a_mask_with_no_telling_name_is_not_blended(tmp_path):
    labels = np.kron(np.random.default_rng(0).integers(0, 2, (8, 8)), np.full((5, 5), 20)).astype(
        np.uint8
    )
    files = [("0.png", encode(labels)), ("0.jpg", encode(np.zeros((40, 40, 3), np.uint8), "JPEG"))]
    report = infeed.convert(write_tar(tmp_path / "a.tar", files), tmp_path / "out", resize=15)
    assert '"png" was taken for a mask' in report["notes"][-1]
    assert set(pixels_of(infeed.tfrecord(tmp_path / "out")[0]["png"][0]).flat) == {0, 20}
    infeed.convert(tmp_path / "a.tar", tmp_path / "blended", resize=15, types={"png": "image"})
    assert len(set(pixels_of(infeed.tfrecord(tmp_path / "blended")[0]["png"][0]).flat)) > 2
