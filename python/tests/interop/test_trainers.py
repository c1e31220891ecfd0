"""Every adapter and trainer gets the pipeline's samples, however its run starts."""

import pytest

import trainers


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("name", ["Jax", "Torch", "Lightning", "Accelerate", "Keras"])
def test_fresh_starts_resumes_and_validation(numbered, tmp_path, name, processes):
    trainers.check(name, processes, numbered, tmp_path)


def test_lightning_that_reloads_its_loaders(numbered, tmp_path):
    trainers.check("LightningReloading", 1, numbered, tmp_path)
