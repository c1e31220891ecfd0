"""Batches from Ray workers equal local ones."""

import gc
import os
import threading

import numpy as np
import pytest
import ray

import infeed
import infeed.ray
from infeed._placement import Placement
from infeed._snapshot import Snapshot
from support import (
    assert_same_batches,
    numbered_records,
    our_threads,
    pipeline_over,
    threads_left,
    wait_until,
)


def assert_identical(left, right):
    left, right = list(left), list(right)
    assert_same_batches(left, right)
    for one, other in zip(left, right, strict=True):
        assert (one.epoch, one.ids.tolist()) == (other.epoch, other.ids.tolist())
        forms = [[(name, type(it), it.dtype) for name, it in b.items()] for b in (one, other)]
        assert forms[0] == forms[1]


def test_they_come_from_another_node(numbered, workers):
    def where(sample, rng):
        return {"node": ray.get_runtime_context().get_node_id(), "process": os.getpid()}

    pipeline = infeed.ray.attach(pipeline_over(numbered), workers).map_samples(where)
    first, again = next(pipeline.load()), next(pipeline.load(epoch=1))
    assert ray.get_runtime_context().get_node_id() not in first["node"]
    assert len(set(first["process"])) == 2
    assert first["process"].tolist() == again["process"].tolist()


def test_the_workers_keep_a_pipelines_cache_from_load_to_load(numbered, workers):
    local = pipeline_over(numbered)
    remote = infeed.ray.attach(local, workers)
    for epoch, hits in enumerate([0, 50]):
        loader = remote.load(epoch=epoch, cache="1GiB")
        assert_identical(loader, local.load(epoch=epoch))
        assert loader.stats()["cache_hits"] == hits


def test_every_way_of_loading_gives_the_local_batches(numbered, workers):
    local = pipeline_over(numbered, shuffle=True, epochs=2, remainder="pad")
    fields = {
        **local.fields,
        "name": infeed.Bytes("name"),
        "half": infeed.Float("number", dtype="bfloat16"),
    }
    local = local.replace(fields=fields)
    remote = infeed.ray.attach(local, workers)
    for options in (
        {},
        {"host": (1, 2), "threads": 3},
        {"epoch": 5},
        {"resume": local.state_at(9)},
        {"epoch": 0, "resume": local.state_at(3), "host": (3, 4)},
    ):
        ours, theirs = remote.load(**options), local.load(**options)
        assert (len(ours), ours.state) == (len(theirs), theirs.state)
        assert_identical(ours, theirs)
        assert (len(ours), ours.state) == (0, theirs.state)
        for name in "batches", "samples", "samples_made", "bytes_read":
            assert ours.stats()[name] == theirs.stats()[name]
    assert list(remote.load(resume=local.state_at(14))) == []
    batch = next(remote.replace(epochs=None).load())
    assert batch["image"].flags.writeable
    assert batch.preview() == local.batch_at(0).preview()


def test_workers_share_a_block_shuffles_lanes(numbered, workers):
    def shuffled(lanes):
        return pipeline_over(numbered, 12, shuffle=infeed.BlockShuffle(2, 24, lanes), epochs=2)

    assert_identical(infeed.ray.attach(shuffled(4), workers).load(), shuffled(4).load())
    with pytest.raises(infeed.SpecError, match=r"2 workers cannot .* 3 lanes"):
        infeed.ray.attach(shuffled(3), workers).load()


def test_functions_give_the_local_results(numbered, workers):
    def per_sample(sample, rng):
        assert sample["image"].any(), "it was shown padding"
        return sample | {"noise": rng.random(), "text": b"x" * int(sample["number"])}

    def per_batch(batch, rng):
        return batch | {"noise": rng.permutation(batch["noise"])}

    local = pipeline_over(numbered).map_samples(per_sample).map_batches(per_batch)
    local = local.map_samples(lambda sample, rng: sample | {"more": rng.random()})
    assert_identical(infeed.ray.attach(local, workers).load(), local.load())

    padded = pipeline_over(numbered).map_samples(lambda sample, rng: {"noise": rng.random()})
    assert_identical(infeed.ray.attach(padded, workers).load(host=(1, 2)), padded.load(host=(1, 2)))


