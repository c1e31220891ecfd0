"""The PyTorch adapter, and PyTorch's own values as arguments."""

import copy
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchvision

import infeed
import infeed.torch
from infeed import ops
from support import assert_same_batches, numbered_records, pipeline_over, run_python, threads_left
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


@pytest.mark.parametrize("device", [None, "cpu"])
def test_tuples_without_valid_have_no_padded_or_masked_rows(write_shard, device):
    records = list(numbered_records(20))
    records[10]["image"] = b"not an image"
    pipeline = pipeline_over(write_shard(records), on_error="mask")
    pipeline = pipeline.replace(fields={**pipeline.fields, "name": infeed.Bytes("name")})
    with pytest.warns(infeed.InfeedWarning, match="masked a bad record"):
        cut = list(infeed.torch.DataLoader(pipeline, ["image", "number", "name"], device=device))
        whole = list(infeed.torch.DataLoader(pipeline, ["image", "valid"], device=device))
    numbers = [n for n in range(20) if n != 10]
    assert torch.cat([it for _, it, _ in cut]).tolist() == numbers
    assert [name for *_, names in cut for name in names] == [b"photo %d" % n for n in numbers]
    for (images, *_), (padded, valid) in zip(cut, whole, strict=True):
        assert len(padded) == 8
        assert torch.equal(images, padded[valid])


@pytest.mark.parametrize("mix", [None, infeed.Mix(mixup_alpha=1)])
def test_ranks_share_the_records_of_a_short_batch_evenly(numbered, mix):
    base = pipeline_over(numbered, 40).map_samples(lambda it, rng: it | {"noise": rng.random()})
    fields = {**base.fields, "label": infeed.Int("label", one_hot=3)}
    pipeline, names = base.replace(fields=fields, mix=mix), ["image", "label", "noise"]
    shares = [list(infeed.torch.DataLoader(pipeline, names, host=(it, 4)))[-1] for it in range(4)]
    assert [len(share[0]) for share in shares] == ([4, 2, 2, 2] if mix else [3, 2, 3, 2])
    for name, parts in zip(names, zip(*shares, strict=True), strict=True):
        np.testing.assert_array_equal(torch.cat(parts), pipeline.batch_at(1)[name][:10])


def test_a_rank_that_gets_no_rows_is_warned(write_shard):
    pipeline = pipeline_over(write_shard(numbered_records(9)))
    with pytest.warns(infeed.InfeedWarning, match="gets no rows"):
        shares = [infeed.torch.DataLoader(pipeline, ["number"], host=(it, 2)) for it in (0, 1)]
        rows = [[len(numbers) for (numbers,) in share] for share in shares]
    assert sorted(rows) == [[4, 0], [4, 1]]


def test_padding_that_cannot_be_cut_off_is_refused(numbered):
    def two_views(batch, rng):
        return batch | {"image": np.concatenate([batch["image"]] * 2), "scale": 0.5}

    pipeline = pipeline_over(numbered).map_batches(two_views)
    *_, (labels, scale) = infeed.torch.DataLoader(pipeline, ["label", "scale"])
    assert (len(labels), scale) == (2, 0.5)
    with pytest.raises(infeed.SpecError, match="'image', since a function gave it 16 rows for 8"):
        list(infeed.torch.DataLoader(pipeline, ["image", "label"]))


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
def test_workers_neither_duplicate_nor_repeat_nor_add_data(numbered, tmp_path, start, persistent):
    pipeline = pipeline_over(numbered, shuffle=True)
    (tmp_path / "b.tfrec").symlink_to(numbered)
    ours = infeed.torch.DataLoader(pipeline_over(tmp_path, shuffle=True))
    (tmp_path / "a.tfrec").symlink_to(numbered)
    wrapped = torch.utils.data.DataLoader(
        ours, None, num_workers=2, multiprocessing_context=start, persistent_workers=persistent
    )
    assert len(wrapped) == 6
    for epoch in 0, 1:
        assert_same_batches(wrapped, pipeline.load(epoch=epoch))
    ours.set_epoch(7)
    assert_same_batches(wrapped, pipeline.load(epoch=7))
    assert (ours.state_dict(), len(ours.dataset)) == (pipeline.state_at(48), 50)
    assert_same_batches(pickle.loads(pickle.dumps(ours)), pipeline.load(epoch=8))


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


def test_a_wrappers_thread_loads_the_slice_of_the_loaders_maker(numbered, monkeypatch):
    """A stand-in for PyTorch/XLA with replicas as threads, which slow/test_torch_xla.py runs."""
    replica = threading.get_ident()
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(
        torch.distributed, "get_rank", lambda: int(threading.get_ident() == replica)
    )
    loader = infeed.torch.DataLoader(pipeline_over(numbered))
    with ThreadPoolExecutor() as wrapper:
        assert wrapper.submit(lambda: next(iter(loader))["number"].tolist()).result() == [
            4,
            5,
            6,
            7,
        ]
