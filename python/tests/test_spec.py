"""Describing pipelines: the values that people pass, and those that are refused."""

import copy
import dataclasses
import enum
import inspect
import math
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import infeed
from infeed import ops
from support import assert_same_batches, pipeline_over

SHARDS = infeed.tfrecord("no/such-*.tfrec")


def with_field(field, **settings):
    return infeed.Pipeline(SHARDS, {"x": field}, **{"batch_size": 4, **settings})


def elaborate():
    train, _ = infeed.tfrecord("a-*", Path("b")).filter("age", at_least=18).fold(1, 5, group="id")
    other = infeed.tfrecord("c").rename(target="label").fraction(0.5, seed=3).balance("label")
    crop = ops.RandomResizedCrop((64, 32), scale=(0.5, 1), interpolation="bicubic")
    return infeed.Pipeline(
        infeed.mixture([train, other], weights=[3, 1]).samples_per_epoch(1000),
        fields={
            "type": infeed.Image("image", [crop, ops.Normalize(0.5, [1, 2, 3])], layout="NCHW"),
            "raw": infeed.RawImage(["a", "b"], shape=(8, 8, 6), dtype="bfloat16"),
            "label": infeed.Int("label", one_hot=10, smoothing=0.1),
            "age": infeed.Float("age", default=math.nan, shape=2),
            "name": infeed.Bytes("name", default=b"?"),
        },
        batch_size=16,
        shuffle=True,
        seed=7,
        epochs=None,
        on_error="mask",
        max_record_bytes="1MiB",
    )


@pytest.mark.parametrize(
    "round_trip",
    [
        lambda it: pickle.loads(pickle.dumps(it)),
        lambda it: infeed.Pipeline.from_toml(it.to_toml()),
        lambda it: it.replace(),
        copy.deepcopy,
    ],
)
def test_a_pipeline_is_a_value(round_trip):
    pipeline = elaborate()
    again = round_trip(pipeline)
    assert again == pipeline == elaborate()
    assert hash(again) == hash(pipeline)
    assert again.dataset == pipeline.dataset
    assert hash(again.dataset) == hash(pipeline.dataset)
    assert again.fields["type"] == pipeline.fields["type"]
    assert list(again.fields) == list(pipeline.fields)
    assert again != pipeline.replace(seed=8)


def test_nothing_in_a_pipeline_can_change():
    steps = [ops.Resize((8, 8))]
    pipeline = with_field(infeed.Image("image", steps))
    steps.clear()
    assert pipeline.fields["x"].ops == (ops.Resize((8, 8)),)
    with pytest.raises(dataclasses.FrozenInstanceError):
        pipeline.seed = 1
    with pytest.raises(TypeError):
        pipeline.fields["y"] = infeed.Int("y")
    assert SHARDS.filter("a", equals=1) != SHARDS == infeed.tfrecord("no/such-*.tfrec")


def test_a_spec_file_gives_the_same_batches(numbered, tmp_path):
    pipeline = pipeline_over(numbered, shuffle=True)
    (tmp_path / "spec.toml").write_text(pipeline.to_toml())
    assert_same_batches(infeed.Pipeline.from_file(tmp_path / "spec.toml").load(), pipeline.load())


def test_numpy_values_enums_and_dtypes_mean_what_plain_ones_do():
    mode = enum.Enum("InterpolationMode", {"BICUBIC": "bicubic"})
    fancy = [
        ops.Resize(np.array([8, 6]), mode.BICUBIC, antialias=np.False_),
        ops.Normalize(np.float32([0.5, 0.25, 0]), np.float64(2)),
    ]
    simple = [ops.Resize((8, 6), "bicubic", antialias=False), ops.Normalize([0.5, 0.25, 0], 2)]
    image = infeed.Image(np.str_("image"), fancy, dtype=ml_dtypes.bfloat16)
    expected = with_field(infeed.Image("image", simple, dtype="bfloat16"))
    assert with_field(image, batch_size=np.int64(4), seed=np.uint8(0)) == expected
    assert infeed.Image("image", ops.Resize(8)) == infeed.Image("image", [ops.Resize(8)])
    assert infeed.Int("n", dtype=np.int32) == infeed.Int("n", dtype=np.dtype("int32"))
    assert SHARDS.filter("n", one_of={2, 1}) == SHARDS.filter("n", one_of=np.arange(1, 3))
    assert infeed.tfrecord(Path(name) for name in "ab") == infeed.tfrecord("a", ["b"])


