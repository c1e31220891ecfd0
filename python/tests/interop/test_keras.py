"""The Keras adapter. Keras picks its backend once, so each backend gets a process."""

import copy
import tempfile
from pathlib import Path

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

    limited = infeed.keras.Dataset(pipeline_over(shard, shuffle=True), "image", "label")
    other = keras.models.clone_model(model)
    other.compile("sgd", loss)
    with pytest.warns(infeed.InfeedWarning, match="after . of its 6 batches"):
        other.fit(limited, epochs=3, steps_per_epoch=2, verbose=0)

    # Keras looks at some batches to build what `compile` has made, and that is no epoch.
    other.compile("sgd", loss, metrics=["accuracy"], steps_per_execution=4)
    other.fit(train, epochs=5, initial_epoch=train.epoch, verbose=0)
    assert train.epoch == 5

    if keras.backend.backend() == "tensorflow":
        buckets = infeed.AspectBuckets("image", [(8, 16), (16, 8)])
        bucketed = infeed.Pipeline(
            whole.dataset, {"image": infeed.Image("image")}, 8, aspect_buckets=buckets
        )
        with pytest.raises(infeed.SpecError, match="cannot take aspect_buckets"):
            model.predict(infeed.keras.Dataset(bucketed, "image"), verbose=0)

    # Fifty records leave six padded slots, and Keras's own arrays have none.
    images, labels = np.stack([picture(n) for n in range(50)]), np.arange(50) % 3
    expected = model.evaluate(images, labels, batch_size=50, verbose=0)
    np.testing.assert_allclose(model.evaluate(validation, verbose=0), expected, rtol=1e-4)
    expected = model.predict(images, verbose=0)
    for data in validation, infeed.keras.Dataset(whole, "image"):
        np.testing.assert_allclose(model.predict(data, verbose=0), expected, atol=1e-4)
    assert threads_left() == []
    assert validation[6][1].tolist() == [0, 1]

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "b.tfrec").symlink_to(shard)
        growing = infeed.keras.Dataset(whole.replace(dataset=infeed.tfrecord(folder)), "image")
        Path(folder, "a.tfrec").symlink_to(shard)
        for data in growing, copy.copy(growing):
            np.testing.assert_allclose(model.predict(data, verbose=0), expected, atol=1e-4)
            assert data.state_dict()["records"] == 50

    if keras.backend.backend() == "jax":
        check_a_distribution(model, whole, images, labels)


def check_a_distribution(trained, pipeline, images, labels):
    """On four devices, last batches of 2 and 10 records count each record once."""
    import keras
    import numpy as np

    import infeed.keras

    labels = labels.copy()
    labels[-3:] = 0  # So that the last rows matter to the accuracy.
    scores = trained.predict(images, verbose=0)
    metrics = trained.evaluate(images, labels, batch_size=50, verbose=0)
    pipeline = pipeline.map_batches(lambda batch, rng: batch | {"label": labels[batch.ids]})
    with keras.distribution.DataParallel().scope():
        model = keras.models.clone_model(trained)
        model.set_weights(trained.get_weights())
        for batch_size, steps_at_once in (8, 1), (20, 2):
            model.compile(
                "sgd", trained.loss, metrics=["accuracy"], steps_per_execution=steps_at_once
            )
            data = infeed.keras.Dataset(pipeline.replace(batch_size=batch_size), "image", "label")
            np.testing.assert_allclose(model.evaluate(data, verbose=0), metrics, rtol=1e-4)
            np.testing.assert_allclose(model.predict(data, verbose=0), scores, atol=1e-4)
        assert len(data) == data.num_batches == 4
        model.fit(data, class_weight={0: 1.0, 1: 2.0, 2: 3.0}, epochs=2, verbose=0)
        assert int(model.optimizer.iterations.numpy()) == 8

        for change, message in ({"on_error": "mask"}, "substitute"), ({"batch_size": 6}, "among 4"):
            with pytest.raises(infeed.SpecError, match=message):
                model.evaluate(infeed.keras.Dataset(pipeline.replace(**change), "image", "label"))
