"""The published recipes, and what they ask of a pipeline: repeats, one mix a batch, mosaics."""

import collections

import numpy as np
import PIL.Image
import pytest

import infeed
import manual
from converting import smooth
from infeed import ops, recipes
from support import assert_same_batches, encode, pipeline_over
from texts import IDS, ids_of, sentence

CLASSES, BOXES = {"classes": 3}, {"boxes": "box", "format": "xyxy", "count": 8, "size": 64}


def record(number):
    pixels = smooth(60 + number, 90)
    return {
        "image": encode(pixels, "JPEG"),
        "mask": encode(pixels[..., 0] // 64),
        "label": number % 3,
        "box": [0.2, 0.2, 0.9, 0.8],
        "caption": "The cat " * (10 * number + 1),
    }


@pytest.fixture
def dataset(write_shard):
    return infeed.tfrecord(write_shard(map(record, range(8))))


@pytest.mark.parametrize(
    ("recipe", "arguments", "shapes"),
    [
        (recipes.big_vision_vit, CLASSES, {"image": (224, 224, 3), "label": (3,)}),
        (recipes.flax_imagenet, {}, {"image": (224, 224, 3), "label": ()}),
        (recipes.timm, CLASSES, {"image": (3, 224, 224), "label": (3,)}),
        (recipes.timm, CLASSES | {"strong": True}, {"image": (3, 224, 224), "label": (3,)}),
        (recipes.torchvision_classification, CLASSES, {"image": (3, 224, 224), "label": (3,)}),
        (
            recipes.torchvision_classification,
            CLASSES | {"v2": True},
            {"image": (3, 176, 176), "label": (3,)},
        ),
        (recipes.torchvision_segmentation, {}, {"image": (3, 480, 480), "mask": (480, 480)}),
        (recipes.mae, {}, {"image": (3, 224, 224)}),
        (recipes.dinov2, {}, {"global": (2, 3, 224, 224), "local": (8, 3, 96, 96)}),
        (
            recipes.yolo,
            BOXES | {"mixup": 0.5},
            {"image": (3, 64, 64), "boxes": (8, 4), "label": (8,)},
        ),
    ],
)
def test_a_recipe_loads_and_survives_toml(dataset, recipe, arguments, shapes):
    pipeline = recipe(dataset, 4, seed=3, **arguments)
    batch = pipeline.batch_at(1)
    assert {name: it.shape[1:] for name, it in batch.items()} == shapes
    assert pipeline.shuffle and pipeline.seed == 3
    assert_same_batches([batch], [infeed.Pipeline.from_toml(pipeline.to_toml()).batch_at(1)])
    if recipe not in (recipes.mae, recipes.dinov2):
        evaluation = recipe(dataset, 4, train=False, **arguments)
        one, other = evaluation.batch_at(0), evaluation.replace(seed=1).batch_at(0)
        assert one.ids.tolist() == [0, 1, 2, 3]
        np.testing.assert_array_equal(one["image"], other["image"])


def test_the_manuals_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert manual.run("docs/recipes.md")["train"].shapes["label"].shape == (1024, 1000)


def test_repeats_are_augmented_apart_and_lengthen_the_epoch(numbered):
    pipeline = pipeline_over(numbered, 12, shuffle=True, repeats=3, remainder="pad")
    batches = list(pipeline.load())
    assert len(batches) == pipeline.steps_per_epoch == 13
    for batch in batches:
        assert set(collections.Counter(batch.ids[batch.valid]).values()) == {3}
    ids = np.concatenate([batch.ids[batch.valid] for batch in batches])
    assert sorted(ids) == sorted([*range(50)] * 3)
    assert len({image.tobytes() for image in batches[0]["image"]}) > 10
    with pytest.raises(infeed.SpecError, match="repeats was 3 and is now 1"):
        pipeline.replace(repeats=1).load(resume=batches[0].state)
    with pytest.raises(infeed.SpecError, match="its 12 lanes times 3 repeats"):
        pipeline.replace(shuffle=infeed.BlockShuffle())


@pytest.mark.parametrize("is_deferred", [False, True])
def test_a_batch_has_one_mix_on_any_number_of_hosts(numbered, is_deferred):
    plain = pipeline_over(numbered, shuffle=True, epochs=2, repeats=2)
    mix = infeed.Mix(mixup_alpha=1, cutmix_alpha=1, per_batch=True)
    fields = {**plain.fields, "weight": infeed.MixWeight(), "partner": infeed.MixPartner("number")}
    pipeline = plain.replace(mix=mix, fields=fields)
    expected = list(pipeline.load())
    assert all(len(set(batch["weight"])) == 1 for batch in expected)
    assert len({batch["weight"][0] for batch in expected}) > 9
    assert all((it["partner"] != it["number"]).all() for it in expected if it["weight"][0] < 1)
    if is_deferred:
        pipeline = pipeline.map_batches(lambda batch, _: batch, before_mix=True)
    hosts = [pipeline.load(host=(host, 4)) for host in range(4)]
    for whole, *slices in zip(expected, *hosts, strict=True):
        for name in whole:
            np.testing.assert_array_equal(np.concatenate([it[name] for it in slices]), whole[name])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": b"no image"}, "record 5 .*are not a JPEG"),
        ({"image": encode(smooth(9, 9))}, "record 5 .*the crop is 40x40"),
        ({"box": [0.9, 0.2, 0.1, 0.8]}, "record 5 .*ends before it starts"),
    ],
)
@pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")
def test_a_bad_partner_in_a_mosaic_is_the_one_that_is_named(write_shard, change, message):
    shard = write_shard(record(n) | (change if n == 5 else {}) for n in range(6))
    image = infeed.Image("image", [ops.RandomCrop(40), ops.Mosaic(64)])
    fields = {"image": image, "boxes": infeed.Boxes("box", "image", 4)}
    pipeline = infeed.Pipeline(infeed.tfrecord(shard), fields, 5)
    with pytest.raises(infeed.DataError, match=message):
        pipeline.batch_at(0)
    loader = pipeline.replace(on_error="substitute").load()
    assert next(iter(loader)).ids.tolist() == [0, 1, 2, 3, 4]
    assert [bad["id"] for bad in loader.bad_records()] == [5]


