"""An adapter holds one snapshot of its dataset. See interop/ for PyTorch, Keras and Ray."""

import copy
import pickle

import pytest

import infeed
import infeed.jax
from bucket_server import BucketServer
from support import assert_same_batches, numbered_records, pipeline_over, run_python


@pytest.fixture
def growing(write_shard, tmp_path):
    """A shuffled pipeline over a glob, its first two epochs, and a call that adds a shard."""
    write_shard(numbered_records(32), "b.tfrec")
    pipeline = pipeline_over(tmp_path / "*.tfrec", shuffle=True, epochs=2)
    return pipeline, list(pipeline.load()), lambda: write_shard(numbered_records(16), "a.tfrec")


def test_a_shard_that_appears_changes_nothing_in_the_run(growing):
    pipeline, expected, add_shard = growing
    loader = infeed.jax.Loader(pipeline)
    batches = iter(loader)
    seen = [next(batches)]
    add_shard()
    state = loader.state_dict()
    assert state == seen[0].state == loader.pipeline.state_at(1)
    assert (len(loader), len(loader.pipeline.dataset)) == (4, 32)
    assert_same_batches([*seen, *batches, *loader], expected)
    loader.load_state_dict(state)
    assert_same_batches(copy.copy(loader), expected[1:4])

    assert len(infeed.jax.Loader(pipeline)) == len(infeed.jax.Loader(loader.pipeline)) == 6
    with pytest.raises(infeed.SpecError, match="32 records in 1 shards and is now 48"):
        infeed.jax.Loader(pipeline, resume=state)


def test_another_process_gets_the_same_shards_or_an_error(growing, write_shard, tmp_path):
    pipeline, expected, add_shard = growing
    pickled = pickle.dumps(infeed.jax.Loader(pipeline).pipeline)
    add_shard()
    code = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])).batch_at(5).ids)"
    assert run_python(code, pickled.hex()).strip() == str(expected[5].ids)

    write_shard(reversed(list(numbered_records(32))), "new").replace(tmp_path / "b.tfrec")
    with pytest.raises(infeed.DataError, match=r"b\.tfrec has other records"):
        pickle.loads(pickled).load()


@pytest.mark.parametrize("can_cache", [True, False])
@pytest.mark.filterwarnings("ignore:.*cache:infeed.InfeedWarning")
def test_lengths_states_and_epochs_open_nothing(write_shard, monkeypatch, tmp_path, can_cache):
    if not can_cache:
        (tmp_path / "file").touch()
        monkeypatch.setenv("INFEED_CACHE", str(tmp_path / "file" / "cache"))
    with BucketServer() as server:
        for shard in range(40):
            path = write_shard([{"n": shard, "kept": shard < 4}] * 2, f"{shard}.tfrec")
            server.put(f"bucket/{shard:02}.tfrec", path.read_bytes())
        dataset = infeed.tfrecord(f"{server.address}/bucket/{{00..39}}.tfrec")
        pipeline = infeed.Pipeline(dataset.filter("kept", equals=1), {"n": infeed.Int("n")}, 4)
        loader = infeed.jax.Loader(pipeline)
        requests = []
        server.fault = lambda method, path: requests.append((method, path))

        loader.load_state_dict(loader.state_dict())
        loader.set_epoch(3)
        assert (len(loader), len(loader.pipeline.dataset), requests) == (2, 8, [])
        for _ in range(2):
            assert [batch["n"].tolist() for batch in loader] == [[0, 0, 1, 1], [2, 2, 3, 3]]
        assert set(requests) == {("GET", f"bucket/{shard:02}.tfrec") for shard in range(4)}
        assert len(pickle.loads(pickle.dumps(loader.pipeline))) == 2
        server.shutdown()
