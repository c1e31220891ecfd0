"""Views, images that follow others, shared decodes, and what ops learn from the record."""

import numpy as np
import pytest

import infeed
from infeed import ops
from support import encode, noise, sideways_jpeg


def coordinates(height, width):
    """Each pixel holds its own row and column."""
    return np.stack([*np.indices((height, width)), np.zeros((height, width))], -1).astype(np.uint8)


@pytest.fixture
def first_batch(write_shard):
    def read(records, **fields):
        dataset = infeed.tfrecord(write_shard(records))
        return infeed.Pipeline(dataset, fields, len(records)).batch_at(0)

    return read


def test_each_view_draws_anew_and_takes_its_followers_along(first_batch):
    pixels = coordinates(40, 50)
    record = {"image": encode(pixels), "mask": encode(pixels[..., 0]), "box": [20, 15, 30, 25]}
    batch = first_batch(
        [record | {"name": "it"}] * 2,
        image=infeed.Image("image", [ops.RandomCrop(32)], views=6),
        mask=infeed.Mask("mask", "image"),
        box=infeed.Boxes("box", "image", 2, normalized=False),
        name=infeed.Bytes("name", follows="box"),
        geometry=infeed.Geometry("image"),
    )
    assert batch["image"].shape == (2, 6, 32, 32, 3)
    top, left = batch["image"][:, :, 0, 0, 0], batch["image"][:, :, 0, 0, 1]
    assert len(set(zip(top.flat, left.flat, strict=True))) > 9
    np.testing.assert_array_equal(batch["mask"], batch["image"][..., 0])
    np.testing.assert_array_equal(batch["box"][:, :, 0, :2], np.stack([20 - left, 15 - top], -1))
    np.testing.assert_array_equal(batch["geometry"][..., 2:4], np.stack([top, left], -1))
    assert batch["name"].tolist() == [[[b"it", b""]] * 6] * 2
    assert batch.preview().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("format", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {})],
)
def test_a_shared_decode_changes_no_byte(write_shard, format, options):
    images = [encode(noise(n, (150, 170 + n, 3)), format, **options) for n in range(4)]
    dataset = infeed.tfrecord(write_shard({"image": image} for image in images))
    fields = {
        "large": infeed.Image("image", [ops.RandomResizedCrop(32, (0.3, 1))]),
        "floats": infeed.Image("image", [ops.RandomResizedCrop(24), ops.Normalize(0.5, 0.5)]),
        "grey": infeed.Image("image", [ops.RandomCrop(90)], channels=1),
        "small": infeed.Image("image", [ops.RandomCrop(60)]),
    }
    together = infeed.Pipeline(dataset, fields, 4).batch_at(0)
    for name, field in fields.items():
        alone = infeed.Pipeline(dataset, {name: field}, 4).batch_at(0)
        np.testing.assert_array_equal(together[name], alone[name], name)


@pytest.mark.parametrize(("side", "decodes"), [(200, 1), (8, 5)])
def test_a_decode_is_shared_only_where_that_is_cheaper(write_shard, side, decodes):
    shard = write_shard([{"image": encode(noise(0, (300, 400, 3)), "JPEG")}])
    fields = {"image": infeed.Image("image", [ops.FiveCrop(side)], views=5)}
    loader = infeed.Pipeline(infeed.tfrecord(shard), fields, 1).load()
    list(loader)
    assert loader.stats()["seek_hits"] + loader.stats()["seek_misses"] == decodes


def test_a_pair_gets_one_geometry_and_colours_of_its_own(first_batch):
    cover = noise(0, (30, 40, 3))
    record = {"cover": encode(cover), "stego": (cover ^ 1).tobytes()}
    steps = [ops.RandomCrop(24), ops.Invert(), ops.RandomDihedral()]
    batch = first_batch(
        [record] * 8,
        stego=infeed.RawImage("stego", shape=cover.shape, follows="cover"),
        cover=infeed.Image("cover", steps),
    )
    np.testing.assert_array_equal(batch["stego"], ~batch["cover"] ^ 1)


def test_a_pair_cannot_share_a_normalised_fill(first_batch):
    leader = infeed.Image("a", [ops.Normalize(0.5, 0.5), ops.Pad(1)], shape=(24, 32, 3))
    with pytest.raises(infeed.SpecError, match="normalise both images last"):
        first_batch([{"a": encode(noise(0))}], a=leader, b=infeed.Image("a", follows="a"))