def test_functions_before_the_mix_run_in_the_workers(numbered, workers):
    def where(sample, rng):
        return sample | {"image": 255 - sample["image"], "process": os.getpid()}

    local = pipeline_over(numbered, 6)
    fields = {**local.fields, "weight": infeed.MixWeight(), "index": infeed.RecordIndex()}
    fields["partner"] = infeed.MixPartner("index")
    local = local.replace(fields=fields, mix=infeed.Mix(cutmix_alpha=1))
    local = local.map_samples(where, before_mix=True)
    ours, theirs = list(infeed.ray.attach(local, workers).load()), list(local.load())
    for batch in ours:
        assert os.getpid() not in batch.pop("process")
    for batch in theirs:
        del batch["process"]
    assert_identical(ours, theirs)


def test_relative_paths_are_the_trainers(numbered, workers, monkeypatch):
    monkeypatch.chdir(numbered.parent)
    local = pipeline_over(numbered.name)
    assert_identical(infeed.ray.attach(local, workers).load(), local.load())


def test_adapters_take_it(numbered, workers):
    local = pipeline_over(numbered, shuffle=True)
    for adapter in infeed.jax.Loader, infeed.torch.DataLoader:
        loader = adapter(infeed.ray.attach(local, workers), resume=local.state_at(2))
        assert_same_batches([*loader, *loader], list(local.replace(epochs=2).load())[2:])


def test_an_adapters_workers_keep_its_snapshot(numbered, workers, kill, ask, tmp_path):
    def opened(actor):
        kept = (it for it in gc.get_objects() if type(it) is Snapshot and it._opened)
        return {id(it._opened) for it in kept}

    local = pipeline_over(numbered, shuffle=True)
    (tmp_path / "b.tfrec").symlink_to(numbered)
    loader = infeed.jax.Loader(infeed.ray.attach(pipeline_over(tmp_path, shuffle=True), workers))
    (tmp_path / "a.tfrec").symlink_to(numbered)
    assert_same_batches(loader, local.load(epoch=0))
    before = ask(workers, opened)
    assert_same_batches(loader, local.load(epoch=1))
    assert all(before) and all(map(set.issubset, ask(workers, opened), before))
    kill(workers, 0)
    assert_same_batches(loader, local.load(epoch=2))
    assert loader.state_dict() == local.state_at(18)


def test_workers_share_the_rows_of_a_scattered_host(numbered, workers):
    local = pipeline_over(numbered, 12).map_samples(lambda it, rng: it | {"noise": rng.random()})
    rows = Placement([(0, 2), (4, 6), (10, 12)])
    remote = infeed.ray.attach(local, workers)
    assert_identical(remote._load((), 2, rows), local._load((), 2, rows))


def test_killing_a_worker_changes_no_batch(numbered, workers, kill):
    local = pipeline_over(numbered, 4, shuffle=True, epochs=2)
    remote = infeed.ray.attach(local, workers)
    loader, other = remote.load(), remote.load(epoch=7)
    batches, others = [next(loader), next(loader)], [next(other)]
    kill(workers, 1)
    assert_identical([*batches, *loader], local.load())
    assert_identical([*others, *other], local.load(epoch=7))
    assert loader.stats()["workers_lost"] == other.stats()["workers_lost"] == 1


def test_losing_a_node_changes_no_batch(numbered, cluster):
    settings = {"num_cpus": 0, "resources": {"spot": 1}}
    node = cluster.add_node(**settings, object_store_memory=100 << 20)
    local = pipeline_over(numbered, 4, shuffle=True, epochs=2)
    with infeed.ray.Workers(1, **settings) as workers:
        loader = infeed.ray.attach(local, workers).load()
        batches = [next(loader)]
        cluster.remove_node(node, allow_graceful=False)
        node = cluster.add_node(**settings, object_store_memory=100 << 20)
        assert_identical([*batches, *loader], local.load())
    assert loader.stats()["workers_lost"] >= 1
    cluster.remove_node(node)


