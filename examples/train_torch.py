"""Trains a small convnet in PyTorch, on a GPU if there is one.

python examples/train_torch.py 'data/train-*.tfrec'
"""

import argparse

import torch
from torch import nn

import infeed
import infeed.torch
from infeed import ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shards", nargs="+", help="with the features image and label")
parser.add_argument("--classes", type=int, default=10)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
augment = [ops.RandomResizedCrop(64), ops.RandomHorizontalFlip()]
pipeline = infeed.Pipeline(
    infeed.tfrecord(args.shards),
    fields={"image": infeed.Image("image", augment, layout="NCHW"), "label": infeed.Int("label")},
    batch_size=32,  # Over all ranks.
    shuffle=True,
)
loader = infeed.torch.DataLoader(pipeline, ["image", "label"], device=device)

torch.manual_seed(0)
model = nn.Sequential(
    *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
    *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, args.classes)),
).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for epoch in range(args.epochs):
    for images, labels in loader:
        loss = nn.functional.cross_entropy(model(images / 64 - 2), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")
