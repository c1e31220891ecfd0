"""The examples run, and learn."""

import csv

import pytest

import infeed
from converting import write_files
from support import encode, losses_of_example, output_of, picture, start_example


@pytest.mark.parametrize("name", ["train_jax.py", "train_exported.py"])
def test_the_loss_falls(name, numbered):
    losses = losses_of_example(name, numbered)
    assert len(losses) == 6
    assert losses[-1] < losses[0]


def test_five_folds_predict_each_photo_once_and_a_killed_run_ends_the_same(tmp_path):
    photos = {f"{'rgb'[n % 3]}/{n}.png": encode(picture(n)) for n in range(45)}
    infeed.convert(write_files(tmp_path / "photos", photos), tmp_path / "shards")

    def start(run):
        return start_example("five_folds.py", tmp_path / "shards", tmp_path / run, "--epochs", 6)

    output_of(start("whole"))
    with start("broken") as process:
        assert process.stdout.readline().startswith("fold 0")
        process.kill()
    assert "resuming at step" in output_of(start("broken"))

    whole, broken = ((tmp_path / it / "predictions.csv").read_text() for it in ["whole", "broken"])
    assert whole == broken
    _, *rows = csv.reader(whole.splitlines())
    assert [row[0] for row in rows] == sorted(photos)
    assert sum(label == guess for _, label, guess in rows) > 40
