"""YOLO's steps in OpenCV under PyTorch's DataLoader, reading loose files.

Each sample is a mosaic of four photos, zoomed and shifted, with HSV gains and a flip.
"""

import json

import cv2
import numpy as np
import torch
from measure import BATCH, THREADS, arguments, files, report

SIZE, ROWS, GREY = 640, 300, 114
workload, root = arguments()
FILES = files(root, workload)
BOXES = np.array(json.loads((root / "boxes.json").read_text()))
cv2.setNumThreads(0)


def mosaic(numbers, rng):
    canvas, boxes = np.full((2 * SIZE, 2 * SIZE, 3), GREY, np.uint8), []
    point = rng.integers(SIZE // 2, 3 * SIZE // 2, 2)
    for quarter, number in enumerate(numbers):
        tile = cv2.imread(FILES[number])
        sides = np.array(tile.shape[1::-1]) * SIZE // max(tile.shape)
        tile = cv2.resize(tile, sides.tolist())
        corner = point - sides * [quarter % 2 == 0, quarter < 2]
        (x0, y0), (x1, y1) = np.clip([corner, corner + sides], 0, 2 * SIZE)
        canvas[y0:y1, x0:x1] = tile[y0 - corner[1] :, x0 - corner[0] :][: y1 - y0, : x1 - x0]
        boxes.append(BOXES[number] * np.tile(sides, 2) + np.tile(corner, 2))
    return canvas, np.concatenate(boxes)


def zoom_and_shift(canvas, boxes, rng):
    zoom = rng.uniform(0.5, 1.5)
    shift = rng.uniform(0.4, 0.6, 2) * SIZE - zoom * SIZE
    matrix = np.column_stack([np.eye(2) * zoom, shift])
    image = cv2.warpAffine(canvas, matrix, (SIZE, SIZE), borderValue=(GREY,) * 3)
    whole = boxes * zoom + np.tile(shift, 2)
    seen = whole.clip(0, SIZE)
    before, after = (it[:, 2:] - it[:, :2] for it in (whole, seen))
    short, long = after.min(1), after.max(1)
    return image, seen[(short > 2) & (long < 100 * short) & (after.prod(1) > before.prod(1) / 10)]


def recoloured_rgb(bgr, rng):
    table = np.arange(256.0)[:, None] * [1, rng.uniform(0.3, 1.7), rng.uniform(0.6, 1.4)]
    table[:, 0] = (table[:, 0] + rng.uniform(-2.7, 2.7)) % 180
    hsv = cv2.LUT(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV), table.clip(0, 255).astype(np.uint8)[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


class Mosaics(torch.utils.data.Dataset):
    def __len__(self):
        return len(FILES) * 1000

    def __getitem__(self, index):
        rng = np.random.default_rng(index)
        numbers = [index % len(FILES), *rng.integers(len(FILES), size=3)]
        image, boxes = zoom_and_shift(*mosaic(numbers, rng), rng)
        if rng.random() < 0.5:
            image, boxes[:, [0, 2]] = cv2.flip(image, 1), SIZE - boxes[:, [2, 0]]
        planes = np.stack(cv2.split(recoloured_rgb(image, rng)))
        return planes, np.pad(boxes, [(0, ROWS - len(boxes)), (0, 0)]).astype(np.float32)


loader = torch.utils.data.DataLoader(Mosaics(), BATCH, shuffle=True, num_workers=THREADS)
report("OpenCV", workload, (images for images, _ in loader))
