"""Grain's `MapDataset` with OpenCV, in worker processes, reading loose files or ArrayRecord."""

import math
from pathlib import Path

import cv2
import grain
import numpy as np
from absl import flags
from measure import BATCH, THREADS, arguments, files, in_format, report

cv2.setNumThreads(1)


def train(image, rng, least_area=0.08):
    height, width = image.shape[:2]
    for _ in range(10):
        area = height * width * rng.uniform(least_area, 1)
        ratio = math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if rows <= height and columns <= width:
            top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
            image = image[top : top + rows, left : left + columns]
            break
    image = cv2.resize(image, (224, 224))
    return cv2.flip(image, 1) if rng.random() < 0.5 else image


def evaluate(image, _):
    side = min(image.shape[:2]) * 224 // 256
    top, left = ((length - side) // 2 for length in image.shape[:2])
    return cv2.resize(image[top : top + side, left : left + side], (224, 224))


def web(image, rng):
    return train(image, rng, least_area=0.9)


workload, root = arguments()
recipe = {"eval": evaluate, "web": web}.get(workload, train)


def source():
    if workload == "arrayrecord":
        records = grain.MapDataset.source(
            grain.sources.ArrayRecordDataSource(in_format(root, workload))
        )
        # Cheaper than parsing the Example, and the decoder ignores what follows the image.
        return records.map(lambda record: record[record.index(b"\xff\xd8\xff") :])
    return grain.MapDataset.source(files(root, workload)).map(lambda path: Path(path).read_bytes())


def prepare(file, rng):
    data = np.frombuffer(file, np.uint8)
    return recipe(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB), rng)


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    samples = source().seed(0).shuffle().repeat()
    batches = samples.random_map(prepare).to_iter_dataset(grain.ReadOptions(0, 0)).batch(BATCH)
    workers = grain.MultiprocessingOptions(num_workers=THREADS)
    report("Grain", workload, iter(batches.mp_prefetch(workers)))
