"""The JAX adapter, on four CPU devices and on two processes."""

import copy
import json

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import convnet
import infeed
import infeed.jax
from infeed import ops
from support import (
    assert_same_batches,
    free_port,
    output_of,
    pipeline_over,
    start_python,
    threads_left,
)


def test_it_trains_a_model_without_recompiling(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    loader = infeed.jax.Loader(
        pipeline.replace(fields={**pipeline.fields, "name": infeed.Bytes("name")})
    )
    traces = []

    @jax.jit
    def step(state, batch):
        traces.append(batch.valid)
        return convnet.train_step(state, batch)

    state = convnet.initial_state(3, widths=(3, 8))
    for _ in range(10):
        for batch in loader:
            state, _ = step(state, batch)
    assert batch["name"][0].startswith(b"photo")
    assert len(traces) <= 2  # The first state is not on the mesh yet.
    assert convnet.accuracy(state["params"], infeed.jax.Loader(pipeline_over(numbered))) > 0.9


@pytest.mark.parametrize(
    ("spec", "rows", "columns"),
    [(None, 2, 16), (P("data"), 4, 16), (P("data", None, "model"), 4, 8)],
)
def test_batches_are_split_as_the_sharding_says(numbered, spec, rows, columns):
    mesh = Mesh(np.array(jax.devices()[::-1]).reshape(2, 2), ("data", "model"))
    pipeline = pipeline_over(numbered)
    batches = list(infeed.jax.Loader(pipeline, mesh if spec is None else NamedSharding(mesh, spec)))
    assert_same_batches(batches, pipeline.load())
    shapes = {name: it.addressable_shards[0].data.shape for name, it in batches[0].items()}
    assert shapes == {"image": (rows, 16, columns, 3)} | dict.fromkeys(
        ["label", "number", "valid"], (rows,)
    )


def test_each_pass_is_a_new_epoch_and_a_state_continues_one(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    loader = infeed.jax.Loader(pipeline)
    assert len(loader) == 6
    assert_same_batches(loader, pipeline.load(epoch=0))
    for batch in loader:
        if batch.step == 7:
            break
    assert threads_left() == []
    state = loader.state_dict()
    assert state == batch.state
    assert_same_batches(loader, pipeline.load(epoch=2))

    resumed = infeed.jax.Loader(pipeline, resume=state)
    resumed.set_epoch(1)
    assert [batch.step for batch in resumed] == [8, 9, 10, 11]
    assert (resumed.epoch, resumed.stats()["batches"]) == (2, 4)
    with pytest.raises(infeed.SpecError, match="seed was 0"):
        infeed.jax.Loader(pipeline.replace(seed=1)).load_state_dict(state)


def test_a_plain_batch_enters_jit_with_its_flags(numbered):
    assert jax.jit(lambda batch: batch["valid"].sum())(pipeline_over(numbered).batch_at(6)) == 2


def test_a_functions_scalar_is_replicated(numbered):
    pipeline = pipeline_over(numbered).map_batches(lambda batch, rng: batch | {"weight": 0.25})
    weight = next(iter(infeed.jax.Loader(pipeline)))["weight"]
    assert (weight.shape, float(weight), len(weight.devices())) == ((), 0.25, 4)


def test_what_jax_cannot_hold_is_refused(numbered, write_shard):
    with pytest.raises(infeed.SpecError, match="batch of 6 cannot be split"):
        infeed.jax.Loader(pipeline_over(numbered, batch_size=6))
    dataset = infeed.tfrecord(write_shard([{"id": 1 << 40}]))
    with pytest.raises(infeed.DataError, match=r"'id' holds 1099511627776.*x64"):
        list(infeed.jax.Loader(infeed.Pipeline(dataset, {"id": infeed.Int("id")}, 4)))


def test_a_function_may_change_the_rows_if_the_devices_can_share_them(numbered):
    def rows_at(places):
        return lambda batch, rng: {"number": batch["number"][places]}

    pipeline = pipeline_over(numbered)
    batch = next(iter(infeed.jax.Loader(pipeline.map_batches(rows_at([0, 2, 4, 6])))))
    assert (batch["number"].tolist(), batch["valid"].tolist()) == ([0, 2, 4, 6], [True] * 4)
    with pytest.raises(infeed.SpecError, match="'number' 3 rows for 8 samples"):
        next(iter(infeed.jax.Loader(pipeline.map_batches(rows_at([0, 1, 2])))))


def first_step(loader):
    return next(iter(loader)).step


def test_a_second_adapter_warns_that_it_repeats_the_first_epoch(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    first = infeed.jax.Loader(pipeline)
    assert [first_step(first), first_step(first)] == [0, 6]
    larger = {"image": infeed.Image("image", [ops.RandomCrop(20)])}
    for again in (
        pipeline,
        pipeline.replace(fields=larger, batch_size=4),
        infeed.Pipeline(pipeline.dataset, larger, 8, shuffle=True),
    ):
        with pytest.warns(infeed.InfeedWarning, match="will repeat; pass epoch="):
            assert first_step(infeed.jax.Loader(again)) == 0
    assert first_step(infeed.jax.Loader(pipeline, epoch=first.epoch)) == 12
    assert first_step(infeed.jax.Loader(pipeline, epoch=0)) == 0
    assert first_step(infeed.jax.Loader(pipeline, resume=pipeline.state_at(0))) == 0
    assert first_step(infeed.jax.Loader(pipeline.replace(seed=1))) == 0


def test_unshuffled_passes_warn_only_if_they_would_repeat_random_ops(numbered):
    augmented = pipeline_over(numbered)
    fixed = augmented.replace(fields={"image": infeed.Image("image", [ops.CenterCrop(8)])})
    assert [first_step(infeed.jax.Loader(it)) for it in (fixed, fixed, augmented)] == [0, 0, 0]
    with pytest.warns(infeed.InfeedWarning, match="augmentations will repeat"):
        first_step(infeed.jax.Loader(augmented))


def test_a_copy_has_a_place_of_its_own(numbered):
    loader = infeed.jax.Loader(pipeline_over(numbered, shuffle=True))
    assert [first_step(copy.copy(loader)) for _ in range(2)] == [0, 0]
    batches = iter(loader)
    assert next(batches).step == 0
    assert first_step(copy.copy(loader)) == 6
    assert (next(batches).step, loader.epoch, loader.state_dict()["step"]) == (1, 1, 2)


def test_processes_decode_only_the_rows_of_their_own_devices(numbered):
    code = """
        import json, sys, jax, numpy as np, pytest, infeed, support
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        path, address, rank = sys.argv[1:]
        jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
        plain = support.pipeline_over(path)
        noisy = plain.map_samples(lambda sample, rng: sample | {"noise": rng.integers(99)})
        doubled = plain.map_batches(
            lambda batch, rng: {k: np.repeat(batch[k], 2, axis=0) for k in [*batch, "valid"]}
        )
        fields = {**plain.fields, "label": infeed.Int("label", one_hot=3)}
        mixed = plain.replace(fields=fields, mix=infeed.Mix(cutmix_alpha=1))
        blocks = plain.replace(shuffle=infeed.BlockShuffle(2, 16, 2), remainder="pad")
        seen = []
        for order, shape, pipeline in [
            ([0, 1, 2, 3], (4, 1), plain),
            ([2, 3, 0, 1], (4, 1), plain),
            ([0, 2, 1, 3], (4, 1), noisy),
            ([2, 0, 1, 3], (4, 1), doubled),
            ([0, 2, 3, 1], (4, 1), mixed),
            ([0, 2, 3, 1], (4, 1), mixed.replace(mix=infeed.Mix(mixup_alpha=1, group_size=4))),
            ([0, 2, 1, 3], (4, 1), blocks),
            ([0, 2, 1, 3], (2, 2), plain),
        ]:
            mesh = Mesh(np.array(jax.devices())[order].reshape(shape), ("data", "model"))
            loader = infeed.jax.Loader(pipeline, NamedSharding(mesh, P("data")), epoch=0)
            for batch in loader:
                whole = pipeline.batch_at(batch.step)
                for name, array in batch.items():
                    assert array.shape == whole[name].shape
                    for shard in array.addressable_shards:
                        np.testing.assert_array_equal(shard.data, whole[name][shard.index])
                if batch.step == 0:
                    ids = batch.ids.tolist() if pipeline in (plain, noisy, mixed) else None
            seen.append([ids, loader.stats()["samples_made"]])
        with pytest.warns(infeed.InfeedWarning, match="one of 2 processes"):
            plain.load().close()
        print(json.dumps(seen))
    """
    address = f"127.0.0.1:{free_port()}"
    ranks = [
        start_python(code, numbered, address, rank, JAX_NUM_CPU_DEVICES="2") for rank in (0, 1)
    ]
    first, second = (json.loads(output_of(rank).splitlines()[-1]) for rank in ranks)
    # The last batch has two records, which go to whoever has the mesh's first device.
    assert list(zip(first, second, strict=True)) == [
        ([[0, 1, 2, 3], 26], [[4, 5, 6, 7], 24]),
        ([[4, 5, 6, 7], 24], [[0, 1, 2, 3], 26]),
        ([[0, 1, 4, 5], 26], [[2, 3, 6, 7], 24]),
        ([None, 24], [None, 26]),
        ([[0, 1, 6, 7], 26], [[2, 3, 4, 5], 24]),
        ([None, 50], [None, 50]),  # Each mixing group has rows of both.
        ([None, 26], [None, 24]),
        ([list(range(8)), 50], [list(range(8)), 50]),  # Each row has a device of both.
    ]
