"""Each op against the library that defines it, within the tolerances of docs/ops.md."""

import functools
import runpy

import numpy as np
import PIL.Image
import pytest
import torch
from torchvision.transforms import InterpolationMode, autoaugment, v2
from torchvision.transforms.v2 import functional as F

import infeed
from infeed import ops, recipes
from support import ROOT, encode, noise

MODES = {
    "nearest": InterpolationMode.NEAREST,
    "bilinear": InterpolationMode.BILINEAR,
    "bicubic": InterpolationMode.BICUBIC,
}


def scene():
    """Smooth colours with grain, a few hard edges, and neither black nor white."""
    colours = PIL.Image.fromarray(noise(1, (9, 12, 3))).resize((251, 187), PIL.Image.BICUBIC)
    pixels = np.asarray(colours) // 4 * 3 + noise(2, (187, 251, 3)) // 8 + 9
    pixels[40:90, 60:75] = 240
    return pixels


@pytest.fixture(params=["noise", "scene", "photo"])
def image(request):
    if request.param == "photo":
        path = min((request.getfixturevalue("shared_data") / "photos").glob("*.JPEG"))
        return np.array(PIL.Image.open(path).convert("RGB"))
    return scene() if request.param == "scene" else noise(0, (150, 203, 3))


@pytest.fixture
def run(write_shard):
    """`run(image, op, count)` gives each of `count` results with the parameters that it drew."""

    def results(image, op, count=1):
        shard = write_shard([{"pixels": image.tobytes()}] * count, f"{image.dtype}-{count}.tfrec")
        dtype = None if isinstance(op, ops.Normalize | ops.Standardize) else image.dtype
        field = infeed.RawImage(
            "pixels", [op], shape=image.shape, stored_dtype=image.dtype, dtype=dtype
        )
        pipeline = infeed.Pipeline(infeed.tfrecord(shard), {"image": field}, count)
        drawn = [
            {it["name"]: it["value"] for it in sample["parameters"]}
            for sample in pipeline.samples_at(0)
        ]
        return list(zip(pipeline.batch_at(0)["image"], drawn, strict=True))

    return results


@pytest.fixture
def apply(run):
    return lambda image, op: run(image, op)[0][0]


def on_pillow(function, image, *arguments, **options):
    return np.atleast_3d(function(PIL.Image.fromarray(image), *arguments, **options))


def on_tensor(function, image, *arguments, **options):
    tensor = torch.from_numpy(image.copy()).permute(2, 0, 1)
    return function(tensor, *arguments, **options).permute(1, 2, 0).numpy()


def unit(image):
    return image.astype(np.float32) / 255


def assert_within(ours, theirs, tolerance, share=1.0):
    assert ours.shape == theirs.shape
    distance = np.abs(ours.astype(np.float64) - theirs)
    assert np.mean(distance <= tolerance) >= share, f"up to {distance.max()} apart"


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [64, 256, (224, 224), (33, 400), (16, 21)])
def test_resize(apply, image, size, interpolation):
    ours = apply(image, ops.Resize(size, interpolation))
    # Pillow may take the axes in the other order here, and so clip other overshoots.
    lopsided = (size, interpolation) == ((33, 400), "bicubic")
    for reference in [on_tensor] if lopsided else [on_pillow, on_tensor]:
        assert_within(ours, reference(F.resize, image, size, MODES[interpolation]), 1, 0.999)
    floats = on_tensor(F.resize, unit(image), size, MODES[interpolation])
    assert_within(apply(unit(image), ops.Resize(size, interpolation)), floats, 1e-4)


@pytest.mark.parametrize("size", [(65, 87), (223, 225), (33, 401)])
def test_nearest_resize(apply, image, size):
    # Between odd sides, no centre falls on the boundary of two pixels.
    image = image[:149, :203]
    theirs = on_pillow(F.resize, image, size, InterpolationMode.NEAREST)
    np.testing.assert_array_equal(apply(image, ops.Resize(size, "nearest")), theirs)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resize_without_antialiasing_is_tensorflows(apply, image, interpolation):
    import tensorflow as tf

    for size in (60, 77), (300, 411):
        theirs = tf.image.resize(unit(image), size, interpolation).numpy()
        resize = ops.Resize(size, interpolation, antialias=False)
        assert_within(apply(unit(image), resize), theirs, 1 / 255)
        if interpolation == "bilinear":
            assert_within(apply(image, resize), theirs * 255, 1)


