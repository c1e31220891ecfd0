"""Aspect buckets and patches. `tests/pipeline/exactness.rs` has buckets in the reference loop."""

import collections
import io

import numpy as np
import PIL.Image
import pytest

import infeed
import infeed.device
import infeed.jax
from infeed import ops
from support import assert_same_batches, encode, noise, pipeline_bench

SIZES = [(16, 16), (12, 24), (24, 12)]
STORED = [(40, 44), (30, 70), (80, 36), (50, 48), (20, 33)]
BUCKET = [0, 1, 2, 0, 1]


def pixels(n):
    return noise(n, (*STORED[n % 5], 3))


@pytest.fixture
def photos(write_shard):
    return write_shard({"image": encode(pixels(n)), "label": n % 2, "w": n % 3} for n in range(53))


def bucketed(source, steps=(), batch_size=4, fields=None, buckets=None, **settings):
    dataset = source if isinstance(source, infeed.Dataset) else infeed.tfrecord(source)
    fields = {"image": infeed.Image("image", steps)} | (fields or {})
    buckets = infeed.AspectBuckets("image", **{"sizes": SIZES} | (buckets or {}))
    return infeed.Pipeline(dataset, fields, batch_size, aspect_buckets=buckets, **settings)


def resized(array, height, width):
    return np.asarray(PIL.Image.fromarray(array).resize((width, height), PIL.Image.BILINEAR))


def assert_close(ours, theirs):
    assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("shuffle", [False, True, infeed.BlockShuffle(2, 8, 2)])
def test_each_image_comes_once_at_the_nearest_size_as_pillow_makes_it(photos, shuffle):
    fields, buckets = {"geometry": infeed.Geometry("image")}, {"random_crop": True}
    pipeline = bucketed(photos, (), 4, fields, buckets, shuffle=shuffle, remainder="pad", epochs=2)
    assert infeed.Pipeline.from_toml(pipeline.to_toml()) == pipeline
    assert [it["image"].shape for it in pipeline.possible_shapes] == [(4, *it, 3) for it in SIZES]
    assert pipeline.steps_per_epoch == 6 + 6 + 3
    corners = set()
    for epoch in range(2):
        batches = list(pipeline.load(epoch=epoch))
        assert sorted(id for it in batches for id in it.ids[it.valid]) == list(range(53))
        for batch in batches:
            for id, image, geometry in zip(batch.ids[batch.valid], *batch.values(), strict=False):
                (height, width), stored = SIZES[BUCKET[id % 5]], STORED[id % 5]
                scale = max(height / stored[0], width / stored[1])
                whole = resized(pixels(id), *(round(side * scale) for side in stored))
                _, _, top, left, _, _ = geometry
                assert geometry.tolist() == [*stored, top, left, height, width]
                assert_close(image, whole[top : top + height, left : left + width])
                corners.add((top, left))
    assert len(corners) > 4


