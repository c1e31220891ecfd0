"""Writes the benchmark shards with TensorFlow's own writer: make_workloads.py PHOTOS OUT.

A record has `image` (bytes), `label` (int64) and `id` (bytes), except in `tokens`, where it has
only `tokens` (int64). In `detection` it also has `boxes` (floats) and their `classes` (int64).
"""

import io
import json
import sys
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

SHARDS = 8
MOST_RECORDS = {"large": 64}
SMALL_RECORDS = 50_000
CLASSES = 1000
# About as many as a photo in COCO has.
BOXES = 7
# The data that some peers read as loose files, with its suffix.
LOOSE = {"photos": "jpg", "web": "jpg", "progressive": "jpg", "png": "png", "webp": "webp"}


def rgb(path: Path) -> Image.Image:
    """The pixels alone, so that no colour profile is saved with them."""
    return Image.fromarray(np.asarray(Image.open(path).convert("RGB")))


def square(path: Path, side: int) -> Image.Image:
    return ImageOps.fit(Image.open(path).convert("RGB"), (side, side), Image.Resampling.LANCZOS)


def encoded(image: Image.Image, format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def jpeg(image: Image.Image, quality: int, subsampling: str) -> bytes:
    return encoded(image, "JPEG", quality=quality, subsampling=subsampling)


def six_channels(path: Path) -> bytes:
    pixels = np.asarray(square(path, 512))
    return np.concatenate([pixels, pixels[::-1]], axis=2).tobytes()


def twelve_megapixels(path: Path) -> bytes:
    """As a phone would save it. Tiling keeps the detail that enlarging would lose."""
    pixels = np.asarray(Image.open(path).convert("RGB"))
    repeats = (-(-3000 // pixels.shape[0]), -(-4000 // pixels.shape[1]), 1)
    return jpeg(Image.fromarray(np.tile(pixels, repeats)[:3000, :4000]), 90, "4:2:0")


ENCODERS: dict[str, Callable[[int, Path], bytes]] = {
    "photos": lambda _, path: path.read_bytes(),
    "melanoma": lambda _, path: jpeg(square(path, 384), 94, "4:2:0"),
    "stego": lambda i, path: jpeg(square(path, 512), (75, 90, 95)[i % 3], "4:4:4"),
    "cells": lambda _, path: six_channels(path),
    "large": lambda _, path: twelve_megapixels(path),
    "web": lambda _, path: jpeg(square(path, 256), 95, "4:2:0"),
    "progressive": lambda _, path: encoded(rgb(path), "JPEG", quality=85, progressive=True),
    "png": lambda _, path: encoded(rgb(path), "PNG", compress_level=3),
    "webp": lambda _, path: encoded(rgb(path), "WEBP", quality=85),
}


def example(image: bytes, label: int, name: str, boxes: np.ndarray | None = None) -> bytes:
    message = tf.train.Example()
    message.features.feature["image"].bytes_list.value.append(image)
    message.features.feature["label"].int64_list.value.append(label % CLASSES)
    message.features.feature["id"].bytes_list.value.append(name.encode())
    if boxes is not None:
        message.features.feature["boxes"].float_list.value.extend(boxes.ravel().tolist())
        message.features.feature["classes"].int64_list.value.extend(range(len(boxes)))
    return message.SerializeToString()


def tokens_example(tokens: np.ndarray) -> bytes:
    message = tf.train.Example()
    message.features.feature["tokens"].int64_list.value.extend(tokens.tolist())
    return message.SerializeToString()


def write_shard(out: Path, name: str, shard: int, records: Iterable[bytes]) -> None:
    path, offset, index = out / name / f"{name}-{shard:02}.tfrec", 0, []
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
            index.append(f"{offset} {len(record) + 16}\n")
            offset += len(record) + 16
    dali_index = out / "dali-index" / f"{path.stem}.idx"
    dali_index.parent.mkdir(exist_ok=True)
    dali_index.write_text("".join(index))


def write_tar(out: Path, name: str) -> None:
    """Four copies, so that a peer which stops between epochs does so less often."""
    (out / "tars").mkdir(exist_ok=True)
    with tarfile.open(out / "tars" / f"{name}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for copy in range(4):
            for file in sorted((out / "files" / name).iterdir()):
                tar.add(file, f"{copy}-{file.name}")


def main(photos: Path, out: Path) -> None:
    jpegs = (path for path in photos.iterdir() if path.suffix.lower() in (".jpeg", ".jpg"))
    files = list(enumerate(sorted(jpegs)))
    thumbnails = [encoded(square(file, 32), "PNG", icc_profile=None) for _, file in files]
    rng = np.random.default_rng(0)
    corners = np.random.default_rng(1).random((len(files), BOXES, 2, 2))
    boxes = np.sort(corners, axis=2).reshape(-1, BOXES, 4)
    out.mkdir(parents=True, exist_ok=True)
    (out / "boxes.json").write_text(json.dumps(boxes.tolist()))
    for shard in range(SHARDS):
        chosen = files[shard::SHARDS]
        records = (example(file.read_bytes(), n, file.stem, boxes[n]) for n, file in chosen)
        write_shard(out, "detection", shard, records)
        for name, encode in ENCODERS.items():
            chosen = files[shard : MOST_RECORDS.get(name) : SHARDS]
            images = [(encode(label, file), label, file.stem) for label, file in chosen]
            write_shard(out, name, shard, (example(*image) for image in images))
            if name in LOOSE:
                (folder := out / "files" / name).mkdir(parents=True, exist_ok=True)
                for image, _, stem in images:
                    (folder / f"{stem}.{LOOSE[name]}").write_bytes(image)
        numbers = range(shard, SMALL_RECORDS, SHARDS)
        records = (example(thumbnails[n % len(files)], n % 10, str(n)) for n in numbers)
        write_shard(out, "cifar", shard, records)
        tokens = rng.integers(0, 32_000, (len(numbers), 512))
        write_shard(out, "tokens", shard, map(tokens_example, tokens))
    for name in ["photos", "progressive"]:
        write_tar(out, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
