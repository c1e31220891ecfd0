"""Trains a small transformer on packed rows of text, in JAX on all devices.

python examples/train_language_model.py 'data/train-*.parquet' --tokenizer gpt2/tokenizer.json \\
    --vocabulary 50257 --end '<|endoftext|>'
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np

import infeed
import infeed.jax

WIDTH, HEADS, LAYERS = 64, 4, 2


def make_pipeline(args):
    source = infeed.parquet if ".parquet" in args.shards[0] else infeed.tfrecord
    tokens = infeed.Text("text", args.tokenizer, args.length, end=args.end)
    pack = infeed.Pack("tokens", split=True, targets=True)
    return infeed.Pipeline(source(args.shards), {"tokens": tokens}, 16, shuffle=True, pack=pack)


def initial_params(vocabulary, length):
    rng = np.random.default_rng(0)

    def weights(*shape):
        return jnp.asarray(rng.normal(0, 0.02, shape))

    layer = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    layers = [
        {name: weights(a * WIDTH, b * WIDTH) for name, (a, b) in layer.items()}
        for _ in range(LAYERS)
    ]
    return {"token": weights(vocabulary, WIDTH), "place": weights(length, WIDTH), "layers": layers}


def normalised(x):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def loss_of(params, batch):
    x = params["token"][batch["tokens"]] + params["place"][batch["positions"]]
    # A token attends only to earlier ones of its own record.
    same_record = batch["segments"][:, None, :, None] == batch["segments"][:, None, None, :]
    for layer in params["layers"]:
        qkv = (normalised(x) @ layer["qkv"]).reshape(*x.shape[:2], 3 * HEADS, -1)
        seen = jax.nn.dot_product_attention(*jnp.split(qkv, 3, 2), mask=same_record, is_causal=True)
        x += seen.reshape(x.shape) @ layer["out"]
        x += jax.nn.gelu(normalised(x) @ layer["up"]) @ layer["down"]
    scores = jax.nn.log_softmax(normalised(x) @ params["token"].T)
    losses = -jnp.take_along_axis(scores, batch["targets"][..., None], -1)[..., 0]
    return losses.mean(where=batch["targets"] >= 0)


@jax.jit
def train_step(params, batch):
    loss, grads = jax.value_and_grad(loss_of)(params, batch)
    return jax.tree.map(lambda param, grad: param - 1e-3 * jnp.sign(grad), params, grads), loss


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", nargs="+", help="Parquet or TFRecord, with the feature text")
    parser.add_argument("--tokenizer", required=True, help="a tokenizer.json")
    parser.add_argument("--vocabulary", type=int, required=True, help="its number of tokens")
    parser.add_argument("--end", help="the token that ends a text, if the tokenizer adds none")
    parser.add_argument("--length", type=int, default=128, help="the tokens in a row")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    loader = infeed.jax.Loader(make_pipeline(args))
    params = initial_params(args.vocabulary, args.length)
    for epoch in range(args.epochs):
        for batch in loader:
            params, loss = train_step(params, batch)
            loss.block_until_ready()
        print(f"epoch {epoch}: loss {loss:.3f}, waited {loader.stats()['wait_fraction']:.0%}")
