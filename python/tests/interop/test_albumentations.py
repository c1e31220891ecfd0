"""Albumentations as a per-sample function."""

import os

import numpy as np

from support import assert_same_batches, pipeline_over

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def test_its_transforms_follow_the_samples_generator(numbered):
    import albumentations as A

    transform = A.Compose([A.GridDistortion(p=1), A.CLAHE(), A.RandomCrop(12, 10)])

    def augment(sample, rng):
        transform.set_random_seed(int(rng.integers(2**32)))
        return sample | transform(image=sample["image"])

    pipeline = pipeline_over(numbered, epochs=2).map_samples(augment)
    batches = list(pipeline.load())
    assert batches[0]["image"].shape == (8, 12, 10, 3)
    assert not np.array_equal(batches[0]["image"], batches[7]["image"])
    assert_same_batches(pipeline.load(resume=batches[8].state), batches[9:])
