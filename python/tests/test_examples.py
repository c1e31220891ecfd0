"""The examples run, and learn."""

import csv

import pytest

import infeed
from converting import write_files
from support import encode, losses_of_example, output_of, picture, start_example
from texts import IDS, sentence


@pytest.mark.parametrize("name", ["train_jax.py", "train_exported.py"])
def test_the_loss_falls(name, numbered):
    losses = losses_of_example(name, numbered)
    assert len(losses) == 6
    assert losses[-1] < losses[0]


def test_the_language_model_learns(write_shard, tokenizer):
    shard = write_shard({"text": sentence(n)} for n in range(400))
    options = "--tokenizer", tokenizer, "--vocabulary", len(IDS), "--length", 32
    losses = losses_of_example("train_language_model.py", shard, *options)
    # Knowing only how often each word comes gives 2.4.
    assert len(losses) == 6 and losses[-1] < 1.5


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