@pytest.mark.parametrize("size", [(64, 80), (256, 300), (16, 21)])
def test_lanczos_and_area(apply, image, size):
    import cv2
    import tensorflow as tf

    theirs = on_pillow(PIL.Image.Image.resize, image, size[::-1], PIL.Image.LANCZOS)
    assert_within(apply(image, ops.Resize(size, "lanczos")), theirs, 1, 0.999)
    theirs = tf.image.resize(unit(image), size, "lanczos3", antialias=True).numpy()
    assert_within(apply(unit(image), ops.Resize(size, "lanczos")), theirs, 2e-4)

    theirs = tf.image.resize(unit(image), size, "area").numpy()
    assert_within(apply(unit(image), ops.Resize(size, "area")), theirs, 2e-4)
    ours = apply(image, ops.Resize(size, "area"))
    assert_within(ours, theirs * 255, 1)
    if size[0] < 150:
        assert_within(ours, cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA), 1)


def test_tensorflows_crops(run, apply, image):
    import tensorflow as tf

    for ours, drawn in run(image, ops.InceptionCrop(96), 8):
        box = [int(drawn[name]) for name in ("top", "left", "height", "width")]
        theirs = tf.image.resize(tf.image.crop_to_bounding_box(image, *box), (96, 96))
        assert_within(ours, theirs.numpy(), 1)

    side = int(0.875 * min(image.shape[:2]))
    top, left = ((length - side + 1) // 2 for length in image.shape[:2])
    middle = tf.image.crop_to_bounding_box(unit(image), top, left, side, side)
    theirs = tf.image.resize(middle, (96, 96), "bicubic").numpy()
    hopeless = ops.InceptionCrop(96, (0.1, 0.2), (1, 1), "bicubic", False, 0.5, 10, 0.875)
    for op in ops.CenterResizedCrop(96, 0.875, "bicubic", antialias=False), hopeless:
        assert_within(apply(unit(image), op), theirs, 1 / 255)


@pytest.mark.parametrize(
    ("name", "arguments"), [("RandomResize", (77, 78)), ("ScaleJitter", ((128, 96), (0.7, 0.7)))]
)
def test_resizes_to_a_drawn_size(apply, image, name, arguments):
    theirs = on_pillow(getattr(v2, name)(*arguments), image)
    canvas = ops.Compose(
        [getattr(ops, name)(*arguments), ops.PadIfSmaller(200), ops.RandomCrop(200)]
    )
    padding = [(0, 200 - length) for length in theirs.shape[:2]]
    assert_within(apply(image, canvas), np.pad(theirs, [*padding, (0, 0)]), 1)


def test_ten_crops(write_shard):
    image, flips = scene(), [ops.Compose([])] * 5 + [ops.RandomHorizontalFlip(1)] * 5
    steps = [ops.PerView(flips), ops.FiveCrop((100, 120))]
    fields = {"image": infeed.RawImage("pixels", steps, shape=image.shape, views=10)}
    dataset = infeed.tfrecord(write_shard([{"pixels": image.tobytes()}]))
    theirs = F.ten_crop(PIL.Image.fromarray(image), [100, 120])
    np.testing.assert_array_equal(
        infeed.Pipeline(dataset, fields, 1).batch_at(0)["image"][0], theirs
    )


def test_pixels_in_tensorflows_serialised_tensors(write_shard):
    import tensorflow as tf

    def read(tensor, **options):
        shard = write_shard([{"x": tf.io.serialize_tensor(tensor).numpy()}])
        field = infeed.RawImage("x", [ops.RandomVerticalFlip(1)], shape=(4, 5, 3), **options)
        return infeed.Pipeline(infeed.tfrecord(shard), {"x": field}, 1).batch_at(0)["x"][0][::-1]

    pixels = noise(0, (4, 5, 3))
    planes, floats = pixels.transpose(2, 0, 1), {"stored_dtype": "float32", "dtype": "float32"}
    np.testing.assert_array_equal(read(pixels), pixels)
    np.testing.assert_array_equal(read(planes.astype(np.int64), stored_layout="NCHW"), pixels)
    np.testing.assert_array_equal(read(tf.cast(pixels, tf.bfloat16), **floats), pixels)
    with pytest.raises(infeed.DataError, match=r"shape \[3, 4, 5\]; check shape and stored_layout"):
        read(planes)


def test_resized_crop(run, image):
    for ours, drawn in run(image, ops.RandomResizedCrop(224), 8):
        box = [int(drawn[name]) for name in ("top", "left", "height", "width")]
        assert_within(ours, on_pillow(F.resized_crop, image, *box, [224, 224]), 1)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("CenterCrop", {"size": (99, 100)}),
        ("CenterCrop", {"size": 97}),
        ("RandomHorizontalFlip", {"p": 1}),
        ("RandomVerticalFlip", {"p": 1}),
        ("Pad", {"padding": (1, 2, 3, 4), "fill": (10, 20, 30)}),
        ("Pad", {"padding": (5, 9), "padding_mode": "edge"}),
        ("Pad", {"padding": 7, "padding_mode": "reflect"}),
        ("Pad", {"padding": 7, "padding_mode": "symmetric"}),
        ("ColorJitter", {"brightness": (1.37, 1.37)}),
        ("ColorJitter", {"brightness": (0.6, 0.6)}),
        ("ColorJitter", {"contrast": (1.8, 1.8)}),
        ("ColorJitter", {"contrast": (0.31, 0.31)}),
        ("ColorJitter", {"saturation": (1.7, 1.7)}),
        ("ColorJitter", {"saturation": (0.2, 0.2)}),
        ("Grayscale", {}),
        ("Grayscale", {"num_output_channels": 3}),
        ("RandomGrayscale", {"p": 1}),
        ("RandomInvert", {"p": 1}),
        ("RandomPosterize", {"bits": 3, "p": 1}),
        ("RandomEqualize", {"p": 1}),
        ("RandomAdjustSharpness", {"sharpness_factor": 1.9, "p": 1}),
        ("RandomAdjustSharpness", {"sharpness_factor": 0.1, "p": 1}),
    ],
)
def test_ops_that_equal_pillow(apply, image, name, arguments):
    op, reference = getattr(ops, name)(**arguments), getattr(v2, name)(**arguments)
    np.testing.assert_array_equal(apply(image, op), on_pillow(reference, image))
    if name not in ("Pad", "RandomEqualize"):
        assert_within(apply(unit(image), op), on_tensor(reference, unit(image)), 2e-4)


