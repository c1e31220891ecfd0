"""Each adapter and trainer, driven as its users would, as one process of a job.

A driver has two methods. `fit(pipeline, checkpoint)` trains to the end of epoch `EPOCHS - 1` and
returns, for each step, the `sample_codes` that this process's model got. Without a checkpoint it
starts afresh, and saves one after each step in `SAVED_STEPS`. `validate(pipeline)` returns the
same for one pass. Each call makes new objects, as a restarted job would.
"""

import json
import os
import textwrap
from pathlib import Path

import numpy as np

import infeed
from support import free_port, output_of, pipeline_over, start_python

EPOCHS, STEPS = 3, 6
MID_EPOCH, EPOCH_END = SAVED_STEPS = STEPS + 2, 2 * STEPS
_BEYOND_ANY_SUM = 200_000


def sample_codes(images, numbers):
    """A number for each sample that tells its record and its augmentation."""
    images, numbers = np.asarray(images), np.asarray(numbers)
    return (numbers * _BEYOND_ANY_SUM + images.sum(axis=(1, 2, 3), dtype=np.int64)).tolist()


def training(shard):
    return pipeline_over(shard, shuffle=True, epochs=EPOCHS)


def validation(shard):
    """The last batch has ten records: too few for a second rank, and two more than divide by 4."""
    return pipeline_over(shard, batch_size=20)


class Driver:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.rank, self.ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

    def fit(self, pipeline, checkpoint):
        """A plain loop."""
        self.loader, seen = self.adapt(pipeline), []
        if checkpoint:
            self.restore(checkpoint)
        for _ in range(self.loader.epoch, EPOCHS):
            for batch in self.loader:
                seen.append(self.step(batch))
                if not checkpoint and len(seen) in SAVED_STEPS:
                    self.save(len(seen))
        return seen

    def validate(self, pipeline):
        self.loader = self.adapt(pipeline)
        return [self.step(batch) for batch in self.loader]

    def save(self, step):
        (self.folder / f"{step}-{self.rank}").write_text(json.dumps(self.loader.state_dict()))

    def restore(self, step):
        self.loader.load_state_dict(json.loads((self.folder / f"{step}-{self.rank}").read_text()))

    def start_jax(self):
        import jax

        address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
        if self.ranks > 1:
            jax.distributed.initialize(
                address, self.ranks, self.rank, coordinator_bind_address=address
            )


class Jax(Driver):
    def __init__(self, folder):
        import jax

        super().__init__(folder)
        self.start_jax()
        self.mesh = jax.sharding.Mesh(np.array(jax.devices())[[2, 0, 3, 1]], ("data",))

    def adapt(self, pipeline):
        return infeed.jax.Loader(pipeline, self.mesh)

    def step(self, batch):
        images, numbers, valid = (
            np.concatenate([shard.data for shard in batch[name].addressable_shards])
            for name in ("image", "number", "valid")
        )
        return sample_codes(images[valid], numbers[valid])


class Torch(Driver):
    def __init__(self, folder):
        import torch

        super().__init__(folder)
        if self.ranks > 1:
            torch.distributed.init_process_group("gloo")

    def adapt(self, pipeline):
        return infeed.torch.DataLoader(pipeline, ["image", "number"])

    def step(self, batch):
        return sample_codes(*batch)


class Accelerate(Driver):
    def adapt(self, pipeline):
        import accelerate
        import torch

        self.accelerator = accelerate.Accelerator(cpu=True)
        assert self.accelerator.num_processes == self.ranks
        model = torch.nn.Linear(1, 1)
        self.model, self.optimizer, loader = self.accelerator.prepare(
            model,
            torch.optim.SGD(model.parameters(), lr=0),
            infeed.torch.DataLoader(pipeline, device=self.accelerator.device),
        )
        self.accelerator.register_for_checkpointing(loader)
        return loader

    def step(self, batch):
        self.accelerator.backward(self.model(batch["number"][:, None].float()).mean())
        self.optimizer.step()
        names = "image", "number", "valid"
        images, numbers, valid = self.accelerator.gather_for_metrics([batch[it] for it in names])
        return sample_codes(images[valid], numbers[valid]) if self.rank == 0 else []

    def save(self, step):
        self.accelerator.save_state(self.folder / str(step))
        self.accelerator.wait_for_everyone()

    def restore(self, step):
        self.accelerator.load_state(self.folder / str(step))


