"""Trains the model of train_jax.py on five folds, and writes each photo's held-out prediction.

python examples/five_folds.py shards/ run/

The shards come from `infeed convert`. If the run is killed, the same command continues it.
"""

import argparse
import csv
import pickle
from pathlib import Path

import jax
from train_jax import initial_params, make_pipeline, scores_of, train_step

import infeed
from infeed import ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shards", type=Path)
parser.add_argument("run", type=Path, help="the folder for checkpoints and predictions.csv")
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()
photos = infeed.tfrecord(args.shards)
classes = photos.classes


def train(dataset, checkpoint):
    params, state = initial_params(len(classes)), None
    if checkpoint.exists():
        params, state = pickle.loads(checkpoint.read_bytes())
        print(f"{checkpoint}: resuming at step {state['step']}")
    for batch in make_pipeline(dataset, args.epochs).load(resume=state):
        params, _ = train_step(params, batch)
        if batch.step % 20 == 0:
            # Renamed into place, so that a kill never leaves half a checkpoint.
            partial = checkpoint.with_suffix(".partial")
            partial.write_bytes(pickle.dumps((params, batch.state)))
            partial.replace(checkpoint)
    return params


def predict(dataset, params):
    fields = {
        "image": infeed.Image("image", [ops.Resize(72), ops.CenterCrop(64)]),
        "label": infeed.Int("label"),
        "id": infeed.Bytes("id"),
    }
    for batch in infeed.Pipeline(dataset, fields, batch_size=32).load():
        guesses = jax.jit(scores_of)(params, batch["image"]).argmax(axis=1).tolist()
        for slot in batch.valid.nonzero()[0]:  # The last batch is padded.
            yield batch["id"][slot].decode(), classes[batch["label"][slot]], classes[guesses[slot]]


args.run.mkdir(parents=True, exist_ok=True)
rows = []
for fold in range(5):
    training, held_out = photos.fold(fold, 5, key="id", stratify="label")
    found = list(predict(held_out, train(training, args.run / f"fold-{fold}.pickle")))
    right = sum(label == guess for _, label, guess in found)
    print(f"fold {fold}: {right} of {len(found)} right", flush=True)
    rows += found

with (args.run / "predictions.csv").open("w", newline="") as file:
    csv.writer(file).writerows([("id", "label", "prediction"), *sorted(rows)])
