"""Trains a small convnet in JAX on all devices.

python examples/train_jax.py 'data/train-*.tfrec'
"""

import argparse
import itertools

import jax
import jax.numpy as jnp
import numpy as np

import infeed
import infeed.jax
from infeed import ops


def make_pipeline(dataset, epochs=1):
    image = infeed.Image("image", [ops.RandomResizedCrop(64), ops.RandomHorizontalFlip()])
    fields = {"image": image, "label": infeed.Int("label")}
    return infeed.Pipeline(dataset, fields, 32, shuffle=True, epochs=epochs)


def initial_params(classes):
    shapes = [(3, 3, a, b) for a, b in itertools.pairwise([3, 16, 32])] + [(32, classes)]
    rng = np.random.default_rng(0)
    return [jnp.asarray(rng.normal(0, (2 / np.prod(it[:-1])) ** 0.5, it)) for it in shapes]


def scores_of(params, images):
    x = images / 64 - 2  # Sent as uint8, and normalised on the device.
    for kernel in params[:-1]:
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.nn.relu(jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", None, None, layout))
    return jax.nn.log_softmax(x.mean((1, 2)) @ params[-1])


def loss_of(params, batch):
    scores = scores_of(params, batch["image"])
    return -jnp.take_along_axis(scores, batch["label"][:, None], 1)[:, 0].mean(where=batch["valid"])


@jax.jit
def train_step(params, batch):
    loss, grads = jax.value_and_grad(loss_of)(params, batch)
    return jax.tree.map(lambda param, grad: param - 0.1 * grad, params, grads), loss


def parse_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shards", nargs="+", help="with the features image and label")
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=3)
    return parser.parse_args()


if __name__ == "__main__":
    args = parse_arguments(__doc__)
    loader = infeed.jax.Loader(make_pipeline(infeed.tfrecord(args.shards)))
    params = initial_params(args.classes)
    for epoch in range(args.epochs):
        for batch in loader:
            params, loss = train_step(params, batch)
        print(f"epoch {epoch}: loss {loss:.3f}, waited {loader.stats()['wait_fraction']:.0%}")
