"""The main job, on the shards that `infeed convert` made of photos.py's photos."""

import importlib.metadata
import importlib.resources

import infeed
from infeed import ops

requirements = importlib.metadata.requires("infeed")
required = [each.split(">")[0] for each in requirements if "extra ==" not in each]
assert required == ["numpy"], requirements
for name in "py.typed", "_native.pyi":
    assert (importlib.resources.files("infeed") / name).is_file(), name

train = infeed.Pipeline(
    infeed.tfrecord("shards/*.tfrec"),
    fields={
        "image": infeed.Image("image", [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()]),
        "label": infeed.Int("label"),
    },
    batch_size=8,
    shuffle=True,
)
batches = list(train.load())
assert sorted(id for batch in batches for id in batch.ids) == list(range(24))
for batch in batches:
    assert batch["image"].shape == (8, 224, 224, 3)
    assert (batch["image"].mean(axis=(1, 2)).argmax(axis=1) == batch["label"]).all()
print(f"{len(batches)} batches from {infeed.__file__}")
