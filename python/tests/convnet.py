"""A small convnet in plain JAX, with Adam, as a step that `export_step` takes."""

import itertools

import jax
import jax.numpy as jnp


def initial_state(classes, widths=(3, 16, 32, 64), seed=0):
    keys = jax.random.split(jax.random.key(seed), len(widths))
    shapes = [(3, 3, a, b) for a, b in itertools.pairwise(widths)] + [(widths[-1], classes)]
    he_normal = jax.nn.initializers.he_normal()
    params = [
        {"kernel": he_normal(key, shape), "bias": jnp.zeros(shape[-1])}
        for key, shape in zip(keys, shapes, strict=True)
    ]
    zeros = jax.tree.map(jnp.zeros_like, params)
    return {"params": params, "mean": zeros, "variance": zeros, "count": 0}


def logits(params, images):
    x = images.astype(jnp.float32) / 64 - 2
    for layer in params[:-1]:
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.lax.conv_general_dilated(x, layer["kernel"], (2, 2), "SAME", None, None, layout)
        x = jax.nn.relu(x + layer["bias"])
    return x.mean((1, 2)) @ params[-1]["kernel"] + params[-1]["bias"]


def loss(params, batch):
    scores = jax.nn.log_softmax(logits(params, batch["image"]))
    losses = -jnp.take_along_axis(scores, batch["label"][:, None], axis=1)[:, 0]
    return losses.mean(where=batch["valid"])


def train_step(state, batch, rate=3e-3):
    value, grads = jax.value_and_grad(loss)(state["params"], batch)
    count = state["count"] + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state["mean"], grads)
    variance = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state["variance"], grads)
    size = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    params = jax.tree.map(
        lambda p, m, v: p - size * m / (jnp.sqrt(v) + 1e-6), state["params"], mean, variance
    )
    return {"params": params, "mean": mean, "variance": variance, "count": count}, {"loss": value}


def accuracy(params, batches):
    right = total = 0
    for batch in batches:
        guesses = jax.jit(logits)(params, batch["image"]).argmax(axis=1)
        right += int(((guesses == batch["label"]) & batch.valid).sum())
        total += int(batch.valid.sum())
    return right / total


def losses_in_jax(state, batches):
    step, losses = jax.jit(train_step), []
    for batch in batches:
        state, metrics = step(state, {**batch, "valid": batch.valid})
        losses.append(float(metrics["loss"]))
    return state, losses
