"""What Hugging Face, TFDS, COCO's tools, pandas and HDF5 write, against how they read it."""

import json
import random

import datasets
import h5py
import numpy as np
import pandas
import PIL.Image
import pycocotools.mask
import pytest
import tensorflow_datasets as tfds

import infeed
from converting import pixels_of, write_files
from support import encode, noise

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def hugging_face():
    features = {
        "image": datasets.Image(),
        "views": datasets.List(datasets.Image()),
        "label": datasets.ClassLabel(names=["cat", "dog"]),
        "objects": {"area": datasets.List(datasets.Value("float32"))},
    }
    pictures = [PIL.Image.fromarray(noise(n)) for n in range(9)]
    rows = [
        {"image": it, "views": pictures[: n % 3], "label": n % 2, "objects": {"area": [0.5] * n}}
        for n, it in enumerate(pictures)
    ]
    return datasets.Dataset.from_list(rows, features=datasets.Features(features))


@pytest.mark.filterwarnings("ignore:.*compressed pages")
def test_a_hugging_face_dataset_as_parquet_and_as_an_object(hugging_face, tmp_path):
    hugging_face.to_parquet(tmp_path / "train.parquet")
    assert infeed.parquet(tmp_path / "train.parquet").classes == ["cat", "dog"]
    undecoded = hugging_face.cast_column("image", datasets.Image(decode=False))
    for dataset in (
        infeed.parquet(tmp_path / "train.parquet"),
        infeed.from_python(hugging_face),
        infeed.from_python(undecoded),
    ):
        for ours, theirs in zip(dataset, hugging_face, strict=True):
            assert (ours["label"], ours["objects/area"]) == (
                [theirs["label"]],
                theirs["objects"]["area"],
            )
            for file, image in zip(
                ours["image"] + ours["views"], [theirs["image"], *theirs["views"]], strict=True
            ):
                np.testing.assert_array_equal(pixels_of(file), image)


def test_an_hdf5_file_and_a_data_frame(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.arange(60.0).reshape(10, 2, 3)

        class Rows:
            def __len__(self):
                return len(file["x"])

            def __getitem__(self, index):
                return {"id": index, "x": file["x"][index]}

        frame = pandas.DataFrame({"y": pandas.array([None, *range(1, 10)], "Int64")}).rename_axis(
            "id"
        )
        fields = {"x": infeed.Float("x", shape=(2, 3)), "y": infeed.Int("y", default=-1)}
        batch = infeed.Pipeline(infeed.from_python(Rows()).join(frame), fields, 10).batch_at(0)
        np.testing.assert_array_equal(batch["x"], file["x"])
    assert batch["y"].tolist() == [-1, *range(1, 10)]


def prepare(folder, file_format):
    features = tfds.features
    described = {
        "image": features.Image(),
        "label": features.ClassLabel(names=["a", "b", "c"]),
        "n": features.Scalar(np.int64),
        "depth": features.Image(shape=(4, 4, 1), dtype=np.float32),
        "packed": features.Tensor(shape=(2, 2, 1), dtype=np.uint16, encoding="bytes"),
        "zipped": features.Tensor(shape=(3,), dtype=np.float32, encoding="zlib"),
        "big": features.Scalar(np.uint64),
    }

    def example(n):
        arrays = {
            "depth": np.full((4, 4, 1), n / 7, np.float32),
            "packed": np.full((2, 2, 1), n, np.uint16),
        }
        return {
            "image": noise(n),
            "label": n % 3,
            "n": n,
            "zipped": np.float32([n] * 3),
            "big": n,
            **arrays,
        }

    splits = {
        name: [(n, example(n)) for n in numbers]
        for name, numbers in [("train", range(25)), ("test", range(25, 30))]
    }
    builder = tfds.dataset_builders.AdhocBuilder(
        name="toy",
        version="1.0.0",
        features=features.FeaturesDict(described),
        split_datasets=splits,
        data_dir=folder,
        file_format=file_format,
    )
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    )
    return builder


