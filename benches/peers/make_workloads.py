"""Writes the benchmark shards with TensorFlow's own writer: make_workloads.py PHOTOS OUT.

Every record has `image` (bytes), `label` (int64) and `id` (bytes).
"""

import io
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

SHARDS = 8
MOST_RECORDS = {"large": 64}


def square(path: Path, side: int) -> Image.Image:
    return ImageOps.fit(Image.open(path).convert("RGB"), (side, side), Image.Resampling.LANCZOS)


def jpeg(image: Image.Image, quality: int, subsampling: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, subsampling=subsampling)
    return buffer.getvalue()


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
}


def example(image: bytes, label: int, name: str) -> bytes:
    message = tf.train.Example()
    message.features.feature["image"].bytes_list.value.append(image)
    message.features.feature["label"].int64_list.value.append(label)
    message.features.feature["id"].bytes_list.value.append(name.encode())
    return message.SerializeToString()


def main(photos: Path, out: Path) -> None:
    jpegs = (path for path in photos.iterdir() if path.suffix.lower() in (".jpeg", ".jpg"))
    files = list(enumerate(sorted(jpegs)))
    for name, encode in ENCODERS.items():
        (out / name).mkdir(parents=True, exist_ok=True)
        for shard in range(SHARDS):
            path, offset, index = out / name / f"{name}-{shard:02}.tfrec", 0, []
            with tf.io.TFRecordWriter(str(path)) as writer:
                for label, file in files[shard : MOST_RECORDS.get(name) : SHARDS]:
                    record = example(encode(label, file), label, file.stem)
                    writer.write(record)
                    index.append(f"{offset} {len(record) + 16}\n")
                    offset += len(record) + 16
            dali_index = out / "dali-index" / f"{path.stem}.idx"
            dali_index.parent.mkdir(exist_ok=True)
            dali_index.write_text("".join(index))
    (out / "files").mkdir(exist_ok=True)
    for _, file in files:
        (out / "files" / file.name).write_bytes(file.read_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