def test_a_fill_is_a_level_in_ycbcr_too(first_batch):
    padded = [ops.CenterCrop(8), ops.Pad(2, 114)]
    batch = first_batch(
        [{"image": encode(noise(0), "JPEG")}],
        ycbcr=infeed.Image("image", padded, colorspace="ycbcr"),
        its_rgb=infeed.Image("image", follows="ycbcr"),
        rgb=infeed.Image("image", padded),
        its_ycbcr=infeed.Image("image", follows="rgb", colorspace="ycbcr"),
    )
    for pixels in batch.values():
        np.testing.assert_allclose(pixels[0, 0], 114, rtol=1e-6)


def test_a_high_resolution_follows_a_low_one(first_batch):
    low = noise(0, (20, 26, 3))
    high = low.repeat(3, 0).repeat(3, 1)
    steps = [ops.RandomCrop(16, padding=3, fill=7), ops.RandomDihedral()]
    fields = {
        "low": infeed.Image("low", steps),
        "high": infeed.Image("high", follows="low", scale=3),
    }
    batch = first_batch([{"low": encode(low), "high": encode(high)}] * 8, **fields)
    np.testing.assert_array_equal(batch["high"], batch["low"].repeat(3, 1).repeat(3, 2))
    with pytest.raises(infeed.DataError, match=r"is 59x78 and .* is 20x26, but scale is 3"):
        first_batch([{"low": encode(low), "high": encode(high[1:])}], **fields)


def test_masks_must_match_their_image_and_its_boxes(first_batch):
    small, fitting = encode(noise(0, (2, 3))), encode(noise(0, (24, 32)))
    record = {"image": encode(noise(0)), "box": [0, 0, 1, 1], "one": small, "two": [fitting] * 2}
    fields = {"image": infeed.Image("image", [CROP]), "box": infeed.Boxes("box", "image", 2)}
    for mask, message in [
        (infeed.Mask("one", "image"), "the mask is 2x3 but its image is 24x32"),
        (infeed.Mask("one", "box"), "the mask is 2x3 but its image is 24x32"),
        (infeed.Mask("two", "box"), "holds 2 masks, but there are 1 boxes"),
    ]:
        with pytest.raises(infeed.DataError, match=message):
            first_batch([record], **fields, mask=mask)


def test_the_geometry_is_the_crop_of_the_resized_and_flipped_image(first_batch):
    record = {"image": encode(coordinates(60, 160))}
    steps = [ops.Resize(30), ops.RandomHorizontalFlip(), ops.RandomCrop((24, 28))]
    batch = first_batch(
        [record] * 16, image=infeed.Image("image", steps), geometry=infeed.Geometry("image")
    )
    for image, geometry in zip(batch["image"].astype(int), batch["geometry"], strict=True):
        (y, x, _), is_flipped = image[2, 2] // 2, image[0, 0, 1] > image[0, -1, 1]
        assert geometry.tolist() == [60, 160, y - 2, (79 - x if is_flipped else x) - 2, 24, 28]


def test_each_record_is_normalised_by_its_own_statistics(first_batch):
    pixels, shape = noise(0, (4, 5, 2)), (4, 5, 2)
    statistics = [([10.0, 99.5], [3]), ([200.0, 0.0], [50])]
    records = [{"image": pixels.tobytes(), "mean": m, "std": s} for m, s in statistics]
    field = infeed.RawImage("image", [ops.NormalizeByFeatures("mean", "std", 255)], shape=shape)
    expected = [(pixels - np.array(mean)) / std for mean, std in statistics]
    np.testing.assert_allclose(first_batch(records, image=field)["image"], expected, atol=1e-4)
    for change, message in [
        ({"std": [0]}, 'feature "std" holds a deviation that is not above zero'),
        ({"mean": [1.0, 2.0, 3.0]}, 'feature "mean" has 3 values but the image has 2'),
        ({"mean": [float("nan")]}, 'feature "mean" must be finite'),
    ]:
        with pytest.raises(infeed.DataError, match=message):
            first_batch([records[0] | change], image=field)


def test_ops_apply_to_pixels_in_a_list_of_numbers(first_batch):
    pixels, flip = noise(0, (4, 5, 3)), [ops.RandomHorizontalFlip(1)]
    planes = (pixels / 256).transpose(2, 0, 1)
    record = {"ints": pixels.ravel().tolist(), "floats": planes.ravel().tolist()}
    as_floats = {"stored_dtype": "float32", "stored_layout": "NCHW", "dtype": "float32"}
    batch = first_batch(
        [record],
        ints=infeed.RawImage("ints", flip, shape=pixels.shape),
        floats=infeed.RawImage("floats", flip, shape=pixels.shape, **as_floats),
    )
    np.testing.assert_array_equal(batch["ints"][0], pixels[:, ::-1])
    np.testing.assert_array_equal(batch["floats"][0], pixels[:, ::-1] / 256)
    for values, message in [
        ([0.5] * 4, "holds floats; set stored_dtype"),
        ([1, 2, 3], "holds 3 numbers, not 2x2x1"),
        ([1, 2, 3, 256], "256 does not fit uint8"),
    ]:
        with pytest.raises(infeed.DataError, match=message):
            first_batch([{"x": values}], x=infeed.RawImage("x", shape=(2, 2, 1)))


