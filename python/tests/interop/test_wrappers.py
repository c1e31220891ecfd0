"""The PyTorch adapter inside Lightning, Accelerate, and a stand-in for PyTorch/XLA.

test_trainers.py has the ordinary runs, and slow/test_torch_xla.py the real PyTorch/XLA.
"""

import contextlib
import json
import sys
import threading
import types

import pytest
import torch

import infeed
import infeed.torch
from support import numbered_records, pipeline_over
from trainers import lightning_module, lightning_trainer, run_job, sample_codes

FIELDS = ["image", "number"]


def codes(pipeline, *epochs):
    batches = (batch for epoch in epochs for batch in pipeline.load(epoch=epoch))
    return [sample_codes(it["image"][it.valid], it["number"][it.valid]) for it in batches]


def fitted(loader, epochs, checkpoint=None, validation=None, **options):
    module, trainer = lightning_module(), lightning_trainer(max_epochs=epochs, **options)
    trainer.fit(module, loader, validation, ckpt_path=checkpoint)
    return module, trainer


def test_a_second_trainer_goes_on_to_new_epochs(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    loader = infeed.torch.DataLoader(pipeline, FIELDS)
    assert fitted(loader, 2)[0].trained == codes(pipeline, 0, 1)
    assert fitted(loader, 2)[0].trained == codes(pipeline, 2, 3)
    later = infeed.torch.DataLoader(pipeline, FIELDS, epoch=loader.epoch)
    assert fitted(later, 2)[0].trained == codes(pipeline, 4, 5)
    with pytest.warns(infeed.InfeedWarning, match="will repeat"):
        fitted(infeed.torch.DataLoader(pipeline, FIELDS), 1)


def test_a_pass_that_lightning_cut_short_is_not_replayed(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    loader = infeed.torch.DataLoader(pipeline, FIELDS, epoch=1)
    trained = fitted(loader, 3, limit_train_batches=2)[0].trained
    assert trained == [step for epoch in (1, 2, 3) for step in codes(pipeline, epoch)[:2]]
    for epoch in 4, 5:
        assert fitted(loader, 5, max_steps=4)[0].trained == codes(pipeline, epoch)[:4]


def test_a_loop_that_sets_the_samplers_epoch_keeps_its_ranks_together(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    ranks = [infeed.torch.DataLoader(pipeline, ["number"], host=(it, 2)) for it in range(2)]
    list(ranks[0])
    for epoch in range(2):
        for loader in ranks:
            loader.sampler.set_epoch(epoch)
        assert len({number for loader in ranks for (it,) in loader for number in it.tolist()}) == 48
    ranks[0].sampler = None
    assert ranks[0].sampler is None


@pytest.mark.parametrize("epochs_run", [2, 3])
def test_a_trainer_takes_a_used_loader_back_to_a_checkpoint(numbered, tmp_path, epochs_run):
    from lightning.pytorch.callbacks import ModelCheckpoint

    pipeline = pipeline_over(numbered, shuffle=True)
    loader = infeed.torch.DataLoader(pipeline, FIELDS)
    saver = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    fitted(loader, epochs_run, callbacks=[saver], enable_checkpointing=True)
    assert fitted(loader, 3, tmp_path / "epoch=0.ckpt")[0].trained == codes(pipeline, 1, 2)


@pytest.mark.parametrize("step", [3, 6, 9])
def test_checkpoints_from_validation_resume_exactly(numbered, tmp_path, step):
    from lightning.pytorch.callbacks import ModelCheckpoint

    def run(*arguments, **options):
        train = infeed.torch.DataLoader(pipeline_over(numbered, shuffle=True), FIELDS)
        validation = infeed.torch.DataLoader(pipeline_over(numbered), FIELDS)
        return fitted(train, 3, *arguments, validation, val_check_interval=3, **options)[0]

    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1)
    whole = run(None, callbacks=[saver], enable_checkpointing=True).trained
    assert whole == codes(pipeline_over(numbered, shuffle=True), 0, 1, 2)
    assert run(tmp_path / f"step={step}.ckpt").trained == whole[step:]


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_prediction_has_new_augmentations(numbered, shuffle):
    pipeline = pipeline_over(numbered, shuffle=shuffle)
    module, trainer = fitted(infeed.torch.DataLoader(pipeline_over(numbered), FIELDS), 1)
    loader = infeed.torch.DataLoader(pipeline, FIELDS)
    passes = [trainer.predict(module, loader) for _ in range(3)]
    assert passes == [codes(pipeline, epoch) for epoch in (1, 2, 3)]
    with pytest.warns(infeed.InfeedWarning, match="epoch 1, so the same order"):
        trainer.predict(module, infeed.torch.DataLoader(pipeline, FIELDS))


def test_accelerate_steps_a_schedule_once_for_each_batch_as_the_docs_set_it_up(numbered):
    code = """
        import json, sys, accelerate, torch, infeed.torch, support
        split = accelerate.DataLoaderConfiguration(split_batches=True)
        accelerator = accelerate.Accelerator(cpu=True, dataloader_config=split)
        loader = infeed.torch.DataLoader(support.pipeline_over(sys.argv[1], shuffle=True))
        optimiser = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), 6)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=len(loader))
        optimiser, loader, schedule = accelerator.prepare(optimiser, loader, schedule)
        steps = []
        for batch in loader:
            steps.append([round(schedule.get_last_lr()[0]), len(batch["number"])])
            optimiser.step()
            schedule.step()
        print(json.dumps(steps))
    """
    out, _ = run_job(code, 2, numbered)
    assert json.loads(out.splitlines()[-1]) == [[rate, 4] for rate in range(6, 0, -1)]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_cache_that_workers_lose_is_warned_of(numbered, persistent):
    loader = infeed.torch.DataLoader(pipeline_over(numbered), FIELDS, cache="1GiB")
    wrapped = torch.utils.data.DataLoader(
        loader, None, num_workers=1, persistent_workers=persistent, multiprocessing_context="fork"
    )
    list(wrapped)
    # The worker inherits the filter that makes a warning an error.
    lost = pytest.raises(infeed.InfeedWarning, match="persistent_workers")
    with contextlib.nullcontext() if persistent else lost:
        assert len(list(wrapped)) == 7


def test_lightning_overfits_on_an_unshuffled_pipeline(numbered):
    loader = infeed.torch.DataLoader(pipeline_over(numbered), ["image", "number"])
    module, _ = fitted(loader, 2, overfit_batches=1)
    assert [[code // 200_000 for code in step] for step in module.trained] == [list(range(8))] * 2


def test_a_batch_that_a_trainer_rebuilt_keeps_its_flags(numbered):
    from lightning.pytorch.utilities import move_data_to_device

    *_, last = infeed.torch.DataLoader(pipeline_over(numbered))
    moved = move_data_to_device(last, "cpu")
    assert moved.valid.sum() == 2
    with pytest.raises(AttributeError, match="RecordIndex"):
        _ = moved.ids


def test_accelerate_sees_every_record_through_pytorchs_wrapper_too(numbered):
    code = """
        import json, sys, warnings, accelerate, torch, infeed.torch, support
        pipeline = support.pipeline_over(sys.argv[1], shuffle=True)
        accelerator = accelerate.Accelerator(cpu=True)
        for workers in 0, 1:
            ours = infeed.torch.DataLoader(pipeline, ["number"], epoch=3)
            wrapped = torch.utils.data.DataLoader(ours, None, num_workers=workers)
            loader = accelerator.prepare(wrapped)
            with warnings.catch_warnings(record=True) as caught:
                steps = [accelerator.gather(it).tolist() for _ in range(2) for (it,) in loader]
            warned = any("give infeed's own to prepare" in str(it.message) for it in caught)
            print(json.dumps([steps, len(loader), warned]))
    """
    out, _ = run_job(code, 2, numbered)
    pipeline = pipeline_over(numbered, shuffle=True)
    steps = [batch["number"].tolist() for epoch in (3, 4) for batch in pipeline.load(epoch=epoch)]
    doubled = [one + other for one, other in zip(steps[::2], steps[1::2], strict=True)]
    runs = [json.loads(line) for line in out.splitlines() if line.startswith("[[")]
    assert runs == [[doubled, 3, True], [doubled, 3, False]]  # A worker warns in its own process.


@pytest.fixture
def xla(monkeypatch):
    """`xla(spmd)` makes this the second of two processes, as far as the adapter asks."""

    def start(spmd):
        runtime = types.SimpleNamespace(is_spmd=lambda: spmd)
        runtime.process_index = runtime.global_ordinal = lambda: 1
        runtime.process_count = runtime.world_size = lambda: 2
        native = types.SimpleNamespace(_xla_runtime_is_initialized=lambda: True)
        module = types.SimpleNamespace(runtime=runtime, _XLAC=native, sync=lambda: None)
        monkeypatch.setitem(sys.modules, "torch_xla", module)

    return start


def test_spmd_on_several_hosts_is_refused_until_it_is_told_what_to_load(numbered, xla):
    early = infeed.torch.DataLoader(pipeline_over(numbered))
    xla(spmd=True)
    with pytest.raises(infeed.SpecError, match=r"host=\(0, 1\).*minibatch=True"):
        next(iter(early))
    for options in {}, {"device": "xla", "host": (1, 2)}:
        with pytest.raises(infeed.SpecError, match="under SPMD"):
            infeed.torch.DataLoader(pipeline_over(numbered), **options)
    for host, numbers in ((0, 1), range(8)), ((1, 2), range(4, 8)):
        batch = next(iter(infeed.torch.DataLoader(pipeline_over(numbered), host=host)))
        assert batch["number"].tolist() == list(numbers)


def test_padding_stays_under_xla_with_a_warning(numbered, xla):
    xla(spmd=False)
    with pytest.warns(infeed.InfeedWarning, match='fixed shapes; add "valid"'):
        rows = [len(it) for (it,) in infeed.torch.DataLoader(pipeline_over(numbered), ["number"])]
    assert rows == [4] * 7
    assert len(list(infeed.torch.DataLoader(pipeline_over(numbered), ["number", "valid"]))) == 7


@pytest.mark.parametrize(
    "call",
    [
        len,
        iter,
        lambda it: it.state_dict(),
        lambda it: it.set_epoch(1),
        lambda it: it.sampler.set_epoch(1),
    ],
)
def test_an_error_that_a_wrappers_thread_swallows_is_raised_at_the_next_call(write_shard, call):
    records = list(numbered_records(24))
    records[13]["image"] = b"not an image"
    loader, seen = infeed.torch.DataLoader(pipeline_over(write_shard(records))), []

    def swallow():
        with pytest.raises(infeed.DataError):
            seen.extend(batch.step for batch in loader)

    thread = threading.Thread(target=swallow)
    thread.start()
    thread.join()
    with pytest.raises(infeed.DataError, match="record 13"):
        call(loader)
    assert (seen, loader.state_dict()["step"]) == ([0], 1)


def test_the_upload_thread_chooses_its_gpu_before_it_touches_cuda(numbered, monkeypatch):
    """With a stand-in for CUDA, in which a thread's first GPU is 0, as in the real one."""
    current, touched = threading.local(), set()

    class Stream(types.SimpleNamespace):
        def __enter__(self):
            touched.add(getattr(current, "gpu", 0))

        def __exit__(self, *_):
            pass

        synchronize = __enter__

    def copy(tensor, *_, **__):
        touched.add(getattr(current, "gpu", 0))
        return tensor

    for name, stand_in in {
        "Stream": lambda device: Stream(),
        "stream": lambda stream: stream,
        "current_stream": lambda device: None,
        "current_device": lambda: getattr(current, "gpu", 0),
        "set_device": lambda device: setattr(current, "gpu", torch.device(device).index),
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    for name in "pin_memory", "to", "record_stream":
        monkeypatch.setattr(torch.Tensor, name, copy)

    loader = infeed.torch.DataLoader(pipeline_over(numbered), device="cuda")
    torch.cuda.set_device("cuda:3")  # As trainers do, after the loader was made.
    assert len(list(loader)) == 7
    assert (loader.device.index, touched) == (3, {3})


def test_a_loader_that_outlives_its_process_group_says_that_it_gives_a_slice(numbered):
    code = """
        import sys, pytest, torch.distributed as dist, infeed.torch, support
        dist.init_process_group("gloo")
        loader = infeed.torch.DataLoader(support.pipeline_over(sys.argv[1]), ["number"])
        assert len(next(iter(loader))[0]) == 4
        dist.barrier()
        dist.destroy_process_group()
        with pytest.warns(infeed.InfeedWarning, match="rank .'s slice, one of 2"):
            print(sum(len(it) for (it,) in loader))
    """
    assert run_job(code, 2, numbered)[0].splitlines()[-1] == "25"


def test_ranks_that_share_a_model_in_lightning_share_their_batches(numbered):
    code = """
        import json, sys, infeed.torch, support, trainers
        from lightning.pytorch.strategies import ModelParallelStrategy
        module = trainers.lightning_module()
        type(module).configure_model = lambda self: None
        strategy = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
        pipeline = support.pipeline_over(sys.argv[1], shuffle=True)
        trainer = trainers.lightning_trainer(2, max_epochs=1, strategy=strategy)
        trainer.fit(module, infeed.torch.DataLoader(pipeline, ["image", "number"]))
        print(json.dumps(module.trained))
    """
    expected = codes(pipeline_over(numbered, shuffle=True), 0)
    assert [json.loads(out.splitlines()[-1]) for out in run_job(code, 2, numbered)] == [
        expected
    ] * 2


def test_a_short_loader_that_lightning_starts_again_never_repeats_a_step(numbered, tmp_path):
    module, steps = lightning_module(), []
    module.transfer_batch_to_device = lambda batch, *_: steps.append(batch[1].step) or batch[0]
    long = infeed.torch.DataLoader(pipeline_over(numbered), FIELDS)
    short = infeed.torch.DataLoader(pipeline_over(numbered, shuffle=True))
    (trainer := lightning_trainer(max_epochs=2)).fit(module, [long, short])
    assert steps == [*range(7), *range(12, 19)]

    def resume(**options):
        short = infeed.torch.DataLoader(pipeline_over(numbered, shuffle=True), **options)
        lightning_trainer(max_epochs=3).fit(module, [long, short], ckpt_path=tmp_path / "a.ckpt")

    trainer.save_checkpoint(tmp_path / "a.ckpt")
    resume(epoch=short.epoch)
    assert steps[14:] == list(range(24, 31))
    with pytest.warns(infeed.InfeedWarning, match="earlier ones will repeat"):
        resume()


def test_accelerate_without_dispatching_does_not_slice_a_wrapped_loader_twice(numbered):
    code = """
        import json, sys, warnings, accelerate, torch, infeed.torch, support
        warnings.simplefilter("ignore")
        options = accelerate.DataLoaderConfiguration(dispatch_batches=False)
        accelerator = accelerate.Accelerator(cpu=True, dataloader_config=options)
        ours = infeed.torch.DataLoader(support.pipeline_over(sys.argv[1], shuffle=True), ["number"])
        loader = accelerator.prepare(torch.utils.data.DataLoader(ours))
        print(json.dumps([n for (it,) in loader for n in accelerator.gather(it).ravel().tolist()]))
    """
    batches = pipeline_over(numbered, shuffle=True).load(epoch=0)
    expected = [number for batch in batches for number in batch["number"].tolist()]
    assert json.loads(run_job(code, 2, numbered)[0].splitlines()[-1]) == expected