def test_solarize_and_autocontrast(apply, image):
    solarized = apply(image, ops.RandomSolarize(100, p=1))
    np.testing.assert_array_equal(solarized, on_pillow(F.solarize, image, 100))
    for reference in on_pillow, on_tensor:
        assert_within(apply(image, ops.RandomAutocontrast(1)), reference(F.autocontrast, image), 1)


@pytest.mark.parametrize("turn", [-0.5, -0.13, 0.01, 0.4])
def test_hue(apply, image, turn):
    op = ops.ColorJitter(hue=(turn, turn))
    assert_within(apply(image, op), on_tensor(F.adjust_hue, image, turn), 1)
    assert_within(apply(unit(image), op), on_tensor(F.adjust_hue, unit(image), turn), 1e-5)


def test_hsv_gains(run, image):
    import cv2

    def theirs(pixels, drawn, turn, white):
        hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV).astype(np.float32)
        hsv[..., 0] = (hsv[..., 0] + drawn["hue"] * turn) % turn
        hsv[..., 1:] = np.minimum(hsv[..., 1:] * [drawn["saturation"], drawn["value"]], white)
        return cv2.cvtColor(hsv.astype(pixels.dtype), cv2.COLOR_HSV2RGB)

    for ours, drawn in run(image, ops.RandomHSV(0.1), 8):
        assert_within(ours, theirs(unit(image), drawn, 360, 1) * 255, 2)
        # OpenCV's bytes have only 180 hues.
        coarse = theirs(image, drawn, 180, 255)
        assert_within(ours, coarse, 16)
        assert np.abs(ours - coarse.astype(int)).mean() < 3
    for ours, drawn in run(unit(image), ops.RandomHSV(0.1), 4):
        assert_within(ours, theirs(unit(image), drawn, 360, 1), 1e-3)


