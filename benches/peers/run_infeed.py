"""infeed through its Python package, with its default settings."""

import os
import tempfile

from measure import BATCH, arguments, report, shards

import infeed
from infeed import ops


def train():
    return infeed.Image("image", [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()])


RECIPES = {
    "train": train,
    "cached": train,
    "progressive": train,
    "png": train,
    "webp": train,
    "web": lambda: infeed.Image(
        "image", [ops.RandomResizedCrop(224, scale=(0.9, 1)), ops.RandomHorizontalFlip()]
    ),
    "cifar": lambda: infeed.Image(
        "image", [ops.RandomCrop(32, padding=4), ops.RandomHorizontalFlip()], shape=(32, 32, 3)
    ),
    "randaugment": lambda: infeed.Image(
        "image", [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip(), ops.RandAugment()]
    ),
    "large": lambda: infeed.Image(
        "image", [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()], reduced_idct=True
    ),
    "eval": lambda: infeed.Image("image", [ops.Resize(256), ops.CenterCrop(224)]),
    "melanoma": lambda: infeed.Image(
        "image",
        [
            ops.RandomHorizontalFlip(),
            ops.RandomAffine(degrees=180, scale=(0.8, 1.2), interpolation="bilinear"),
            ops.ColorJitter(brightness=0.1, contrast=0.2, saturation=0.3, hue=0.01),
        ],
        shape=(384, 384, 3),
    ),
    "stego": lambda: infeed.Image("image", [ops.RandomDihedral()], shape=(512, 512, 3)),
    "cells": lambda: infeed.RawImage("image", [ops.RandomDihedral()], shape=(512, 512, 6)),
}

workload, root = arguments()


def batches(epochs):
    if workload == "tokens":
        main, fields = "tokens", {"tokens": infeed.Int("tokens", shape=512)}
    else:
        main, fields = "image", {"image": RECIPES[workload](), "label": infeed.Int("label")}
    pipeline = infeed.Pipeline(
        infeed.tfrecord(shards(root, workload)),
        fields=fields,
        batch_size=BATCH,
        shuffle=True,
        epochs=epochs,
    )
    return (batch[main] for batch in pipeline.load(cache="8GiB" if workload == "cached" else None))


def first_passes():
    """Single epochs, each from an empty cache, with indexing and start-up counted."""
    parent = os.environ["INFEED_CACHE"]
    while True:
        os.environ["INFEED_CACHE"] = tempfile.mkdtemp(dir=parent)
        yield from batches(epochs=1)


report("infeed", workload, first_passes() if "PEERS_FIRST_PASS" in os.environ else batches(None))
