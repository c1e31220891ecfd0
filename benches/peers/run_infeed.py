"""infeed through its Python package, with its default settings."""

import os
import tempfile
from functools import partial

from measure import BATCH, CLASSES, FORMATS, arguments, documents, in_format, report, shards

import infeed
from infeed import ops, recipes


def train():
    return infeed.Image("image", [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()])


RECIPES = {
    "train": train,
    **dict.fromkeys(FORMATS, train),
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


def views(count, size, scale):
    steps = [
        ops.RandomResizedCrop(size, scale, interpolation="bicubic"),
        ops.RandomHorizontalFlip(),
        ops.RandomApply([ops.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
        ops.RandomGrayscale(0.2),
        ops.RandomApply([ops.GaussianBlur(9)], p=0.5),
    ]
    return infeed.Image("image", steps, views=count)


# big_vision's MixUp is left out, as it is of the peer, since the original does it on the device.
PUBLISHED = {
    "big_vision": partial(recipes.big_vision_vit, classes=CLASSES, mix=None),
    "timm": partial(recipes.timm, classes=CLASSES, strong=True),
    "yolo": partial(recipes.yolo, boxes="boxes", format="xyxy", label="classes"),
}

SOURCES = {"tar": infeed.webdataset, "arrayrecord": infeed.arrayrecord, "parquet": infeed.parquet}

PACKED = ["pack", "tokenise"]

workload, root = arguments()


def fields():
    if workload == "tokens":
        return {"tokens": infeed.Int("tokens", shape=512)}
    if workload == "pack":
        return {"tokens": infeed.Int("tokens", shape=1024, dtype="int32")}
    if workload == "tokenise":
        tokenizer = root / "documents/tokenizer.json"
        return {"tokens": infeed.Text("text", tokenizer, 1024, truncate=True)}
    if workload == "multicrop":
        return {"global": views(2, 224, (0.32, 1)), "local": views(8, 96, (0.05, 0.32))}
    return {"image": RECIPES[workload](), "label": infeed.Int("label")}


def open_dataset():
    if workload == "folder":
        return infeed.folder(root / "formats/folder")
    if workload in PACKED:
        return infeed.arrayrecord(documents(root, workload, "infeed"))
    if workload in FORMATS:
        return SOURCES[workload](in_format(root, workload))
    return infeed.tfrecord(shards(root, workload))


def batches(epochs):
    dataset = open_dataset()
    if workload in PUBLISHED:
        pipeline = PUBLISHED[workload](dataset, BATCH, epochs=epochs)
    else:
        pack = infeed.Pack("tokens") if workload in PACKED else None
        pipeline = infeed.Pipeline(dataset, fields(), BATCH, shuffle=True, epochs=epochs, pack=pack)
    main = next(iter(pipeline.fields))
    return (batch[main] for batch in pipeline.load(cache="8GiB" if workload == "cached" else None))


def first_passes():
    """Single epochs, each from an empty cache, with indexing and start-up counted."""
    parent = os.environ["INFEED_CACHE"]
    while True:
        os.environ["INFEED_CACHE"] = tempfile.mkdtemp(dir=parent)
        yield from batches(epochs=1)


report("infeed", workload, first_passes() if "PEERS_FIRST_PASS" in os.environ else batches(None))