def lightning_trainer(ranks=1, **options):
    import lightning

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options.setdefault("strategy", "ddp" if ranks > 1 else "auto")
    options.setdefault("enable_checkpointing", False)
    return lightning.Trainer(accelerator="cpu", devices=ranks, **quiet, **options)


def lightning_module(make_loader=None):
    """A model that notes what it gets in `trained` and `validated`, and predicts the same."""
    import lightning
    import torch

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))
            self.trained, self.validated = [], []

        def training_step(self, batch, _):
            self.trained.append(sample_codes(*batch))
            return (self.weight * batch[1]).mean()

        def validation_step(self, batch, _):
            self.validated.append(sample_codes(*batch))
            mean = batch[1].double().mean()
            self.log("mean", mean, batch_size=len(batch[1]), sync_dist=True)

        def predict_step(self, batch, _):
            return sample_codes(*batch)

        def train_dataloader(self):
            return make_loader()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0)

    return Module()


class Lightning(Driver):
    reload_every = 0

    def adapt(self, pipeline):
        self.loader = infeed.torch.DataLoader(pipeline, ["image", "number"])
        return self.loader

    def fit(self, pipeline, checkpoint):
        from lightning.pytorch.callbacks import ModelCheckpoint

        saving = {"dirpath": self.folder, "filename": "{step}", "save_top_k": -1}
        callbacks = [
            ModelCheckpoint(**saving, every_n_train_steps=MID_EPOCH),
            ModelCheckpoint(**saving, every_n_epochs=EPOCH_END // STEPS),
        ]
        trainer = lightning_trainer(
            self.ranks,
            max_epochs=EPOCHS,
            reload_dataloaders_every_n_epochs=self.reload_every,
            enable_checkpointing=not checkpoint,
            callbacks=[] if checkpoint else callbacks,
        )
        module = lightning_module(lambda: self.adapt(pipeline))
        trainer.fit(module, ckpt_path=checkpoint and self.folder / f"step={checkpoint}.ckpt")
        return module.trained

    def validate(self, pipeline):
        module = lightning_module()
        (metrics,) = lightning_trainer(self.ranks).validate(module, self.adapt(pipeline), verbose=0)
        assert abs(metrics["mean"] - 24.5) < 1e-4, metrics
        predicted = lightning_trainer(self.ranks).predict(module, self.adapt(pipeline))
        assert predicted == module.validated
        return module.validated


class LightningReloading(Lightning):
    reload_every = 1


class Keras(Driver):
    """Under `DataParallel` on four devices. A metric tallies the samples of all processes."""

    def __init__(self, folder):
        super().__init__(folder)
        self.start_jax()
        import keras

        keras.distribution.set_distribution(
            keras.distribution.DataParallel(auto_shard_dataset=False)
        )

    def adapt(self, pipeline, **options):
        host = self.rank, self.ranks
        self.loader = infeed.keras.Dataset(pipeline, "image", "number", host=host, **options)
        return self.loader

    def run(self, method, dataset, saves=False, **options):
        import keras
        from keras import ops

        class Tally(keras.metrics.Metric):
            def __init__(self):
                super().__init__()
                self.table = self.add_variable((2, 50), "zeros", dtype="int32")

            def update_state(self, numbers, sums, sample_weight=None):
                places = ops.one_hot(ops.reshape(numbers, (-1,)), 50, dtype="int32")
                sums = ops.cast(ops.reshape(sums, (-1, 1)), "int32")
                self.table.assign(ops.stack([ops.sum(places, 0), ops.sum(places * sums, 0)]))

            def result(self):
                return 0.0

        class Summer(keras.Model):
            def build(self, _):
                self.nothing = self.add_weight((), "zeros")

            def call(self, images):
                return ops.sum(ops.cast(images, "float32"), (1, 2, 3))[:, None] + 0 * self.nothing

        driver, seen, tally, model = self, [], Tally(), Summer()

        class Watcher(keras.callbacks.Callback):
            def on_train_batch_end(self, *_, **__):
                model.state_sync()
                counts, sums = np.asarray(tally.table)
                codes = np.repeat(np.arange(50) * _BEYOND_ANY_SUM + sums, counts).tolist()
                seen.append(codes if driver.rank == 0 else [])
                if saves and len(seen) == MID_EPOCH:
                    driver.save(MID_EPOCH)

            def on_epoch_end(self, *_, **__):
                if saves and len(seen) == EPOCH_END:
                    driver.save(EPOCH_END)

            on_test_batch_end = on_train_batch_end

        model.compile(keras.optimizers.SGD(0.0), "mae", metrics=[tally])
        getattr(model, method)(dataset, callbacks=[Watcher()], verbose=0, **options)
        return seen

    def fit(self, pipeline, checkpoint):
        dataset = self.adapt(pipeline)
        if checkpoint:
            self.restore(checkpoint)
        return self.run("fit", dataset, not checkpoint, initial_epoch=dataset.epoch, epochs=EPOCHS)

    def validate(self, pipeline):
        return self.run("evaluate", self.adapt(pipeline))


def main(name, shard, folder):
    driver = globals()[name](folder)
    report = {str(it): driver.fit(training(shard), it) for it in (None, *SAVED_STEPS)}
    report["decoded"] = driver.loader.stats()["samples_made"]
    report["validation"] = driver.validate(validation(shard))
    Path(folder, f"report-{driver.rank}").write_text(json.dumps(report))


def start_job(code, ranks, *arguments, **environment):
    """Starts the processes of a job, with the variables that `torchrun` sets, and four devices."""
    environment |= {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "WORLD_SIZE": str(ranks),
        "LOCAL_WORLD_SIZE": str(ranks),
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "JAX_NUM_CPU_DEVICES": str(4 // ranks),
        "KERAS_BACKEND": "jax",
    }
    # A thread of gloo aborts the process if it frees its last tensor while Python exits.
    code = "import atexit, time; atexit.register(time.sleep, 0.5)\n" + textwrap.dedent(code)
    return [
        start_python(code, *arguments, RANK=str(rank), LOCAL_RANK=str(rank), **environment)
        for rank in range(ranks)
    ]


def run_job(code, ranks, *arguments, **environment):
    """What each process prints. All must succeed."""
    processes = start_job(code, ranks, *arguments, **environment)
    try:
        return [output_of(process, timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()


def check(name, ranks, shard, folder):
    """Runs a driver as a job, and compares what its models got with the pipeline's own batches."""
    run_job("import sys, trainers; trainers.main(*sys.argv[1:])", ranks, name, shard, folder)
    reports = [json.loads(Path(folder, f"report-{rank}").read_text()) for rank in range(ranks)]

    def seen(scenario):
        steps = zip(*(report[str(scenario)] for report in reports), strict=True)
        return [sorted(code for share in step for code in share) for step in steps]

    def reference(pipeline):
        batches = pipeline.load()
        return [
            sorted(sample_codes(it["image"][it.valid], it["number"][it.valid])) for it in batches
        ]

    expected = reference(training(shard))
    assert seen(None) == expected
    assert seen(EPOCH_END) == expected[EPOCH_END:]
    # Keras runs only whole epochs.
    assert seen(MID_EPOCH) == expected[STEPS if name == "Keras" else MID_EPOCH :]
    assert [report["decoded"] for report in reports] == [STEPS * 8 // ranks] * ranks
    validated = sorted(code for step in seen("validation") for code in step)
    assert validated == sorted(code for step in reference(validation(shard)) for code in step)
