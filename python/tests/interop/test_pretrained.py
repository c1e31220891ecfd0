"""A model trained on torchvision's pixels is as accurate on ours."""

import csv

import huggingface_hub
import timm
import torch

import infeed
import infeed.torch
from infeed import ops

TORCHVISIONS_SCORE = 397


def test_resnet18_classifies_real_photos(shared_data, write_shard):
    # Fails at once unless `scripts/download-weights` has run.
    name = "resnet18.a1_in1k"
    file = huggingface_hub.hf_hub_download(
        f"timm/{name}", "model.safetensors", local_files_only=True
    )
    model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": file}).eval()

    photos = shared_data / "photos"
    _, *rows = csv.reader((photos / "labels.csv").read_text().splitlines())
    records = ({"image": (photos / row[0]).read_bytes(), "label": int(row[1])} for row in rows)
    normalize = ops.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    image = infeed.Image("image", [ops.Resize(256), ops.CenterCrop(224), normalize], layout="NCHW")
    fields = {"image": image, "label": infeed.Int("label")}
    pipeline = infeed.Pipeline(infeed.tfrecord(write_shard(records)), fields, batch_size=32)

    loader = infeed.torch.DataLoader(pipeline, ["image", "label", "valid"])
    with torch.inference_mode():
        right = torch.cat([(model(x).argmax(1) == y)[valid] for x, y, valid in loader])
    print(f"{int(right.sum())} of {len(right)}")
    assert len(right) == 500
    assert abs(int(right.sum()) - TORCHVISIONS_SCORE) <= 3