def test_masks_and_boxes_follow_the_buckets_size(write_shard):
    image = np.zeros((40, 100, 3), np.uint8)
    image[10:30, 30:60] = 255
    record = {
        "image": encode(image),
        "mask": encode(image[..., 0] // 255),
        "box": [30.0, 10, 60, 30],
    }
    fields = {
        "mask": infeed.Mask("mask", "image"),
        "box": infeed.Boxes("box", "image", 1, format="xyxy", normalized=False),
    }
    (batch,) = bucketed(write_shard([record]), [ops.RandomHorizontalFlip(1)], 1, fields).load()
    np.testing.assert_array_equal(batch["mask"], batch["image"][..., 0] > 127)
    np.testing.assert_allclose(batch["box"][0, 0], [9, 3, 18, 9], atol=1e-4)


def test_the_ratio_is_that_of_the_photo_as_it_is_delivered(write_shard):
    exif, file = PIL.Image.Exif(), io.BytesIO()
    exif[0x112] = 6
    PIL.Image.fromarray(noise(0, (20, 40, 3))).save(file, "JPEG", exif=exif)
    shard = write_shard([{"image": file.getvalue()}])
    for upright, size in (False, (12, 24)), (True, (24, 12)):
        fields = {"image": infeed.Image("image", exif_orientation=upright)}
        assert bucketed(shard, fields=fields).batch_at(0)["image"].shape[1:3] == size


def test_a_mistake_in_channels_does_not_spoil_the_ratios(photos, empty_cache):
    with pytest.raises(infeed.DataError, match="set channels=3"):
        bucketed(photos, fields={"image": infeed.Image("image", channels=5)}).load()
    assert {it["image"].shape[1:3] for it in bucketed(photos, on_error="mask").load()} == set(SIZES)


def test_weights_hold_in_every_bucket(photos):
    dataset = infeed.tfrecord(photos)
    light, heavy = dataset.filter("label", equals=0), dataset.filter("label", equals=1)
    for resampled, share in [
        (dataset.weighted("w").samples_per_epoch(520), lambda n: n % 3 * 10),
        (
            infeed.mixture([light.weight(27), heavy.weight(78)]).samples_per_epoch(1050),
            lambda n: 10 + n % 2 * 20,
        ),
    ]:
        pipeline = bucketed(
            resampled, (), 64, {"n": infeed.RecordIndex(of=dataset)}, remainder="pad"
        )
        counts = collections.Counter(n for it in pipeline.load() for n in it["n"][it.valid])
        assert all(abs(counts[n] - share(n)) <= 1 for n in range(53)), counts


@pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")
def test_a_bad_image_that_is_alone_in_its_bucket_gets_a_substitute(write_shard):
    files = [encode(pixels(0))] * 8 + [encode(pixels(1))[:200]]
    pipeline = bucketed(write_shard({"image": it} for it in files), on_error="substitute", epochs=3)
    batches = list(pipeline.load())
    assert sum(it.valid.sum() for it in batches) == 27
    assert_same_batches(pipeline.load(cache="1MiB", prefetch=1), batches)


def test_a_mix_and_functions_before_it_work_at_every_size(photos):
    fields = {"label": infeed.Int("label", one_hot=2)}
    pipeline = bucketed(photos, fields=fields, mix=infeed.Mix(cutmix_alpha=1), shuffle=True)
    assert_same_batches(
        pipeline.map_batches(lambda it, _: it, before_mix=True).load(), pipeline.load()
    )


def test_jax_gets_every_shape_and_a_compiled_step_refuses_them(photos, tmp_path):
    pipeline = bucketed(photos, fields={"label": infeed.Int("label")}, shuffle=True)
    loader = infeed.jax.Loader(pipeline)
    shapes = [batch["image"].shape for batch in loader]
    assert len(shapes) == len(loader) and set(shapes) == {(4, *it, 3) for it in SIZES}
    with pytest.raises(infeed.SpecError, match="possible_shapes"):
        _ = pipeline.shapes

    def step(state, batch):
        return state, {"sum": batch["label"].sum()}

    with pytest.raises(infeed.SpecError, match="a compiled step has one shape"):
        infeed.jax.export_step(step, {"x": np.zeros(1, np.float32)}, pipeline, tmp_path / "no")
    single = pipeline.replace(aspect_buckets=infeed.AspectBuckets("image", SIZES[:1]))
    infeed.jax.export_step(step, {"x": np.zeros(1, np.float32)}, single, tmp_path / "step")
    with pytest.raises(infeed.SpecError, match="a compiled step has one shape"):
        list(infeed.device.Feeder(tmp_path / "step").run(pipeline.load()))
    (tmp_path / "spec.toml").write_text(pipeline.to_toml())
    assert "samples/s" in pipeline_bench(
        tmp_path / "spec.toml", "--device", "none", "--seconds", 0.2
    )


def test_records_that_no_batch_would_hold_are_pointed_out(photos):
    with pytest.warns(infeed.InfeedWarning, match="no epoch delivers the 11 records"):
        assert len(bucketed(photos, batch_size=16, shuffle=True).load()) == 2
    with pytest.raises(infeed.SpecError, match="the fullest bucket has 21 records"):
        bucketed(photos, batch_size=32, shuffle=True).load()
    state = bucketed(photos).state_at(1)
    with pytest.raises(infeed.SpecError, match="aspect_buckets"):
        bucketed(photos, buckets={"sizes": SIZES[:2]}).load(resume=state)
    larger = bucketed(photos, buckets={"sizes": [(2 * h, 2 * w) for h, w in SIZES]})
    np.testing.assert_array_equal(
        next(larger.load(resume=state)).ids, bucketed(photos).batch_at(1).ids
    )


def in_patches(shard, steps=(), batch_size=5, **arguments):
    image = infeed.Image("image", steps, **{"patches": infeed.Patches(4, 20)} | arguments)
    fields = {
        "patches": image,
        "at": infeed.PatchCoordinates("patches"),
        "mask": infeed.TokenMask("patches"),
    }
    return infeed.Pipeline(infeed.tfrecord(shard), fields, batch_size)


def test_patches_are_those_of_pillows_resize_to_the_largest_grid(photos):
    pipeline = in_patches(photos)
    assert infeed.Pipeline.from_toml(pipeline.to_toml()) == pipeline
    batch = pipeline.batch_at(0)
    assert {name: it.shape for name, it in batch.items()} == {
        "patches": (5, 20, 48),
        "at": (5, 20, 2),
        "mask": (5, 20),
    }
    for n, (rows, columns) in enumerate([(4, 5), (3, 6), (6, 3), (5, 4), (4, 5)]):
        count, image = rows * columns, resized(pixels(n), 4 * rows, 4 * columns)
        expected = image.reshape(rows, 4, columns, 12).swapaxes(1, 2).reshape(count, 48)
        assert_close(batch["patches"][n, :count], expected)
        assert batch["at"][n, :count].tolist() == [list(it) for it in np.ndindex(rows, columns)]
        assert batch["mask"][n].tolist() == [patch < count for patch in range(20)]
        assert not batch["patches"][n, count:].any() and not batch["at"][n, count:].any()

    views = in_patches(photos, [ops.Normalize(0.5, 0.5)], views=2).batch_at(0)
    expected = np.where(batch["mask"][..., None], batch["patches"] / 127.5 - 1, 0)
    np.testing.assert_allclose(views["patches"], np.stack([expected] * 2, 1), atol=1e-6)
    np.testing.assert_array_equal(views["mask"], np.stack([batch["mask"]] * 2, 1))


def test_mistakes_name_the_way_out(photos):
    patches = in_patches(photos)
    for make, phrase in [
        (lambda: bucketed(photos, [ops.Resize((8, 8))]), "must keep that"),
        (lambda: bucketed(photos, [ops.RandomDihedral()]), "must keep that"),
        (lambda: bucketed(photos, buckets={"sizes": []}), "from 1 to 1024"),
        (lambda: bucketed(photos, buckets={"sizes": [(8, 0)]}), "at least 1"),
        (lambda: bucketed(photos, buckets={"sizes": [(8, 4), (4, 2)]}), "one ratio"),
        (lambda: bucketed(photos, fields={"image": infeed.Int("label")}), "name of an Image field"),
        (lambda: in_patches(photos, [ops.CenterCrop(4)]), "must keep that"),
        (lambda: in_patches(photos, [ops.Resize(4)]), "must keep that"),
        (lambda: in_patches(photos, layout="NCHW"), "channels last"),
        (lambda: in_patches(photos, patches=infeed.Patches(0, 4)), "size from 1"),
        (lambda: in_patches(photos, [ops.Resize((4, 4))], patches=None), "with patches"),
        (
            lambda: patches.replace(fields={**patches.fields, "m": infeed.Mask("m", "patches")}),
            "only a TokenMask",
        ),
        (lambda: patches.replace(mix=infeed.Mix(mixup_alpha=1), batch_size=4), "cannot be mixed"),
    ]:
        with pytest.raises(infeed.SpecError, match=phrase):
            make()
