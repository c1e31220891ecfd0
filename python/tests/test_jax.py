"""The JAX adapter, on four CPU devices and on two processes."""

import json
import socket

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import convnet
import infeed
import infeed.jax
from support import assert_same_batches, output_of, pipeline_over, start_python, threads_left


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


def test_processes_load_the_rows_of_their_own_devices(numbered):
    code = """
        import json, sys, jax, numpy as np, infeed, support
        path, address, rank = sys.argv[1:]
        jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
        seen = []
        for order in [0, 1, 2, 3], [2, 3, 0, 1], [0, 2, 1, 3]:
            mesh = jax.sharding.Mesh(np.array(jax.devices())[order], ("batch",))
            batch = next(iter(infeed.jax.Loader(support.pipeline_over(path), mesh)))
            assert batch["image"].shape == (8, 16, 16, 3)
            for shard in batch["number"].addressable_shards:
                assert np.asarray(shard.data).tolist() == np.arange(8)[shard.index].tolist()
            seen.append(batch.ids.tolist())
        print(json.dumps(seen))
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    ranks = [
        start_python(code, numbered, address, rank, JAX_NUM_CPU_DEVICES="2") for rank in (0, 1)
    ]
    first, second = (json.loads(output_of(rank).splitlines()[-1]) for rank in ranks)
    low, high = [0, 1, 2, 3], [4, 5, 6, 7]
    assert (first, second) == ([low, high, low + high], [high, low, low + high])
