"""What `infeed.convert` does to pixels and boxes, against Pillow."""

import io
import json

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import infeed
from converting import pixels_of, read_files, records_by_id, smooth, write_files
from support import encode, noise

CORNERS = [f"image/object/bbox/{corner}" for corner in ["xmin", "ymin", "xmax", "ymax"]]


def converted(tmp_path, files, **options):
    infeed.convert(write_files(tmp_path / "in", files), tmp_path / "out", overwrite=True, **options)
    return records_by_id(tmp_path / "out")


def test_resize_bounds_the_shorter_side_and_leaves_small_images_alone(tmp_path):
    files = {
        "wide.png": encode(smooth(120, 200)),
        "tall.jpg": encode(smooth(900, 600), "JPEG"),
        "small.jpg": encode(smooth(30, 200), "JPEG"),
        "deep.png": encode(np.full((90, 90), 40_001, np.uint16)),
    }
    images = {id: it["image"][0] for id, it in converted(tmp_path, files, resize=60).items()}
    expected = PIL.Image.fromarray(smooth(120, 200)).resize((100, 60), PIL.Image.BILINEAR)
    np.testing.assert_allclose(pixels_of(images["wide.png"]), expected, atol=1)
    assert images["tall.jpg"][:2] == b"\xff\xd8"
    assert pixels_of(images["tall.jpg"]).shape == (90, 60, 3)
    assert images["small.jpg"] == files["small.jpg"]
    np.testing.assert_array_equal(pixels_of(images["deep.png"]), np.full((60, 60), 40_001))

    for record in converted(tmp_path, files, resize=60, square=True).values():
        assert pixels_of(record["image"][0]).shape[:2] == (60, 60)


def test_jpegs_are_as_good_and_as_small_as_pillows(tmp_path):
    pixels = np.asarray(PIL.Image.fromarray(noise(0)).resize((131, 97), PIL.Image.BICUBIC))
    for quality in [50, 94]:
        ours = converted(tmp_path, {"a.png": encode(pixels)}, quality=quality)["a.png"]["image"][0]
        theirs = encode(pixels, "JPEG", quality=quality)
        errors = [np.abs(pixels_of(file) - pixels.astype(int)).mean() for file in (ours, theirs)]
        assert errors[0] < errors[1] * 1.03
        assert len(ours) < len(theirs) * 1.05


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_stay_on_their_pixels_through_exif_and_cropping(tmp_path, orientation):
    pixels = np.zeros((80, 160, 3), np.uint8)
    pixels[10:30, 50:90] = 255
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    photo = encode(pixels, "JPEG", exif=exif, quality=95)
    coco = {
        "images": [
            {"id": 9, "file_name": "a.jpg", "width": 160, "height": 80},
            {"id": 4, "file_name": "b.jpg", "width": 160, "height": 80},
        ],
        "annotations": [
            {"image_id": 9, "category_id": 3, "bbox": [0, 0, 30, 30]},
            {"image_id": 9, "category_id": 18, "bbox": [50, 10, 40, 20], "iscrowd": 1},
        ],
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
    }
    files = {"a.jpg": photo, "b.jpg": photo, "coco.json": json.dumps(coco)}
    records = converted(tmp_path, files, labels=tmp_path / "in/coco.json", resize=40, square=True)
    record = records["a"]

    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(photo)))
    expected = PIL.ImageOps.fit(upright, (40, 40)).convert("L").point(lambda v: v > 127).getbbox()
    found = PIL.Image.open(io.BytesIO(record["image"][0])).convert("L").point(lambda v: v > 127)
    assert found.getbbox() == expected
    assert [40 * value for name in CORNERS for value in record[name]] == pytest.approx(expected)
    assert (record["image/object/class/label"], record["image/object/is_crowd"]) == ([1], [1])
    assert (record["image/width"], records["b"][CORNERS[0]]) == ([40], [])


def test_a_mask_keeps_its_labels(tmp_path, write_shard):
    labels = (noise(0, (40, 40)) > 127).astype(np.uint8) * 20
    mask, file = PIL.Image.fromarray(labels), io.BytesIO()
    mask.putpalette(noise(1, 768).tobytes())
    mask.save(file, "PNG")
    shard = write_shard([{"id": "a", "image": encode(smooth(40, 40)), "mask": file.getvalue()}])
    infeed.convert(shard, tmp_path / "out", resize=15, format="jpeg")
    result = pixels_of(records_by_id(tmp_path / "out")["a"]["mask"][0])
    assert (result.shape, set(result.flat)) == ((15, 15), {0, 20})


def test_files_stack_as_channels(tmp_path):
    cells = [noise(site, (32, 32, 6)) for site in range(2)]
    endings = [f"_w{n}" for n in range(1, 7)]
    files = {
        f"plate/B02_s{site}{ending}.png": encode(cells[site][..., channel])
        for site in range(2)
        for channel, ending in enumerate(endings)
    }
    record = converted(tmp_path, files, stack=endings, format="raw")["plate/B02_s1.png"]
    assert (record["image"], record["image_shape"]) == ([cells[1].tobytes()], [32, 32, 6])

    converted(tmp_path, files, stack=endings)
    pipeline = infeed.Pipeline.from_toml(infeed.inspect(tmp_path / "out")["spec"])
    assert pipeline.batch_at(0)["image"].shape == (2, 32, 32, 6)
    infeed.convert(tmp_path / "out", tmp_path / "back", output_format="folders")
    assert read_files(tmp_path / "back") == files

    with pytest.raises(infeed.DataError, match='lacks "_w2"'):
        converted(tmp_path, {"plate/C03_s0_w1.png": encode(cells[0][..., 0])}, stack=endings)


def test_a_box_in_a_table_moves_and_never_takes_the_image_with_it(tmp_path, write_shard):
    photo = encode(smooth(20, 40))
    files = {"a.png": photo, "t.csv": 'id,bbox,label\na,"[12, 4, 8, 10]",0\n'}
    options = {"resize": 10, "square": True, "box_format": "xywh"}
    record = converted(tmp_path, files, labels=tmp_path / "in/t.csv", **options)["a"]
    assert record["bbox"] == [1, 2, 4, 5]

    shard = write_shard([{"id": "a", "image/encoded": photo, "image/bbox": [0, 0, 5, 5]}])
    infeed.convert(shard, tmp_path / "cropped", **options)
    record = records_by_id(tmp_path / "cropped")["a"]
    assert (len(record["image/encoded"]), record["image/bbox"]) == (1, [0, 0, 0, 0])
