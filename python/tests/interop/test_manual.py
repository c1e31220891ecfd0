"""The pages whose snippets need a framework. Each runs in a process of its own."""

from support import run_python


def run(folder, code):
    prelude = "import os, sys, manual, numpy as np\nos.chdir(sys.argv[1])\nif True:"
    run_python(prelude + code, folder, KERAS_BACKEND="jax", NO_ALBUMENTATIONS_UPDATE="1")


def test_python(tmp_path):
    code = """
        names = manual.run("docs/python.md", most_steps=1)
        assert names["train"].replace(batch_size=2).batch_at(0)["image"].shape == (2, 224, 224, 3)
        assert names["pixels"].shape == (3, 4, 3)
    """
    run(tmp_path, code)


def test_each_pipeline_does_what_the_one_that_it_replaces_does(tmp_path):
    code = """
        names = manual.run("docs/migrating.md")
        before, after = next(iter(names["before"])), names["after"].batch_at(0)
        np.testing.assert_array_equal(before["label"], after["label"])
        assert np.abs(before["image"] - after["image"]).mean() < 2 / 255

        loaders = names["old_loader"], names["new_loader"]
        old, new = ([len(it), *((x.shape, x.dtype) for x in next(iter(it)))] for it in loaders)
        assert old == new
        for record in manual.infeed.tfrecord("shards"):
            folder = record["id"][0].decode().split("/")[0]
            assert record["label"] == [names["folder"].class_to_idx[folder]]
    """
    run(tmp_path, code)


def test_frameworks(tmp_path, numbered):
    code = f"""
        import accelerate, convnet, jax, keras, support, trainers

        pipeline = support.pipeline_over({str(numbered)!r}, batch_size=28)
        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile("adam", "mae")
        module = trainers.lightning_module()
        names = manual.run(
            "docs/frameworks.md",
            without=["torch_xla"],  # It needs an environment of its own: see the slow tests.
            **dict.fromkeys(["pipeline", "train", "validation", "test"], pipeline),
            jax=jax,
            mesh=jax.sharding.Mesh(np.array(jax.devices()), ("data",)),
            params=convnet.initial_state(3)["params"],
            loss_of=convnet.loss,
            train_step=lambda params, batch: params,
            device="cpu",
            model=model,
            trainer=trainers.lightning_trainer(max_epochs=1),
            module=module,
            accelerator=accelerate.Accelerator(cpu=True),
        )
        assert names["predictions"].shape == (50, 1)
        assert [len(step) for step in module.trained] == [28, 22]
        assert len(names["labels"]) == 22
    """
    run(tmp_path, code)