@pytest.mark.parametrize(
    ("file_format", "open_as"),
    [("tfrecord", infeed.tfrecord), ("array_record", infeed.arrayrecord)],
)
def test_tensorflow_datasets_splits_slices_and_encodings(
    tmp_path, monkeypatch, file_format, open_as
):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    builder = prepare(tmp_path, file_format)
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    for split in [
        "train",
        "train[:50%]",
        "train[10%:-30%]",
        "train[3:-4]",
        "test+train[-2:]",
        "train[1shard:]",
    ]:
        theirs = (
            builder.as_data_source(split)
            if open_as is infeed.arrayrecord
            else tfds.as_numpy(builder.as_dataset(split, read_config=in_order))
        )
        dataset = open_as(f"{tmp_path}/toy:{split}")
        assert [it["n"][0] for it in dataset] == [it["n"] for it in theirs], split
    assert dataset.classes == ["a", "b", "c"]
    assert infeed.convert(f"{tmp_path}/toy:train[:7]", tmp_path / "out")["records"] == 7

    def read(field):
        return infeed.Pipeline(dataset, {"x": field}, 1).batch_at(0)["x"][0]

    first = next(iter(theirs))
    np.testing.assert_array_equal(
        read(infeed.Image("depth", shape=(4, 4, 4))).view(np.float32), first["depth"]
    )
    np.testing.assert_array_equal(
        read(infeed.RawImage("packed", shape=(2, 2, 1), stored_dtype="uint16", dtype="uint16")),
        first["packed"],
    )
    for field, name in [
        (infeed.Image("depth", shape=(4, 4, 1), dtype="float32"), "float32 image"),
        (infeed.RawImage("packed", shape=(2, 2, 2)), '"bytes"'),
        (infeed.Float("zipped", shape=3), '"zlib"'),
        (infeed.Float("big"), "uint64"),
    ]:
        with pytest.raises(infeed.SpecError, match=name):
            read(field)


def test_cocos_shapes_have_the_pixels_that_its_own_tools_give(tmp_path):
    rng, (height, width), shapes, expected = random.Random(0), (37, 53), [], []
    for number in range(300):
        polygons = [
            [round(rng.uniform(-8, 60), rng.choice([0, 2])) for _ in range(2 * rng.randrange(3, 9))]
            for _ in range(rng.randrange(1, 3))
        ]
        encoded = pycocotools.mask.merge(pycocotools.mask.frPyObjects(polygons, height, width))
        expected.append(pycocotools.mask.decode(encoded))
        changes = np.flatnonzero(np.diff(np.r_[0, expected[-1].ravel("F"), 2]))
        counts = [None, encoded["counts"].decode(), np.diff(np.r_[0, changes]).tolist()][number % 3]
        shapes.append({"size": [height, width], "counts": counts} if counts else polygons)
    annotations = [
        {
            "image_id": 1,
            "category_id": n % 2,
            "bbox": [0, 0, 9, 9],
            "segmentation": it,
            "iscrowd": n == 298,
        }
        for n, it in enumerate(shapes)
    ]
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": width, "height": height}],
        "annotations": annotations,
        "categories": [{"id": n, "name": str(n)} for n in range(2)],
    }
    write_files(
        tmp_path, {"images/a.png": encode(noise(0, (height, width, 3))), "a.json": json.dumps(coco)}
    )
    (record,) = infeed.folder(tmp_path / "images", tmp_path / "a.json", masks="instances")
    np.testing.assert_array_equal([pixels_of(it) for it in record["image/object/mask"]], expected)
    labels = np.zeros((height, width), int)
    for number, mask in enumerate(expected):
        labels[mask == 1] = 255 if number == 298 else number % 2 + 1
    (record,) = infeed.folder(tmp_path / "images", tmp_path / "a.json", masks="segmentation")
    np.testing.assert_array_equal(pixels_of(record["mask"][0]), labels)
