"""A small convnet in PyTorch, for `support.numbered_records`."""

import torch
from torch import nn

import infeed
from infeed import ops


def channels_first(source, **settings):
    image = infeed.Image("image", [ops.RandomCrop(16), ops.Normalize(0.5, 0.25)], layout="NCHW")
    fields = {"image": image, "label": infeed.Int("label")}
    return infeed.Pipeline(infeed.tfrecord(source), fields, 8, **settings)


def new_model():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(*layers)


def train(model, loader, epochs):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimizer.step()
    return model


@torch.no_grad()
def accuracy(model, loader):
    right = total = 0
    for batch in loader:
        right += int(((model(batch["image"]).argmax(1) == batch["label"]) & batch["valid"]).sum())
        total += int(batch["valid"].sum())
    return right / total
