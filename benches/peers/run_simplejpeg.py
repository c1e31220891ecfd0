"""PyTorch's DataLoader with simplejpeg's fast settings and Albumentations, reading loose files."""

import os
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import cv2
import numpy as np
import simplejpeg
import torch
from measure import BATCH, THREADS, arguments, files, report

cv2.setNumThreads(1)
workload, root = arguments()
FILES = files(root, workload)
SCALE = (0.9 if workload == "web" else 0.08, 1.0)
TRAIN = [albumentations.RandomResizedCrop((224, 224), SCALE), albumentations.HorizontalFlip()]
EVAL = [albumentations.SmallestMaxSize(256), albumentations.CenterCrop(224, 224)]
transform = albumentations.Compose(EVAL if workload == "eval" else TRAIN)


def decode(data):
    if simplejpeg.is_jpeg(data):
        return simplejpeg.decode_jpeg(data, fastdct=True, fastupsample=True, strict=False)
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


class Photos(torch.utils.data.Dataset):
    def __len__(self):
        return len(FILES) * 1000

    def __getitem__(self, index):
        label = index % len(FILES)
        return transform(image=decode(Path(FILES[label]).read_bytes()))["image"], label


loader = torch.utils.data.DataLoader(Photos(), BATCH, shuffle=True, num_workers=THREADS)
report("simplejpeg", workload, (images for images, _ in loader))