def test_work_stays_bounded_and_ends_with_the_loader(numbered, workers, ask):
    def steps_made(actor):
        return [it._loader.state["step"] for it in actor._objects.values()]

    def process(_):
        return os.getpid()

    pipeline = infeed.ray.attach(pipeline_over(numbered, epochs=None), workers, in_flight=3)
    loader = pipeline.load()
    next(loader)
    for _ in range(20):
        # One was delivered, and two may wait for the trainer.
        assert all(1 <= steps <= 1 + 2 + 3 for (steps,) in ask(workers, steps_made))
    processes = ask(workers, process)
    assert all(map(our_threads, processes))
    del loader
    assert threads_left() == []
    assert ask(workers, steps_made) == [[], []]
    wait_until(lambda: not any(map(our_threads, processes)))


def test_bad_records_are_raised_or_reported_as_they_are_locally(write_shard, workers):
    records = list(numbered_records(24))
    records[13]["image"] = b"not an image"
    local = pipeline_over(write_shard(records))
    loader = infeed.ray.attach(local, workers).load()
    assert next(loader).step == 0
    with pytest.raises(infeed.DataError, match=r"shard\.tfrec, record 13"):
        next(loader)
    assert list(loader) == []

    local = local.replace(on_error="mask", epochs=2)
    with pytest.warns(infeed.InfeedWarning, match="masked a bad record") as caught:
        ours, theirs = infeed.ray.attach(local, workers).load(), local.load()
        assert_identical(ours, theirs)
    assert len(caught) == 2
    assert ours.bad_records() == theirs.bad_records() != []


def test_a_functions_mistakes_are_explained(numbered, workers):
    def fail(sample, rng):
        raise KeyError("no such thing")

    def vary(sample, rng):
        return {"x": np.zeros(1 + sample["number"] // 4)}

    remote, lock = infeed.ray.attach(pipeline_over(numbered), workers), threading.Lock()
    with pytest.raises(KeyError, match="no such thing") as caught:
        next(remote.map_samples(fail).load())
    assert "record 0" in caught.value.__notes__[0] and "in fail" in caught.value.__notes__[1]
    with pytest.raises(infeed.SpecError, match="same fields, types and shapes"):
        next(remote.map_samples(vary).load())
    with pytest.raises(infeed.SpecError, match=r"cannot be sent to the workers.*lock"):
        remote.map_samples(lambda sample, rng: lock).load()
    with pytest.raises(infeed.Error, match="could not send step 0"):
        next(remote.map_samples(lambda sample, rng: {"x": threading.Lock()}).load())


def test_workers_that_see_other_shards_are_refused(write_shard, workers):
    path = write_shard(numbered_records(16))

    class Shortens:
        """Changes the shard as a worker unpickles it, which is after the trainer has looked."""

        def __call__(self, sample, rng):
            return sample

        def __reduce__(self):
            return shorten, ()

    def shorten():
        os.symlink(shorter, link := f"{path}.{os.getpid()}")
        os.replace(link, path)

    shorter = write_shard(numbered_records(8), "shorter.tfrec")
    with pytest.raises(infeed.DataError, match=r"other records on .* \(8 against 16\)"):
        next(infeed.ray.attach(pipeline_over(path), workers).map_samples(Shortens()).load())


def test_slices_that_the_engine_refuses_are_explained(numbered, workers):
    remote = infeed.ray.attach(pipeline_over(numbered, 6), workers)
    with pytest.raises(infeed.SpecError, match=r"2 workers cannot .* but 1 can.*batch of 6"):
        remote.load(host=(0, 2))
    fields = {"image": remote.fields["image"], "label": infeed.Int("label", one_hot=3)}
    with pytest.raises(infeed.SpecError, match=r"2 workers cannot .* mixing group"):
        remote.replace(fields=fields, mix=infeed.Mix(mixup_alpha=1)).load()
    with pytest.raises(infeed.SpecError, match="seed was 0"):
        remote.replace(seed=1).load(resume=remote.state_at(1))
    with pytest.raises(infeed.SpecError, match="memory cap"):
        next(remote.load(memory=100))
