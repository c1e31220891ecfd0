"""TensorFlow reads every feature that `infeed.convert` writes, and its sequences are read."""

import json

import numpy as np
import tensorflow as tf

import infeed
from converting import write_files
from support import encode, noise


def parse(folder, features):
    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob("*.tfrec"))))
    parsed = {}
    for record in records:
        assert set(tf.train.Example.FromString(record.numpy()).features.feature) <= set(features)
        example = tf.io.parse_single_example(record, features)
        parsed[example["id"].numpy().decode()] = example
    return parsed


def one(dtype, default=None):
    return tf.io.FixedLenFeature([], dtype, default)


def many(dtype):
    return tf.io.RaggedFeature(dtype)


def test_columns_tokens_and_folds(tmp_path):
    files = {f"{n:06}.png": encode(noise(n)) for n in range(20)}
    rows = [f"{n:06},{'ab'[n % 2]},{n if n < 15 else n + 0.5},{n or ''},C{n}" for n in range(20)]
    write_files(tmp_path / "in", files | {"t.csv": "\n".join(["id,class,age,size,text", *rows])})
    options = {"labels": tmp_path / "in/t.csv", "caption": "text", "folds": 2}
    report = infeed.convert(tmp_path / "in", tmp_path / "out", shard_size="5kB", **options)

    features = {name: one(tf.string) for name in ["id", "image", "path", "class", "text"]}
    features |= {"label": one(tf.int64), "fold": one(tf.int64), "size": one(tf.int64, -1)}
    examples = parse(
        tmp_path / "out", features | {"age": one(tf.float32), "tokens": many(tf.int64)}
    )
    assert len(examples) == 20 and len(report["shards"]) > 5
    for id, example in examples.items():
        n, tokens = int(id), [report["vocabulary"][token] for token in example["tokens"]]
        assert example["image"].numpy() == files[example["path"].numpy().decode()]
        assert (example["label"], example["size"]) == (n % 2, n or -1)
        assert (example["age"], example["class"]) == (n if n < 15 else n + 0.5, "ab"[n % 2])
        assert "".join(tokens) == f"<start>{example['text'].numpy().decode()}<end>"
    assert sum(int(example["fold"]) for example in examples.values()) == 10


def test_boxes_and_every_image_format(tmp_path):
    pixels = np.full((24, 32, 3), (200, 100, 30), np.uint8)
    coco = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 32, "height": 24} for n in (0, 1)],
        "annotations": [{"image_id": 1, "category_id": 5, "bbox": [8, 6, 16, 6]}],
        "categories": [{"id": 5, "name": "box"}],
    }
    files = {"0.png": encode(pixels), "1.png": encode(pixels), "coco.json": json.dumps(coco)}
    write_files(tmp_path / "in", files)
    corners = [f"image/object/bbox/{corner}" for corner in ["xmin", "ymin", "xmax", "ymax"]]
    lists = [f"image/object/{name}" for name in ["class/label", "category_id", "is_crowd"]]
    features = {name: one(tf.string) for name in ["id", "image", "path", "image/source_id"]}
    features |= {name: one(tf.int64) for name in ["image/height", "image/width"]}
    features |= {name: many(tf.float32) for name in corners}
    features |= {name: many(tf.int64) for name in [*lists, "image_shape"]}
    for format in ["jpeg", "png", "raw"]:
        infeed.convert(tmp_path / "in/coco.json", tmp_path / format, format=format, resize=12)
        examples = parse(tmp_path / format, features)
        example = examples["1"]
        if format == "raw":
            image = tf.reshape(tf.io.decode_raw(example["image"], tf.uint8), example["image_shape"])
        else:
            image = tf.io.decode_image(example["image"])
        np.testing.assert_allclose(image, pixels[:12, :16], atol=2)
        assert [example[name][0] for name in corners + lists] == [0.25, 0.25, 0.75, 0.5, 0, 5, 0]
        assert (example["image/height"], len(examples["0"][corners[0]])) == (12, 0)


def test_sequences_are_read_and_survive_resizing(tmp_path, write_shard):
    example = tf.train.SequenceExample()
    example.context.feature["image"].bytes_list.value.append(encode(noise(0)))
    for step in range(3):
        steps = example.feature_lists.feature_list["moves"].feature
        steps.add().float_list.value.extend([step, -step])
    infeed.convert(write_shard([example.SerializeToString()]), tmp_path / "out", resize=8)

    dataset = infeed.tfrecord(tmp_path / "out")
    assert tf.train.SequenceExample.FromString(dataset.record(0)).feature_lists == (
        example.feature_lists
    )
    batch = infeed.Pipeline(dataset, {"moves": infeed.Float("moves", shape=(4, 2))}, 1).batch_at(0)
    assert batch["moves"].tolist() == [[[0, 0], [1, -1], [2, -2], [0, 0]]]
