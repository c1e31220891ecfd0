"""make_formats.py ROOT: copies the `photos` shards into other formats, each by its own library."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import datasets
import tensorflow as tf
import webdataset
from array_record.python.array_record_module import ArrayRecordWriter

FOLDERS = 10


class Photo(NamedTuple):
    example: bytes
    image: bytes
    label: int
    name: str


def parse(example: bytes) -> Photo:
    features = tf.train.Example.FromString(example).features.feature
    (image,), (name,) = (features[key].bytes_list.value for key in ("image", "id"))
    return Photo(example, image, features["label"].int64_list.value[0], name.decode())


def write_tar(photos: list[Photo], stem: Path) -> None:
    with webdataset.TarWriter(f"{stem}.tar") as tar:
        for photo in photos:
            tar.write({"__key__": photo.name, "jpg": photo.image, "cls": photo.label})


def write_arrayrecord(photos: list[Photo], stem: Path) -> None:
    writer = ArrayRecordWriter(f"{stem}.array_record", "group_size:1")
    for photo in photos:
        writer.write(photo.example)
    writer.close()


def write_parquet(photos: list[Photo], stem: Path) -> None:
    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")})
    rows = [{"image": {"bytes": it.image, "path": it.name}, "label": it.label} for it in photos]
    datasets.Dataset.from_list(rows, features).to_parquet(f"{stem}.parquet")


def write_folder(photos: list[Photo], stem: Path) -> None:
    for photo in photos:
        (folder := stem.parent / str(photo.label % FOLDERS)).mkdir(exist_ok=True)
        (folder / f"{photo.name}.jpg").write_bytes(photo.image)


WRITERS: dict[str, Callable[[list[Photo], Path], None]] = {
    "tar": write_tar,
    "arrayrecord": write_arrayrecord,
    "parquet": write_parquet,
    "folder": write_folder,
}


def main(root: Path) -> None:
    for shard in sorted((root / "photos").glob("*.tfrec")):
        photos = [parse(record.numpy()) for record in tf.data.TFRecordDataset(str(shard))]
        for name, write in WRITERS.items():
            (folder := root / "formats" / name).mkdir(parents=True, exist_ok=True)
            write(photos, folder / shard.stem)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