@pytest.mark.parametrize(("kernel", "sigma"), [(3, 0.8), ((9, 5), 3.0), (23, 1.1)])
def test_blur(apply, image, kernel, sigma):
    for pixels, tolerance in (image, 1), (unit(image), 1e-5):
        theirs = on_tensor(v2.GaussianBlur(kernel, sigma), pixels)
        assert_within(apply(pixels, ops.GaussianBlur(kernel, sigma)), theirs, tolerance)


def test_normalize_and_standardize(apply, image):
    import tensorflow as tf

    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    theirs = on_tensor(F.normalize, unit(image), mean, std)
    assert_within(apply(image, ops.Normalize(mean, std)), theirs, 1e-5)
    theirs = tf.image.per_image_standardization(image).numpy()
    assert_within(apply(image, ops.Standardize(per_channel=False)), theirs, 1e-4)


def test_erasing(run, image):
    for ours, drawn in run(image, ops.RandomErasing(p=1, value=77), 4):
        box = [int(drawn[name]) for name in ("top", "left", "height", "width")]
        np.testing.assert_array_equal(ours, on_tensor(F.erase, image, *box, torch.tensor(77)))


def inner(warp, image):
    """The pixels of a warped image that come from at least two pixels inside its edge."""
    inside = np.pad(np.full_like(image[3:-3, 3:-3], 255), [(3, 3), (3, 3), (0, 0)])
    return on_pillow(warp, inside, interpolation=InterpolationMode.NEAREST)[..., 0] > 0


def assert_warped_alike(ours, warp, image, interpolation):
    theirs = on_pillow(warp, image, interpolation=MODES[interpolation])
    if interpolation == "nearest":
        assert_within(ours, theirs, 0, 0.99)
    else:
        assert_within(ours[inner(warp, image)], theirs[inner(warp, image)], 1)


@pytest.mark.parametrize("center", [None, (40, 70)])
@pytest.mark.parametrize("interpolation", MODES)
def test_affine(run, image, interpolation, center):
    op = ops.RandomAffine(180, (0.1, 0.2), (0.7, 1.4), (-20, 20, -9, 9), interpolation, 0, center)
    for ours, drawn in run(image, op, 4):
        warp = functools.partial(
            F.affine,
            angle=drawn["angle"],
            translate=[drawn["translate_x"], drawn["translate_y"]],
            scale=drawn["scale_x"],
            shear=[drawn["shear_x"], drawn["shear_y"]],
            center=center,
        )
        assert_warped_alike(ours, warp, image, interpolation)
        if interpolation == "bilinear":
            assert_within(ours, on_tensor(warp, image, interpolation=MODES["bilinear"]), 1)


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("interpolation", MODES)
def test_rotation(apply, image, interpolation, expand):
    for angle in 17, -128.5, 180:
        ours = apply(image, ops.RandomRotation((angle, angle), interpolation, expand, fill=9))
        warp = functools.partial(F.rotate, angle=angle, expand=expand)
        if interpolation == "nearest":
            warp = functools.partial(warp, fill=9)
        assert_warped_alike(ours, warp, image, interpolation)


@pytest.mark.parametrize(
    "policy",
    [ops.RandAugment(1, 13, interpolation="nearest"), ops.TrivialAugmentWide(31, "nearest")],
)
def test_each_change_of_a_policy(run, policy):
    image, seen = scene(), set()
    for ours, drawn in run(image, policy, 120):
        ((name, magnitude),) = drawn.items()
        theirs = on_pillow(autoaugment._apply_op, image, name, magnitude, MODES["nearest"], None)
        if name.startswith(("Shear", "Rotate")):
            assert_within(ours, theirs, 0, 0.98)
        else:
            assert_within(ours, theirs, name == "AutoContrast")
        seen.add(name)
    assert len(seen) == 14


