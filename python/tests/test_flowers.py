"""A convnet from JAX, trained on real photos by `examples/train.rs` through PJRT."""

import itertools
import re
import subprocess

import numpy as np

import convnet
import infeed
import infeed.jax
from infeed import ops
from rust_tools import BUILD
from support import ROOT


def test_the_rust_example_trains_an_exported_convnet(shared_data, write_shard, tmp_path):
    files = sorted((shared_data / "flowers").glob("*/*.jpg"))
    classes = sorted({file.parent.name for file in files})
    records = (
        {"image": file.read_bytes(), "label": classes.index(file.parent.name), "fifth": n % 5 == 0}
        for n, file in enumerate(files)
    )
    dataset = infeed.tfrecord(write_shard(records))

    def pipeline(held_out, steps, **settings):
        fields = {"image": infeed.Image("image", steps), "label": infeed.Int("label")}
        return infeed.Pipeline(dataset.filter("fifth", equals=held_out), fields, 32, **settings)

    augment = [ops.RandomResizedCrop(64, scale=(0.4, 1)), ops.RandomHorizontalFlip()]
    train = pipeline(False, augment, shuffle=True, epochs=25)
    held_out = pipeline(True, [ops.Resize(72), ops.CenterCrop(64)])
    assert (len(train.dataset), len(held_out.dataset)) == (600, 150)
    start = convnet.initial_state(len(classes))
    infeed.jax.export_step(convnet.train_step, start, train, tmp_path / "step")
    (tmp_path / "train.toml").write_text(train.to_toml())

    command = [BUILD / "examples" / "train", tmp_path / "train.toml"]
    command += ["--step", tmp_path / "step", "--save", tmp_path / "trained", "--log-every", "1"]
    log = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", log)]

    assert len(losses) == len(train)
    _, expected = convnet.losses_in_jax(start, itertools.islice(train.load(), 10))
    np.testing.assert_allclose(losses[:10], expected, atol=1e-3)
    trained = infeed.jax.load_state(tmp_path / "trained", like=start)
    accuracy = convnet.accuracy(trained["params"], held_out.load())
    print(f"held-out accuracy: {accuracy:.3f}")
    assert accuracy > 0.5
