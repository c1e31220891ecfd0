"""Random parameters against those that torchvision, timm and TensorFlow draw."""

import collections
import math
import random

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import autoaugment, v2

import infeed
from infeed import ops

COUNT = 3000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)


@pytest.fixture
def draw(write_shard):
    """`draw(op, size)` gives the parameters that an op draws for each of many images."""

    def parameters(op, size=(90, 120)):
        shard = write_shard([{"pixels": bytes(math.prod(size))}] * 100)
        field = infeed.RawImage("pixels", [op], shape=(*size, 1))
        dataset = infeed.tfrecord([shard] * (COUNT // 100))
        samples = infeed.Pipeline(dataset, {"image": field}, COUNT).samples_at(0)
        return [{it["name"]: it["value"] for it in sample["parameters"]} for sample in samples]

    return parameters


def their_draws(transform, size=(90, 120)):
    image = torch.zeros(1, *size)
    return [transform.make_params([image]) for _ in range(COUNT)]


def assert_alike(ours, theirs):
    """Kolmogorov and Smirnov's test for two samples, at a level of 1 in 10,000."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(sample, points, "right") / len(sample) for sample in (ours, theirs)]
    assert np.abs(below[0] - below[1]).max() < 2.23 * math.sqrt(1 / len(ours) + 1 / len(theirs))


def assert_same_boxes(ours, theirs, their_names=("top", "left", "height", "width")):
    boxes = [
        np.array([[box[name] for name in names] for box in drawn], dtype=float).T
        for drawn, names in [(ours, ("top", "left", "height", "width")), (theirs, their_names)]
    ]
    measures = [[*box, box[2] * box[3], box[2] / box[3]] for box in boxes]
    for one, other in zip(*measures, strict=True):
        assert_alike(one, other)


@pytest.mark.parametrize("size", [(90, 120), (200, 30), (8, 300)])
def test_resized_crops(draw, size):
    ours = draw(ops.RandomResizedCrop(8), size)
    assert_same_boxes(ours, their_draws(v2.RandomResizedCrop(8), size))


def test_padded_crops(draw):
    arguments = {"size": (100, 110), "padding": 2, "pad_if_needed": True}
    assert_same_boxes(draw(ops.RandomCrop(**arguments)), their_draws(v2.RandomCrop(**arguments)))


def test_erased_boxes(draw):
    ours = [drawn for drawn in draw(ops.RandomErasing()) if drawn["applied"]]
    assert len(ours) / COUNT == pytest.approx(0.5, abs=0.04)
    assert_same_boxes(ours, their_draws(v2.RandomErasing()), "ijhw")


def test_affine_parameters(draw):
    arguments = 30, (0.05, 0.2), (0.8, 1.3), (-9, 4, 0, 7)
    ours = [list(drawn.values()) for drawn in draw(ops.RandomAffine(*arguments))]
    theirs = [
        [drawn["angle"], *drawn["translate"], drawn["scale"], drawn["scale"], *drawn["shear"]]
        for drawn in their_draws(v2.RandomAffine(*arguments))
    ]
    for one, other in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert_alike(one, other)


def test_normal_affine_parameters(draw):
    ours = draw(ops.RandomAffine(30, scale=(0.9, 1.3), distribution="normal"))
    for name, mean, std in ("angle", 0, 30), ("scale_x", 1.1, 0.2):
        assert_alike([drawn[name] for drawn in ours], (torch.randn(COUNT) * std + mean).numpy())


def test_jitter_amounts_and_order(draw):
    arguments = 0.4, 1.5, (0.2, 0.9), 0.1
    ours, theirs = draw(ops.ColorJitter(*arguments)), their_draws(v2.ColorJitter(*arguments))
    for name in "brightness", "contrast", "saturation", "hue":
        assert_alike([it[name] for it in ours], [it[f"{name}_factor"] for it in theirs])
    orders = collections.Counter(tuple(drawn) for drawn in ours)
    assert list(orders.values()) == pytest.approx([COUNT / 24] * 24, rel=0.35)


def test_blur_widths(draw):
    theirs = [drawn["sigma"][0] for drawn in their_draws(v2.GaussianBlur(3))]
    assert_alike([drawn["sigma"] for drawn in draw(ops.GaussianBlur(3))], theirs)


def test_dihedral_cases(draw):
    cases = collections.Counter(tuple(it.values()) for it in draw(ops.RandomDihedral(), (4, 4)))
    assert list(cases.values()) == pytest.approx([COUNT / 8] * 8, rel=0.2)


@pytest.mark.parametrize(
    ("name", "arguments"), [("RandAugment", {"num_ops": 1}), ("TrivialAugmentWide", {})]
)
def test_policies(draw, monkeypatch, name, arguments):
    ours, theirs = collections.defaultdict(list), collections.defaultdict(list)
    monkeypatch.setattr(
        autoaugment, "_apply_op", lambda _, change, size, **__: theirs[change].append(size)
    )
    policy = getattr(autoaugment, name)(**arguments)
    for drawn in draw(getattr(ops, name)(**arguments)):
        ((change, size),) = drawn.items()
        ours[change].append(size)
        policy(torch.zeros(1, 90, 120, dtype=torch.uint8))
    assert ours.keys() == theirs.keys()
    for change, sizes in theirs.items():
        assert len(ours[change]) == pytest.approx(COUNT / 14, rel=0.3)
        # torchvision drops the fraction of a shift later, as it applies it.
        expected = np.trunc(sizes) if change.startswith("Translate") else np.array(sizes)
        assert_alike(np.round(ours[change], 3), expected.round(3))


def assert_same_changes(ours, theirs):
    """Each is a list of a change's name and amount, from `COUNT` images."""
    assert {name for name, _ in ours} == {name for name, _ in theirs}
    for name in {name for name, _ in theirs}:
        one, other = ([round(it[1], 3) for it in all if it[0] == name] for all in (ours, theirs))
        assert abs(len(one) - len(other)) < 4 * math.sqrt(len(one) + len(other)), name
        assert_alike(one, other)


@pytest.mark.parametrize("size", [(90, 120), (200, 30), (9, 300)])
@pytest.mark.parametrize(("covered", "attempts"), [(0, 100), (0.3, 2)])
def test_inception_crops(draw, size, covered, attempts):
    import tensorflow as tf

    def their_draw(seed):
        corner, sides, _ = tf.image.stateless_sample_distorted_bounding_box(
            (*size, 1), [[[0, 0, 1, 1.0]]], (seed, 0), covered, max_attempts=attempts
        )
        box = [*corner.numpy()[:2], *sides.numpy()[:2]]
        return dict(zip(("top", "left", "height", "width"), box, strict=True))

    ours = draw(ops.InceptionCrop(8, min_object_covered=covered, max_attempts=attempts), size)
    assert_same_boxes(ours, [their_draw(seed) for seed in range(COUNT)])


def test_drawn_sizes_and_zooms(draw):
    def then_fixed(op):
        return draw(ops.Compose([op, ops.Resize((4, 4))]))

    theirs = [it["size"][0] for it in their_draws(v2.RandomResize(20, 30))]
    assert_alike([it["size"] for it in then_fixed(ops.RandomResize(20, 30))], theirs)
    theirs = [it["size"][1] for it in their_draws(v2.ScaleJitter((60, 60)))]
    assert_alike([int(60 * it["scale"]) for it in then_fixed(ops.ScaleJitter(60))], theirs)
    ours = [it for it in then_fixed(ops.RandomZoomOut()) if it["applied"]]
    assert len(ours) / COUNT == pytest.approx(0.5, abs=0.04)
    theirs = np.transpose([it["padding"] for it in their_draws(v2.RandomZoomOut())])
    for name, pixels in zip(("left", "top", "right", "bottom"), theirs, strict=True):
        assert_alike([it[name] for it in ours], pixels)


def test_ssds_crops_and_the_boxes_that_they_keep(write_shard):
    boxes = np.array([[10, 10, 70, 60], [50, 30, 115, 85], [90, 5, 110, 25]])
    record = {"pixels": bytes(90 * 120), "boxes": boxes.ravel().tolist(), "labels": [0, 1, 2]}
    steps = [ops.RandomIoUCrop(), ops.Resize((4, 4))]
    fields = {
        "image": infeed.RawImage("pixels", steps, shape=(90, 120, 1)),
        "boxes": infeed.Boxes("boxes", "image", 3, normalized=False),
        "labels": infeed.Int("labels", follows="boxes"),
    }
    pipeline = infeed.Pipeline(infeed.tfrecord([write_shard([record] * 100)] * 10), fields, 1000)
    ours = [{it["name"]: it["value"] for it in at["parameters"]} for at in pipeline.samples_at(0)]
    tensor = tv_tensors.BoundingBoxes(boxes * 1.0, format="XYXY", canvas_size=(90, 120))
    theirs = [v2.RandomIoUCrop().make_params([tensor]) for _ in range(600)]
    assert np.mean([not it for it in ours]) == pytest.approx(
        np.mean([not it for it in theirs]), abs=0.07
    )
    assert_same_boxes([it for it in ours if it], [it for it in theirs if it])
    x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
    for drawn, labels in zip(ours, pipeline.batch_at(0)["labels"], strict=True):
        top, left, height, width = drawn.values() or (0, 0, 90, 120)
        is_kept = (left < x) & (x < left + width) & (top < y) & (y < top + height)
        assert labels[labels >= 0].tolist() == np.flatnonzero(is_kept).tolist()


def test_hsv_gains(draw):
    ours = draw(ops.RandomHSV())
    for name, middle, most in ("hue", 0, 0.015), ("saturation", 1, 0.7), ("value", 1, 0.4):
        assert_alike([it[name] for it in ours], middle + most * np.random.uniform(-1, 1, COUNT))


@pytest.fixture
def draw_changes(write_shard):
    """Like `draw`, but gives every name and value in one list, since names may repeat."""

    def changes(op):
        field = infeed.RawImage("pixels", [op], shape=(90, 120, 1))
        dataset = infeed.tfrecord(
            [write_shard([{"pixels": bytes(90 * 120)}] * 100)] * (COUNT // 100)
        )
        samples = infeed.Pipeline(dataset, {"image": field}, COUNT).samples_at(0)
        return [(it["name"], it["value"]) for sample in samples for it in sample["parameters"]]

    return changes


@pytest.mark.parametrize("policy", ["imagenet", "cifar10", "svhn"])
def test_autoaugment(draw_changes, monkeypatch, policy):
    theirs = []

    def note(_, name, amount, **__):
        theirs.append((name, math.trunc(amount) if name.startswith("Translate") else amount))

    monkeypatch.setattr(autoaugment, "_apply_op", note)
    transform = autoaugment.AutoAugment(autoaugment.AutoAugmentPolicy(policy))
    for _ in range(COUNT):
        transform(torch.zeros(1, 90, 120, dtype=torch.uint8))
    ours = [it for it in draw_changes(ops.AutoAugment(policy)) if it[0] != "choice"]
    assert_same_changes(ours, theirs)


@pytest.mark.parametrize(
    ("config", "arguments"),
    [
        ("rand-m9-mstd0.5-inc1", {}),
        ("rand-m7-n3-p0.8-mstd101", {"magnitude": 7, "magnitude_std": 101, "increasing": False}),
        (
            "rand-m12-mstd2-mmax15-n3-p0.8",
            {"magnitude": 12, "magnitude_std": 2, "increasing": False},
        ),
    ],
)
def test_timms_randaugment(draw_changes, config, arguments):
    from timm.data.auto_augment import rand_augment_transform

    theirs, transform = [], rand_augment_transform(config, {})
    for op in transform.ops:
        name = op.name.removesuffix("Increasing").removesuffix("Rel")
        op.aug_fn = lambda _, amount=0, name=name, **__: theirs.append((name, amount))
    for _ in range(COUNT):
        transform(None)
    more = {"num_ops": 3, "p": 0.8, "magnitude_max": 15} if arguments else {}
    assert_same_changes(draw_changes(ops.TimmRandAugment(**arguments, **more)), theirs)


def test_big_visions_changes_are_equally_likely_and_go_both_ways(draw):
    ours = [next(iter(it.items())) for it in draw(ops.BigVisionRandAugment(1))]
    counts = collections.Counter(name for name, _ in ours)
    assert list(counts.values()) == pytest.approx([COUNT / 16] * 16, rel=0.3)
    signs = [it > 0 for name, it in ours if name.startswith(("Shear", "Translate", "Rotate"))]
    assert np.mean(signs) == pytest.approx(0.5, abs=0.06)


def test_one_mix_for_a_batch(write_shard):
    from timm.data import Mixup

    theirs = Mixup(0.8, 1.0, num_classes=2, label_smoothing=0)
    weights = [theirs(torch.zeros(2, 1, 48, 64), torch.arange(2))[1][0, 0] for _ in range(1000)]
    fields = {"image": infeed.RawImage("pixels", shape=(48, 64, 1)), "weight": infeed.MixWeight()}
    dataset = infeed.tfrecord(write_shard([{"pixels": bytes(48 * 64)}] * 100))
    mix = infeed.Mix(mixup_alpha=0.8, cutmix_alpha=1, per_batch=True)
    ours = infeed.Pipeline(dataset, fields, 4, epochs=40, mix=mix).load()
    assert_alike([batch["weight"][3] for batch in ours], weights)


def test_mosaics_and_their_mixup(write_shard):
    steps = [ops.Mosaic((40, 400), p=0.8), ops.CenterCrop(4), ops.MixUp(p=0.3)]
    image = infeed.RawImage("pixels", steps, shape=(4, 4, 1))
    fields = {"image": image, "boxes": infeed.Boxes("box", "image", 8)}
    dataset = infeed.tfrecord(write_shard([{"pixels": bytes(16), "box": [0, 0, 1, 1]}] * COUNT))
    ours = collections.defaultdict(list)
    for sample in infeed.Pipeline(dataset, fields, COUNT).samples_at(0):
        for it in sample["parameters"]:
            ours[it["name"]].append(it["value"])
    assert len(ours["weight"]) / COUNT == pytest.approx(0.3, abs=0.03)
    assert len(ours["x"]) / (COUNT + len(ours["weight"])) == pytest.approx(0.8, abs=0.03)
    assert_alike(ours["weight"], np.random.beta(32, 32, COUNT))
    for name, (low, high) in {"x": (100, 300), "y": (10, 30), "id": (0, COUNT)}.items():
        assert_alike(ours[name], np.random.randint(low, high, COUNT))
