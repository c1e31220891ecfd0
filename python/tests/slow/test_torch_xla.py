"""The PyTorch adapter under PyTorch/XLA, on its CPU device."""

import os

import pytest

import infeed.torch
from support import run_python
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
