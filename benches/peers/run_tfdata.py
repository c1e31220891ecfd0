"""tf.data at its fastest usual settings: any order, fast IDCT, cropped decode, no antialiasing."""

import math

import tensorflow as tf
from measure import BATCH, CLASSES, SMALL, arguments, report, shards
from tf_randaugment import randaugment

FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}
TOKENS = {"tokens": tf.io.FixedLenFeature([512], tf.int64)}
FAST = {"channels": 3, "dct_method": "INTEGER_FAST"}


def to_224(image):
    return tf.cast(tf.image.resize(image, [224, 224]), tf.uint8)


def dihedral(image):
    image = tf.image.random_flip_left_right(image)
    return tf.image.rot90(image, tf.random.uniform([], 0, 4, tf.int32))


def random_window(shape, least_area=0.08, attempts=10):
    start, size, _ = tf.image.sample_distorted_bounding_box(
        shape,
        tf.zeros([0, 0, 4]),
        min_object_covered=0.0,
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(least_area, 1.0),
        max_attempts=attempts,
        use_image_if_no_bounding_boxes=True,
    )
    return tf.concat([start[:2], size[:2]], 0)


def train(data, least_area=0.08):
    window = random_window(tf.io.extract_jpeg_shape(data), least_area)
    return tf.image.random_flip_left_right(to_224(tf.io.decode_and_crop_jpeg(data, window, **FAST)))


def big_vision(data):
    """Without its MixUp, which it does on the device."""
    window = random_window(tf.io.extract_jpeg_shape(data), least_area=0.05, attempts=100)
    image = tf.image.random_flip_left_right(
        to_224(tf.io.decode_and_crop_jpeg(data, window, **FAST))
    )
    return tf.cast(randaugment(image, 2, 10), tf.float32) / 127.5 - 1


def train_decoded(image):
    """Only JPEGs can be cropped while they are decoded."""
    top, left, height, width = tf.unstack(random_window(tf.shape(image)))
    return tf.image.random_flip_left_right(to_224(image[top : top + height, left : left + width]))


def cifar(data):
    image = tf.ensure_shape(tf.io.decode_png(data, channels=3), [32, 32, 3])
    image = tf.pad(image, [[4, 4], [4, 4], [0, 0]])
    return tf.image.random_flip_left_right(tf.image.random_crop(image, [32, 32, 3]))


def evaluate(data):
    shape = tf.io.extract_jpeg_shape(data)[:2]
    side = tf.reduce_min(shape) * 224 // 256
    window = tf.concat([(shape - side) // 2, [side, side]], 0)
    return to_224(tf.io.decode_and_crop_jpeg(data, window, **FAST))


def melanoma(data):
    image = tf.image.random_flip_left_right(tf.io.decode_jpeg(data, **FAST))
    angle, zoom = tf.random.uniform([], -math.pi, math.pi), tf.random.uniform([], 0.8, 1.2)
    a, b = tf.cos(angle) * zoom, tf.sin(angle) * zoom
    matrix = tf.stack([a, -b, 192 * (1 - a + b), b, a, 192 * (1 - a - b), 0.0, 0.0])
    image = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(image, tf.float32)[None],
        transforms=matrix[None],
        output_shape=[384, 384],
        fill_value=0.0,
        interpolation="BILINEAR",
    )[0]
    image = tf.image.random_saturation(tf.image.random_hue(image, 0.01), 0.7, 1.3)
    image = tf.image.random_brightness(tf.image.random_contrast(image, 0.8, 1.2), 25.0)
    return tf.saturate_cast(image, tf.uint8)


RECIPES = {
    "train": train,
    "big_vision": big_vision,
    "large": train,
    "progressive": train,
    "web": lambda data: train(data, least_area=0.9),
    "png": lambda data: train_decoded(tf.io.decode_png(data, channels=3)),
    "webp": lambda data: train_decoded(tf.io.decode_webp(data, channels=3)[0]),
    "cached": lambda data: tf.io.decode_jpeg(data, **FAST),
    "cifar": cifar,
    "eval": evaluate,
    "melanoma": melanoma,
    "stego": lambda data: dihedral(tf.io.decode_jpeg(data, channels=3)),
    "cells": lambda data: dihedral(tf.reshape(tf.io.decode_raw(data, tf.uint8), [512, 512, 6])),
}

workload, root = arguments()


def prepare(record):
    example = tf.io.parse_single_example(record, FEATURES)
    label = tf.one_hot(example["label"], CLASSES) if workload == "big_vision" else example["label"]
    return RECIPES[workload](example["image"]), label


def augment(image, label):
    return train_decoded(image), label


def parse_tokens(records):
    return (tf.io.parse_example(records, TOKENS)["tokens"],)


parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
# Handing small records from thread to thread costs more than reading them.
readers = None if workload in SMALL else tf.data.AUTOTUNE
dataset = tf.data.TFRecordDataset(shards(root, workload), num_parallel_reads=readers)
if workload == "cached":
    dataset = dataset.map(prepare, **parallel).cache()
dataset = dataset.repeat().shuffle(256)
if workload == "tokens":
    dataset = dataset.batch(BATCH, drop_remainder=True).map(parse_tokens, **parallel)
else:
    rest = augment if workload == "cached" else prepare
    dataset = dataset.map(rest, **parallel).batch(BATCH, drop_remainder=True)
report("tf.data", workload, (batch[0] for batch in dataset.prefetch(2)))