CROP = ops.CenterCrop(8)
LEADER, MOSAIC = infeed.Image("a", [CROP]), infeed.Image("a", [ops.Mosaic(8)])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([infeed.Image("a", [CROP], views=0)], "views must be at least 1"),
        ([infeed.Image("a", [ops.FiveCrop(8)], views=4)], "set views=5"),
        ([infeed.Image("a", [CROP], scale=2)], "set follows"),
        ([LEADER, infeed.Image("b", follows="0", views=2)], "leave views out"),
        ([LEADER, infeed.Image("b", follows="0"), infeed.Mask("c", "1")], "follow the other one"),
        ([LEADER, infeed.Image("b", [ops.Mosaic(8)], follows="0")], "move them there"),
        ([LEADER, infeed.Keypoints("b", "0", 2, flip_pairs=[(0, 2)])], "names point 2"),
        ([infeed.Image("a", [ops.RandomIoUCrop(), CROP])], "add Boxes that follow it"),
        ([infeed.Image("a", [CROP, ops.MixUp()])], "or use the pipeline's mix"),
        (
            [infeed.Image("a", [CROP, ops.MixUp()]), infeed.Mask("b", "0")],
            "let it follow the boxes",
        ),
        ([infeed.Image("a", [ops.Compose([ops.Mosaic(8)])])], "cannot be inside Compose"),
        ([infeed.Image("a", [ops.Mosaic(8)] * 4)], "more than 64 records"),
        ([infeed.Image("a", [CROP, ops.RandomRotation(9, "area")])], "are for resizes"),
        ([MOSAIC, infeed.Geometry("0")], "made of several records"),
        ([MOSAIC, infeed.Keypoints("b", "0", 2)], "let it follow the boxes"),
    ],
)
def test_what_cannot_work_is_refused_with_a_way_out(fields, message):
    with pytest.raises(infeed.SpecError, match=message):
        infeed.Pipeline(infeed.tfrecord("absent"), {str(n): it for n, it in enumerate(fields)}, 2)


@pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")
@pytest.mark.parametrize(("more", "repeats"), [([ops.Mosaic(8)], 1), ([], 4)])
def test_mosaics_and_repeats_tolerate_as_many_bad_records(write_shard, more, repeats):
    def run(bad):
        good = encode(noise(0, (8, 8, 3)))
        shard = write_shard([{"image": b"?" if n < bad else good} for n in range(200)])
        fields = {"image": infeed.Image("image", [ops.Resize((8, 8)), *more])}
        settings = {"shuffle": True, "on_error": "mask", "repeats": repeats}
        return list(infeed.Pipeline(infeed.tfrecord(shard), fields, 8, **settings).load())

    assert len(run(6)) == 25 * repeats
    with pytest.raises(infeed.DataError, match="11 records were bad"):
        run(30)


def test_a_follower_is_turned_upright_with_its_leader(first_batch):
    batch = first_batch(
        [{"image": sideways_jpeg(noise(0, (32, 32, 3)))}],
        image=infeed.Image("image", [ops.RandomCrop(16)], exif_orientation=True),
        follower=infeed.Image("image", follows="image"),
    )
    np.testing.assert_array_equal(batch["follower"], batch["image"])


def test_a_larger_follower_is_padded_in_line_with_its_leader_or_refused(first_batch):
    def enlarged(pixels):
        return pixels.repeat(4, -3).repeat(4, -2)

    def padded(mode):
        return first_batch(
            [{"low": encode(noise(0)), "high": encode(enlarged(noise(0)))}] * 8,
            low=infeed.Image("low", [ops.RandomCrop(24, padding=4, padding_mode=mode)]),
            high=infeed.Image("high", follows="low", scale=4),
        )

    for batch in map(padded, ["constant", "edge", "symmetric"]):
        np.testing.assert_array_equal(batch["high"], enlarged(batch["low"]))
    with pytest.raises(infeed.SpecError, match='use "symmetric"'):
        padded("reflect")
