"""The PyTorch adapter under PyTorch/XLA, on its CPU device."""

import os

import pytest

import infeed.torch
from support import numbered_records, pipeline_over, run_python
from torch_model import accuracy, channels_first, new_model, train

os.environ["PJRT_DEVICE"] = "CPU"


@pytest.mark.parametrize("way", ["device=", "MpDeviceLoader"])
def test_it_trains_a_model(numbered, way):
    import torch_xla
    from torch_xla.debug import metrics
    from torch_xla.distributed.parallel_loader import MpDeviceLoader

    device = torch_xla.device()

    def loader(**settings):
        pipeline = channels_first(numbered, **settings)
        if way == "device=":
            return infeed.torch.DataLoader(pipeline, device=device)
        return MpDeviceLoader(infeed.torch.DataLoader(pipeline), device)

    training = loader(shuffle=True)
    assert len(training) == 6
    model = new_model().to(device)
    metrics.clear_all()
    train(model, training, epochs=8)
    assert metrics.metric_data("ExecuteTime")[0] >= 47
    assert metrics.counter_value("UncachedCompile") in (None, 1, 2, 3)
    assert accuracy(model, loader()) > 0.9


def test_each_replica_loads_its_own_slice_of_each_new_epoch(numbered):
    code = """
        import sys, torch_xla, infeed.torch, support
        from torch_xla.distributed.parallel_loader import MpDeviceLoader
        pipeline = support.pipeline_over(sys.argv[1], shuffle=True)
        whole = [batch["number"].tolist() for batch in pipeline.replace(epochs=2).load()]

        def main(rank):
            ours = infeed.torch.DataLoader(pipeline)
            loader = MpDeviceLoader(ours, torch_xla.device())
            seen = [batch["number"].tolist() for _ in range(2) for batch in loader]
            assert seen == [numbers[2 * rank :][:2] for numbers in whole], (rank, seen)
            sys.stdout.write(f"{rank}\\n")

        torch_xla.launch(main, start_method="fork")
    """
    assert sorted(run_python(code, numbered, CPU_NUM_DEVICES="4").split()) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_error_reaches_the_trainer_through_mpdeviceloader(write_shard, wrapped):
    import torch
    import torch_xla
    from torch_xla.distributed.parallel_loader import MpDeviceLoader

    records = list(numbered_records(32))
    records[21]["image"] = b"not an image"
    ours, seen = infeed.torch.DataLoader(pipeline_over(write_shard(records))), []
    source = torch.utils.data.DataLoader(ours, None) if wrapped else ours
    with pytest.raises(infeed.DataError, match="record 21"):
        for batch in MpDeviceLoader(source, torch_xla.device()):
            seen += batch["number"].tolist()
    assert (seen, ours.state_dict()["step"]) == (list(range(16)), 2)


@pytest.mark.parametrize("way", ["device=", "MpDeviceLoader"])
def test_resuming_and_validation(numbered, way):
    import torch_xla
    from torch_xla.distributed.parallel_loader import MpDeviceLoader

    def numbers(pipeline, fields, **options):
        device = torch_xla.device()
        if way == "device=":
            loader = infeed.torch.DataLoader(pipeline, fields, device=device, **options)
        else:
            loader = MpDeviceLoader(infeed.torch.DataLoader(pipeline, fields, **options), device)
        return [[it.tolist() for it in batch] for batch in loader]

    pipeline = pipeline_over(numbered, shuffle=True, epochs=2)
    expected = [[batch["number"].tolist()] for batch in pipeline.load()]
    for step in 6, 8:
        assert numbers(pipeline, ["number"], resume=pipeline.state_at(step)) == expected[step:]
    *_, last = numbers(pipeline_over(numbered), ["number", "valid"])
    assert last == [[48, 49] + [0] * 6, [True] * 2 + [False] * 6]
    with pytest.warns(infeed.InfeedWarning, match="fixed shapes"):
        assert numbers(pipeline_over(numbered), ["number"])[-1] == last[:1]


def test_spmd_gets_the_global_batch_or_a_refusal(numbered):
    """The CPU runtime has one process, so only the count of hosts is a stand-in."""
    code = """
        import sys, numpy as np, pytest, torch_xla, infeed.torch, support
        import torch_xla.distributed.spmd as xs, torch_xla.runtime as xr
        from torch_xla.distributed.parallel_loader import MpDeviceLoader
        xr.use_spmd()
        device, mesh = torch_xla.device(), xs.Mesh(np.arange(4), (4,), ("data",))
        xr.process_index, xr.process_count = lambda: 1, lambda: 2

        def made(**options):
            return infeed.torch.DataLoader(support.pipeline_over(sys.argv[1]), **options)

        with pytest.raises(infeed.SpecError, match="minibatch=True"):
            made()
        sharding = xs.ShardingSpec(mesh, ("data",))
        for loader in (
            made(device=device),
            MpDeviceLoader(made(host=(0, 1)), device, input_sharding=sharding),
        ):
            print([batch["number"].tolist() for batch in loader][0])
    """
    assert run_python(code, numbered, CPU_NUM_DEVICES="4").splitlines() == [str([*range(8)])] * 2


def test_uploads_that_cross_a_sync_keep_their_values(write_shard):
    import torch_xla

    fields = {str(it): infeed.Int("n", offset=it + 1) for it in range(8)}
    pipeline = infeed.Pipeline(
        infeed.tfrecord(write_shard({"n": n} for n in range(600))), fields, 1
    )
    loader = infeed.torch.DataLoader(pipeline, list(fields), device=torch_xla.device())
    batches = list(loader)
    seen = [[it.cpu().item() for it in batch] for batch in batches]
    assert seen == [list(range(n + 1, n + 9)) for n in range(600)]
