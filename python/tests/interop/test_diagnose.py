"""`infeed.diagnose` with PyTorch and Keras, each in a process of its own."""

import pytest

from support import run_python


def test_the_verdicts_on_pytorch_steps(numbered):
    code = """
        import sys, torch, diagnosing, infeed.torch

        wide = torch.nn.Sequential(torch.nn.Linear(192, 1024), torch.nn.Linear(1024, 1024))
        optimizer = torch.optim.SGD(wide.parameters(), 1e-3)
        torch.set_num_threads(1)
        random_state = torch.get_rng_state()

        def heavy(batch):
            images, labels = batch
            rows = images.flatten(1).repeat(256, 1) / 255
            loss = torch.nn.functional.cross_entropy(wide(rows), labels.repeat(256))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        report = diagnosing.check_verdicts(
            sys.argv[1],
            lambda pipeline: infeed.torch.DataLoader(pipeline, ["image", "label"]),
            heavy,
            lambda batch: batch[0].float().mean(),
        )
        # The first layer needs no gradient for its input.
        assert report["device"]["flops_per_step"] == 2 * 1024 * (2 * 192 * 1024 + 3 * 1024 * 1024)
        assert report["device"]["peak_source"] == "probe" and report["device"]["last_loss"] > 0
        assert torch.equal(random_state, torch.get_rng_state())
    """
    run_python(code, numbered)


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_the_verdicts_on_keras_steps(numbered, backend):
    code = """
        import sys, keras, diagnosing, infeed.keras
        from keras import layers

        def step_of(*hidden):
            start = [keras.Input((8, 8, 3)), layers.Rescaling(1 / 255), layers.Flatten()]
            model = keras.Sequential([*start, *hidden, layers.Dense(3)])
            model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
            return lambda batch: model.train_on_batch(*batch)

        wide = layers.Dense(1024), layers.Dense(1024)
        report = diagnosing.check_verdicts(
            sys.argv[1],
            lambda pipeline: infeed.keras.Dataset(pipeline, "image", "label"),
            step_of(layers.RepeatVector(512), *wide, layers.GlobalAveragePooling1D()),
            step_of(),
        )
        print(report["device"]["flops_per_step"])
    """
    flops = run_python(code, numbered, KERAS_BACKEND=backend, OMP_NUM_THREADS="1").split()[-1]
    by_hand = 2 * 2048 * (2 * 192 * 1024 + 3 * 1024 * 1024) + 2 * 4 * 3 * 1024 * 3
    assert flops == ("None" if backend == "tensorflow" else str(float(by_hand)))
