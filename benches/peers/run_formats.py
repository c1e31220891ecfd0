"""The usual loader of tars, Parquet or class folders, under DataLoader with torchvision's ops."""

import os

import datasets
import torch
import webdataset
from measure import BATCH, THREADS, arguments, in_format, report
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

TRAIN = v2.Compose([v2.PILToTensor(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
workload, root = arguments()


def tars(_):
    shards = webdataset.WebDataset(in_format(root, workload), resampled=True, shardshuffle=False)
    return shards.shuffle(100).decode("pilrgb").to_tuple("jpg", "cls").map_tuple(TRAIN, None)


def prepare_rows(rows):
    return {"image": [TRAIN(it.convert("RGB")) for it in rows["image"]], "label": rows["label"]}


def parquet(cache):
    """`datasets` first copies the files to Arrow, which is not timed."""
    rows = datasets.Dataset.from_parquet(in_format(root, workload), cache_dir=cache)
    return rows.with_transform(prepare_rows)


def folder(_):
    return ImageFolder(root / "formats/folder", TRAIN)


name, open_dataset = {
    "tar": ("webdataset", tars),
    "parquet": ("datasets", parquet),
    "folder": ("ImageFolder", folder),
}[workload]
dataset = open_dataset(os.environ["INFEED_CACHE"])
endless = None
if workload != "tar":
    endless = torch.utils.data.RandomSampler(dataset, num_samples=len(dataset) * 1000)
loader = torch.utils.data.DataLoader(dataset, BATCH, sampler=endless, num_workers=THREADS)
report(name, workload, (it["image" if workload == "parquet" else 0] for it in loader))