@pytest.mark.parametrize("policy", ["imagenet", "cifar10", "svhn"])
def test_autoaugment(write_shard, policy):
    image = scene()
    field = infeed.RawImage("pixels", [ops.AutoAugment(policy, "nearest")], shape=image.shape)
    dataset = infeed.tfrecord(write_shard([{"pixels": image.tobytes()}] * 60))
    pipeline = infeed.Pipeline(dataset, {"image": field}, 60)
    for ours, sample in zip(pipeline.batch_at(0)["image"], pipeline.samples_at(0), strict=True):
        theirs, changes = image, [(it["name"], it["value"]) for it in sample["parameters"][1:]]
        for change in changes:
            theirs = on_pillow(autoaugment._apply_op, theirs, *change, MODES["nearest"], None)
        # A second change can magnify the level or the pixel by which the first one differs.
        if not any(name.startswith(("Auto", "Shear", "Rotate")) for name, _ in changes[:-1]):
            assert_within(ours, theirs, 1, 0.9)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_each_change_of_timms_randaugment(run, interpolation):
    from timm.data.auto_augment import NAME_TO_OP

    image, seen = scene(), set()
    policy = ops.TimmRandAugment(1, 7, 3, p=1, interpolation=interpolation)
    for ours, drawn in run(image, policy, 120):
        ((name, amount),) = drawn.items()
        function = NAME_TO_OP[name + "Rel" * name.startswith("Translate")]
        amounts = [int(amount) if name.startswith(("Poster", "Solar")) else amount]
        amounts *= name not in ("AutoContrast", "Equalize", "Invert")

        def change(pixels, interpolation=MODES[interpolation], fill=128, on=(function, amounts)):
            resample = PIL.Image.Resampling[interpolation.name]
            return on[0](pixels, *on[1], resample=resample, fillcolor=(fill,) * 3)

        theirs = on_pillow(change, image)
        if name.startswith(("Shear", "Translate", "Rotate")):
            inside = inner(functools.partial(change, fill=0), image)
            assert_within(ours[inside], theirs[inside], 1)
            assert_within(ours, theirs, 1, 0.94)
        else:
            assert_within(ours, theirs, name == "AutoContrast")
        seen.add(name)
    assert len(seen) == 15


@pytest.mark.parametrize("magnitude", [3.5, 10, 15])
def test_each_change_of_big_visions_randaugment(run, magnitude):
    import tensorflow as tf

    module = runpy.run_path(ROOT / "benches" / "peers" / "tf_randaugment.py")
    image, seen, amounts = scene(), set(), module["amounts"](magnitude)
    for ours, drawn in run(image, ops.BigVisionRandAugment(1, magnitude), 130):
        name, amount = next(iter(drawn.items()))
        assert abs(amount) == pytest.approx(amounts[name])
        seen.add(name)
        if name == "Cutout":
            box = [int(drawn[side]) for side in ("top", "left", "height", "width")]
            assert amount <= min(box[2:]) and max(box[2:]) <= 2 * amount
            np.testing.assert_array_equal(ours, on_tensor(F.erase, image, *box, torch.tensor(128)))
            continue
        theirs = module["CHANGES"][name](tf.constant(image), amount).numpy()
        if name.startswith(("Shear", "Rotate")):
            assert_within(ours, theirs, 0, 0.99)
        else:
            assert_within(ours, theirs, 2 * (name in ("AutoContrast", "Color", "Sharpness")))
    assert len(seen) == 16


def test_whole_recipes_evaluate_as_their_originals_do(write_shard, image):
    from timm.data import create_transform
    from torchvision.models import ResNet50_Weights

    dataset = infeed.tfrecord(write_shard([{"image": encode(image), "label": 0}]))
    for recipe, options, theirs in [
        (recipes.timm, {}, create_transform(224, interpolation="bicubic")),
        (recipes.torchvision_classification, {}, ResNet50_Weights.IMAGENET1K_V1.transforms()),
        (
            recipes.torchvision_classification,
            {"v2": True},
            ResNet50_Weights.IMAGENET1K_V2.transforms(),
        ),
    ]:
        ours = recipe(dataset, 1, classes=2, train=False, **options).batch_at(0)["image"][0]
        assert_within(ours, theirs(PIL.Image.fromarray(image)).numpy(), 1.01 / 255 / 0.224, 0.999)
