"""Exports the step of train_jax.py and trains it through the Rust feeder.

python examples/train_exported.py 'data/train-*.tfrec'
"""

import tempfile

import jax
from train_jax import initial_params, make_pipeline, parse_arguments, train_step

import infeed

# JAX only writes the program down, and leaves the accelerators to the feeder.
jax.config.update("jax_platforms", "cpu")

args = parse_arguments(__doc__)
pipeline = make_pipeline(infeed.tfrecord(args.shards), args.epochs)
with tempfile.TemporaryDirectory() as folder:
    infeed.jax.export_step(train_step, initial_params(args.classes), pipeline, folder)
    feeder = infeed.device.Feeder(folder)

for epoch in range(args.epochs):
    losses = [metrics["loss"] for metrics in feeder.run(pipeline.load(epoch=epoch))]
    print(f"epoch {epoch}: loss {losses[-1]:.3f}")
print(f"{feeder.devices} x {feeder.device_kind}, busy {feeder.stats()['busy_fraction']:.0%}")
