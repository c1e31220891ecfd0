"""Masks, boxes and mixing, through Python's classes."""

import numpy as np
import pytest

import infeed
from infeed import ops
from support import encode, noise


def through_toml(pipeline):
    again = infeed.Pipeline.from_toml(pipeline.to_toml())
    assert again == pipeline
    return again


def test_masks_boxes_and_their_labels_follow_the_image(write_shard):
    pixels = noise(0, (8, 16, 3))
    record = {
        "image": encode(pixels),
        "mask": encode(pixels[..., 0] % 5),
        "boxes": np.float32([[0, 0, 2, 2], [5, 1, 3, 4]]),
        "classes": [7, 9],
        "names": ["outside", "inside"],
    }
    fields = {
        "image": infeed.Image("image", [ops.CenterCrop(8), ops.RandomHorizontalFlip(p=1)]),
        "mask": infeed.Mask("mask", follows="image", dtype=np.int32),
        "boxes": infeed.Boxes("boxes", follows="image", count=3, format="xywh", normalized=False),
        "classes": infeed.Int("classes", follows="boxes"),
        "names": infeed.Bytes("names", follows="boxes"),
    }
    pipeline = infeed.Pipeline(infeed.tfrecord(write_shard([record])), fields, 1)
    (batch,) = through_toml(pipeline).load()
    np.testing.assert_array_equal(batch["image"][0], pixels[:, 11:3:-1])
    np.testing.assert_array_equal(batch["mask"], batch["image"][..., 0] % 5)
    assert batch["boxes"].tolist() == [[[4, 1, 7, 5], [0] * 4, [0] * 4]]
    assert batch["classes"].tolist() == [[9, -1, -1]]
    assert batch["names"].tolist() == [[b"inside", b"", b""]]


def test_mixing_blends_labels_as_it_blends_pixels(write_shard):
    records = ({"image": bytes([255 * (n % 2)] * 64), "label": n % 2} for n in range(8))
    fields = {
        "image": infeed.RawImage("image", shape=(8, 8, 1), dtype="float32"),
        "label": infeed.Int("label", one_hot=2),
    }
    mix = infeed.Mix(mixup_alpha=1, cutmix_alpha=1)
    pipeline = infeed.Pipeline(infeed.tfrecord(write_shard(records)), fields, 8, mix=mix)
    assert through_toml(pipeline).mix == mix
    (batch,) = pipeline.load()
    np.testing.assert_allclose(batch["label"][:, 1], batch["image"].mean((1, 2, 3)), atol=1e-5)
    assert len(set(batch["label"][:, 1])) > 2


@pytest.mark.parametrize("on_error", ["mask", "substitute"])
def test_a_mosaic_with_too_many_boxes_blames_its_most_crowded_record(write_shard, on_error):
    box = [0.1, 0.1, 0.9, 0.9]
    records = ({"image": encode(noise(n)), "box": box * (1 if n else 8)} for n in range(40))
    fields = {
        "image": infeed.Image("image", [ops.Mosaic(64, center=(0.5, 0.5))]),
        "box": infeed.Boxes("box", "image", 8),
    }
    dataset, limits = infeed.tfrecord(write_shard(records)), {"max_bad_fraction": 1.0}
    loader = infeed.Pipeline(dataset, fields, 4, on_error=on_error, **limits).load()
    with pytest.warns(infeed.InfeedWarning):
        assert len(list(loader)) == 10
    assert [it["id"] for it in loader.bad_records()] == [0]