def test_shapes_are_known_without_data():
    shapes = elaborate().shapes
    assert shapes["type"] == ((16, 3, 64, 32), np.float32)
    assert shapes["raw"] == ((16, 8, 8, 6), ml_dtypes.bfloat16)
    assert shapes["label"].shape == (16, 10)


def test_python_has_every_op_of_the_engine():
    toml = with_field(infeed.Image("image", [ops.Resize((8, 8))])).to_toml()
    with pytest.raises(infeed.SpecError, match="there is no op") as refusal:
        infeed.Pipeline.from_toml(toml.replace("Resize", "Unknown"))
    names = re.search(r"the ops are ([\w, ]+)", str(refusal.value))[1].split(", ")
    assert len(names) > 10
    assert [name for name in names if not inspect.isclass(getattr(ops, name, None))] == []


@pytest.mark.parametrize("kind", ops.Op.__subclasses__())
def test_the_defaults_that_python_shows_are_the_engines(kind):
    required = [it.name for it in dataclasses.fields(kind) if it.default is dataclasses.MISSING]
    values = {"transforms": [ops.Invert()]}
    values |= {"mean": "a", "std": "b"} if kind is ops.NormalizeByFeatures else {}
    op = kind(**{name: values.get(name, 3) for name in required})
    image = infeed.Image("image", [op, ops.Resize((8, 8))], shape=(9, 9, 3), views=5)
    pipeline = infeed.Pipeline(SHARDS, {"x": image, "boxes": infeed.Boxes("boxes", "x", 1)}, 4)
    assert infeed.Pipeline.from_toml(pipeline.to_toml()).fields["x"].ops[0] == op


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: with_field(infeed.Int("n"), batch_size=0), "batch_size must be at least 1"),
        (lambda: with_field(infeed.Int("n"), batch_size=-1), "batch_size: .*-1"),
        (lambda: with_field(infeed.Int("n"), seed=2**64), r"seed cannot be \d+: .* 2\^63"),
        (lambda: with_field(infeed.Int("n"), remainder="keep"), "remainder: .*drop.*pad"),
        (lambda: with_field(infeed.Int("n", dtype="int7")), "fields.x: .*int7"),
        (lambda: with_field(infeed.Image("image")), "shape"),
        (lambda: with_field(infeed.Image("image", [ops.Resize(0)])), "Resize"),
        (lambda: with_field(infeed.Image("image", [ops.RandomDihedral])), "call it"),
        (lambda: with_field(infeed.Image("image", [lambda image: image])), "map_samples"),
        (lambda: with_field(infeed.Image("image", shape=(2, 2))), "fields.x: shape: .*length 3"),
        (lambda: with_field(infeed.Int("n", shape=2, offset="1")), "fields.x: offset: "),
        (lambda: with_field(infeed.Int("n"), seed=None), "seed cannot be None"),
        (lambda: with_field("label"), "infeed.Int"),
        (lambda: infeed.Pipeline("data/*", {}, 4), "infeed.tfrecord"),
        (lambda: infeed.Pipeline(SHARDS, {}, 4), "at least one field"),
        (lambda: infeed.tfrecord([]), "list empty"),
        (lambda: infeed.mixture([SHARDS], [1, 2]), "as many weights"),
        (lambda: infeed.Pipeline.from_toml("version = 99"), "upgrade"),
        (lambda: with_field(infeed.Int("n")).load(), "no/such-"),
        (lambda: with_field(infeed.Int("n")).load(host=1), r"host must be \(index, count\)"),
        (lambda: with_field(infeed.Int("n")).load(threads=-1), "threads must be"),
        (lambda: with_field(infeed.Int("n")).load(memory="lots"), "is not a size"),
        (lambda: with_field(infeed.Int("n")).load(io="fast"), "mmap"),
        (lambda: with_field(infeed.Int("n")).load(resume={"step": 3}), "not a state"),
    ],
)
def test_mistakes_are_spec_errors_that_name_the_cause(make, message):
    with pytest.raises(infeed.SpecError, match=message):
        make()


@pytest.mark.parametrize("op", [ops.ColorJitter(hue=0.1), ops.RandomCrop(9)])
def test_an_op_that_cannot_apply_is_refused_with_its_field_before_any_data_is_read(op):
    fields = {"cells": infeed.RawImage("pixels", [op], shape=(8, 8, 6))}
    with pytest.raises(infeed.SpecError, match=f'field "cells".*{type(op).__name__}'):
        infeed.Pipeline(infeed.tfrecord("absent"), fields, 1)
