"""The PyTorch adapter, and PyTorch's own values as arguments."""

import copy
import json

import numpy as np
import pytest
import torch
import torchvision

import infeed
import infeed.torch
from infeed import ops
from support import assert_same_batches, pipeline_over, run_python, threads_left
from torch_model import accuracy, channels_first, new_model, train


def test_it_trains_a_model(numbered):
    loader = infeed.torch.DataLoader(channels_first(numbered, shuffle=True), device="cpu")
    model = train(new_model(), loader, epochs=8)
    assert accuracy(model, infeed.torch.DataLoader(channels_first(numbered))) > 0.9


def test_batches_hold_tensors_lists_or_tuples(numbered):
    fields = {"number": infeed.Float("number", dtype=torch.bfloat16), "name": infeed.Bytes("name")}
    pipeline = infeed.Pipeline(infeed.tfrecord(numbered), fields, 4)
    *_, last = loader = infeed.torch.DataLoader(pipeline)
    assert (len(loader), len(loader.dataset)) == (13, 50)
    assert last["number"].dtype == torch.bfloat16
    assert last["number"].tolist() == [48, 49, 0, 0]
    assert last["name"] == [b"photo 48", b"photo 49", b"", b""]
    assert last["valid"].tolist() == last.valid.tolist() == [True, True, False, False]
    valid, names = next(iter(infeed.torch.DataLoader(pipeline, ["valid", "name"])))
    assert (valid.dtype, names[0]) == (torch.bool, b"photo 0")
    assert threads_left() == []


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16"])
def test_dlpack_shares_a_batchs_memory(numbered, dtype):
    image = infeed.Image("image", shape=(24, 32, 3), dtype=dtype)
    array = infeed.Pipeline(infeed.tfrecord(numbered), {"x": image}, 4).batch_at(0)["x"]
    tensor = torch.from_dlpack(array)
    assert (tensor.data_ptr(), tensor.dtype) == (array.ctypes.data, getattr(torch, dtype))
    np.testing.assert_array_equal(tensor.float(), array.astype(np.float32))


def test_torchvisions_values_serve_as_arguments():
    bicubic = torchvision.transforms.InterpolationMode.BICUBIC
    assert ops.Resize(torch.Size([4, 5]), bicubic) == ops.Resize((4, 5), "bicubic")
    assert ops.Normalize(torch.tensor([0.5]), torch.tensor(2.0)) == ops.Normalize([0.5], 2)


def test_a_checkpoint_continues_in_the_middle_of_an_epoch(numbered, tmp_path):
    pipeline = pipeline_over(numbered, shuffle=True, epochs=3)
    loader = infeed.torch.DataLoader(pipeline, device="cpu")
    list(loader)
    for _ in zip(range(2), loader, strict=False):
        torch.save(loader.state_dict(), tmp_path / "data.pt")
    resumed = infeed.torch.DataLoader(pipeline)
    resumed.load_state_dict(torch.load(tmp_path / "data.pt"))
    twin = copy.deepcopy(resumed)
    assert_same_batches([*resumed, *resumed], list(pipeline.load())[8:])
    assert twin.epoch == 1


@pytest.mark.parametrize(
    ("start", "persistent"), [("fork", False), ("fork", True), ("spawn", True)]
)
def test_workers_neither_duplicate_nor_repeat_data(numbered, start, persistent):
    pipeline = pipeline_over(numbered, shuffle=True)
    ours = infeed.torch.DataLoader(pipeline)
    wrapped = torch.utils.data.DataLoader(
        ours, None, num_workers=2, multiprocessing_context=start, persistent_workers=persistent
    )
    assert len(wrapped) == 6
    for epoch in 0, 1:
        assert_same_batches(wrapped, pipeline.load(epoch=epoch))
    ours.set_epoch(7)
    assert_same_batches(wrapped, pipeline.load(epoch=7))


def test_ranks_share_each_batch_even_if_forked_from_one_loader(numbered, tmp_path):
    code = """
        import json, sys, torch, infeed.torch, support
        from torch import distributed
        path, meeting = sys.argv[1:]
        loader = infeed.torch.DataLoader(support.pipeline_over(path, shuffle=True), ["number"])

        def main(rank):
            distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
            wrapped = torch.utils.data.DataLoader(loader, None, num_workers=2)
            for source in wrapped, wrapped, loader:
                for (numbers,) in source:
                    parts = [torch.empty_like(numbers) for _ in range(2)]
                    distributed.all_gather(parts, numbers)
                    if rank == 0:
                        print(json.dumps(torch.cat(parts).tolist()), flush=True)

        torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
    """
    out = run_python(code, numbered, tmp_path / "meeting", GLOO_SOCKET_IFNAME="lo")
    expected = pipeline_over(numbered, shuffle=True, epochs=3).load()
    gathered = [json.loads(line) for line in out.splitlines() if line[1].isdigit()]
    assert gathered == [batch["number"].tolist() for batch in expected]
