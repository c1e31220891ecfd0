"""Trains and validates in JAX on several hosts. Run it on each; a TPU pod needs no options.

python examples/many_hosts_jax.py 'train/*' 'val/*' --coordinator host0:8476 --hosts 2 --index 0
"""

import argparse

import jax
from train_jax import initial_params, loss_of, make_pipeline, train_step

import infeed
import infeed.jax
from infeed import ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train", help="shards with the features image and label")
parser.add_argument("validation")
parser.add_argument("--classes", type=int, default=10)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--coordinator", help="the first host's address, with a free port")
parser.add_argument("--hosts", type=int)
parser.add_argument("--index", type=int, help="this host's, from 0")
args = parser.parse_args()

jax.distributed.initialize(args.coordinator, args.hosts, args.index)

# The same on every host: each loader takes the rows that its own devices hold.
train = make_pipeline(infeed.tfrecord(args.train))
image = infeed.Image("image", [ops.Resize(64), ops.CenterCrop(64)])
validation = infeed.Pipeline(infeed.tfrecord(args.validation), {**train.fields, "image": image}, 32)
train_loader, validation_loader = infeed.jax.Loader(train), infeed.jax.Loader(validation)


@jax.jit
def validate(params, batch):
    records = batch["valid"].sum()  # Over all hosts, without the last batch's padding.
    return loss_of(params, batch) * records, records


params = initial_params(args.classes)
for epoch in range(args.epochs):
    for batch in train_loader:
        params, loss = train_step(params, batch)
    total, records = 0.0, 0
    for batch in validation_loader:
        more, counted = jax.device_get(validate(params, batch))
        total, records = total + more, records + counted
    if jax.process_index() == 0:
        print(f"epoch {epoch}: loss {loss:.6f}, {total / records:.6f} on {records} held out")
