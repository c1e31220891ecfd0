"""The Keras adapter. Keras picks its backend once, so each backend gets a process."""

import pytest

from support import run_python


@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
def test_fit_evaluate_and_predict(numbered, backend):
    code = "import sys; from interop.test_keras import check; check(sys.argv[1])"
    run_python(code, numbered, KERAS_BACKEND=backend)


def check(shard):
    import keras
    import numpy as np

    import infeed
    import infeed.keras
    from support import picture, pipeline_over, threads_left

    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Rescaling(1 / 64, -2),
            layers.Conv2D(8, 3, activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(3),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss, metrics=["accuracy"])

    fields = {"image": infeed.Image("image", shape=(24, 32, 3)), "label": infeed.Int("label")}
    whole = infeed.Pipeline(infeed.tfrecord(shard), fields, 8)
    validation = infeed.keras.Dataset(whole, "image", "label")
    steps = []

    class Watched(infeed.keras.Dataset):
        def _arranged(self, batch):
            steps.append(batch.step)
            return super()._arranged(batch)

    train = Watched(pipeline_over(shard, shuffle=True), "image", "label")
    history = model.fit(train, validation_data=validation, epochs=4, verbose=0).history
    assert int(model.optimizer.iterations.numpy()) == 24
    assert steps[-24:] == list(range(24)), steps
    assert history["val_accuracy"][-1] > 0.9

    # Fifty records leave six padded slots, and Keras's own arrays have none.
    images, labels = np.stack([picture(n) for n in range(50)]), np.arange(50) % 3
    expected = model.evaluate(images, labels, batch_size=50, verbose=0)
    np.testing.assert_allclose(model.evaluate(validation, verbose=0), expected, rtol=1e-4)
    expected = model.predict(images, verbose=0)
    for data in validation, infeed.keras.Dataset(whole, "image"):
        np.testing.assert_allclose(model.predict(data, verbose=0), expected, atol=1e-4)
    assert threads_left() == []
    assert validation[6][1].tolist() == [0, 1]

    if keras.backend.backend() == "jax":
        masked = infeed.keras.Dataset(whole.replace(on_error="mask"), "image", "label")
        with (
            keras.distribution.DataParallel().scope(),
            pytest.raises(infeed.SpecError, match="substitute"),
        ):
            masked.on_epoch_begin()
