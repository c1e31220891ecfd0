"""Trains and validates in PyTorch on several ranks, with a GPU each if there are any.

torchrun --nproc-per-node 2 examples/many_hosts_torch.py 'train/*' 'val/*'
"""

import argparse
import os

import torch
import torch.distributed.nn  # Imported any later, it would keep the process group for ever.
from torch import distributed, nn

import infeed
import infeed.torch
from infeed import ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train", help="shards with the features image and label")
parser.add_argument("validation")
parser.add_argument("--classes", type=int, default=10)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu"
if device != "cpu":
    torch.cuda.set_device(device)
distributed.init_process_group("gloo" if device == "cpu" else "nccl")


def make_loader(shards, augment, shuffle):
    """The same on every rank, with no sampler: it takes this rank's slice of each batch of 32."""
    fields = {"image": infeed.Image("image", augment, layout="NCHW"), "label": infeed.Int("label")}
    pipeline = infeed.Pipeline(infeed.tfrecord(shards), fields, 32, shuffle=shuffle)
    return infeed.torch.DataLoader(pipeline, device=device)


def losses_of(model, batch):
    scores = model(batch["image"] / 64 - 2)
    return nn.functional.cross_entropy(scores, batch["label"], reduction="none")


train = make_loader(args.train, [ops.RandomResizedCrop(64), ops.RandomHorizontalFlip()], True)
validation = make_loader(args.validation, [ops.Resize(64), ops.CenterCrop(64)], False)

torch.manual_seed(0)
model = nn.Sequential(
    *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
    *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, args.classes)),
)
model = nn.parallel.DistributedDataParallel(model.to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)

for epoch in range(args.epochs):
    for batch in train:
        loss = losses_of(model, batch).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    sums = torch.tensor([loss.item() / distributed.get_world_size(), 0, 0], device=device)
    with torch.no_grad():
        for batch in validation:
            sums[1] += losses_of(model, batch)[batch["valid"]].sum()  # Without the padding.
            sums[2] += batch["valid"].sum()
    distributed.all_reduce(sums)
    loss, total, records = sums.tolist()
    if distributed.get_rank() == 0:
        print(f"epoch {epoch}: loss {loss:.6f}, {total / records:.6f} on {records:.0f} held out")
# The model holds the group, whose threads can abort the process if they outlive the interpreter.
del model
distributed.destroy_process_group()
