"""Random parameters against those that torchvision draws."""

import collections
import math

import numpy as np
import pytest
import torch
from torchvision.transforms import autoaugment, v2

import infeed
from infeed import ops

COUNT = 3000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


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