def test_thin_and_small_boxes_are_dropped(write_shard):
    boxes = [[0, 0, 1.5, 9], [0, 0, 2, 9], [0, 0, 40, 3], [0, 0, 40, 4]]
    shard = write_shard([record(0) | {"box": np.ravel(boxes).tolist()}])
    limits = {"normalized": False, "min_size": 2, "max_ratio": 10}
    image = infeed.Image("image", shape=(60, 90, 3))
    fields = {"image": image, "boxes": infeed.Boxes("box", "image", 2, **limits)}
    batch = infeed.Pipeline(infeed.tfrecord(shard), fields, 1).batch_at(0)
    assert batch["boxes"].tolist() == [boxes[1::2]]


def test_keypoints_on_an_image_are_swapped_by_a_flip_and_zero_if_unlabelled(write_shard):
    points = {"x": [0.1, 0.5, 0.3, float("nan")], "y": [0.5, 0.25, 0.1, 0.1], "seen": [2, 1, 0, 1]}
    dataset = infeed.tfrecord(write_shard([record(0) | points]))

    def read(count):
        image = infeed.Image("image", [ops.RandomHorizontalFlip(1)], shape=(60, 90, 3))
        keypoints = infeed.Keypoints(list(points), "image", count, flip_pairs=[(0, 1)])
        return infeed.Pipeline(dataset, {"image": image, "points": keypoints}, 1).batch_at(0)

    expected = [[45, 15, 1], [81, 30, 2], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(read(4)["points"][0], expected, atol=1e-4)
    with pytest.raises(infeed.DataError, match="holds 4 numbers, not one for each of 3 keypoints"):
        read(3)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize(
    ("recipe", "shapes"),
    [
        (recipes.siglip, {"image": (224, 224, 3), "tokens": (16,)}),
        (recipes.open_clip, {"image": (3, 224, 224), "tokens": (77,)}),
        (
            recipes.naflex,
            {"patches": (256, 768), "coordinates": (256, 2), "mask": (256,), "tokens": (64,)},
        ),
    ],
)
def test_a_recipe_for_captions_ends_each_with_its_token(dataset, tokenizer, recipe, shapes, train):
    pipeline = recipe(dataset, 8, tokenizer=tokenizer, text="caption", train=train)
    batch = infeed.Pipeline.from_toml(pipeline.to_toml()).batch_at(0)
    assert {name: it.shape[1:] for name, it in batch.items()} == shapes
    assert batch["tokens"][:, :3].tolist() == [[IDS["[CLS]"], IDS["the"], IDS["cat"]]] * 8
    assert (batch["tokens"] == IDS["[SEP]"]).sum(1).tolist() == [1] * 8


def test_maxtexts_rows_are_the_same_from_text_and_from_stored_tokens(write_shard, tokenizer):
    texts = [sentence(n) for n in range(40)]
    dataset = infeed.tfrecord(write_shard({"text": it, "ids": ids_of(it)} for it in texts))
    ours = list(recipes.maxtext(dataset, 2, tokenizer=tokenizer, length=64).load())
    stored = recipes.maxtext(dataset, 2, text="ids", length=64).load()
    for one, other in zip(ours, stored, strict=True):
        assert list(one) == ["inputs", "segments", "positions", "targets"]
        np.testing.assert_array_equal(one["inputs"] * (one["segments"] > 0), other["inputs"])
        has_target = one["targets"][:, :-1] >= 0
        assert (one["targets"][:, :-1] == one["inputs"][:, 1:])[has_target].all()


def test_sdxls_buckets_are_kohyas(dataset, tokenizer):
    sizes = recipes.sdxl(dataset, 1, tokenizers=[]).aspect_buckets.sizes
    assert {(1024, 1024), (1152, 896), (832, 1216), (768, 1344), (1536, 640), (512, 2048)} < {
        *sizes
    }
    assert all(0.9 < height * width / 1024**2 <= 1 for height, width in sizes)
    batch = recipes.sdxl(dataset, 1, tokenizers=[tokenizer] * 2, size=64, train=False).batch_at(0)
    assert batch["image"].shape == (1, 3, 52, 76)
    assert batch["geometry"].tolist() == [[60, 90, 0, 1, 52, 76]]
    assert [batch[name][0, -1] for name in ("tokens", "tokens_2")] == [IDS["[PAD]"], 0]


def test_yolo_turns_a_photo_upright_under_its_boxes():
    upright, exif = np.zeros((64, 32, 3), np.uint8), PIL.Image.Exif()
    upright[8:16, :16], exif[0x112] = 255, 6
    file = encode(np.rot90(upright), exif=exif)
    photo = {"image": file, "box": [0, 1 / 8, 1 / 2, 1 / 4], "label": [0]}
    batch = recipes.yolo(infeed.from_python([photo]), 1, train=False, **BOXES).batch_at(0)
    assert batch["boxes"][0, 0].tolist() == [16, 8, 32, 16]
    assert (batch["image"][0, :, 8:16, 16:32] == 255).all()
