"""The examples run, and learn."""

import pytest

from support import losses_of_example


@pytest.mark.parametrize(
    ("name", "arguments"), [("train_torch.py", []), ("train_keras.py", ["--key", "name"])]
)
def test_the_loss_falls(name, arguments, numbered):
    losses = losses_of_example(name, numbered, *arguments)
    assert len(losses) == 6
    assert losses[-1] < losses[0]
