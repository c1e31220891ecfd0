"""Trains a small convnet in Keras, on any backend, and validates it on a held-out fold.

python examples/train_keras.py 'data/train-*.tfrec'
"""

import argparse

import keras
from keras import layers

import infeed
import infeed.keras
from infeed import ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shards", nargs="+", help="with the features image and label")
parser.add_argument("--key", default="id", help="the feature that names each record")
parser.add_argument("--classes", type=int, default=10)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()


def data(dataset, steps, shuffle):
    fields = {"image": infeed.Image("image", steps), "label": infeed.Int("label")}
    pipeline = infeed.Pipeline(dataset, fields, batch_size=32, shuffle=shuffle)
    return infeed.keras.Dataset(pipeline, x="image", y="label")


train, validation = infeed.tfrecord(args.shards).fold(0, 5, key=args.key, stratify="label")
keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        layers.Rescaling(1 / 64, offset=-2),
        layers.Conv2D(16, 3, strides=2, activation="relu"),
        layers.Conv2D(32, 3, strides=2, activation="relu"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(args.classes, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(
    data(train, [ops.RandomResizedCrop(64), ops.RandomHorizontalFlip()], shuffle=True),
    validation_data=data(validation, [ops.Resize(72), ops.CenterCrop(64)], shuffle=False),
    epochs=args.epochs,
    verbose=2,
)
