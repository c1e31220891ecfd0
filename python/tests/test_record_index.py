"""The field `RecordIndex` indexes the dataset that the user holds."""

import pickle
import random

import numpy as np
import pytest

import infeed


@pytest.fixture
def whole(write_shard, tmp_path):
    for shard in range(3):
        numbers = range(20 * shard, 20 * shard + 20)
        write_shard(({"n": n, "kind": n % 4} for n in numbers), f"{shard}.tfrec")
    return infeed.tfrecord(tmp_path / "*.tfrec")


def indexed(dataset, of=None, **settings):
    fields = {"n": infeed.Int("n"), "index": infeed.RecordIndex(of=of)}
    return infeed.Pipeline(dataset, fields, 8, remainder="pad", **settings)


def assert_indexes(pipeline, held):
    numbers = np.array([record["n"][0] for record in held])
    batches = list(pipeline.load())
    for batch in batches:
        assert batch["index"].dtype == np.int64
        assert (batch["index"] >= 0).tolist() == batch.valid.tolist()
        assert (batch["index"][~batch.valid] == -1).all()
        assert numbers[batch["index"][batch.valid]].tolist() == batch["n"][batch.valid].tolist()
    assert batches


def random_part(dataset, rng):
    return rng.choice(
        [
            dataset.filter("kind", none_of=[rng.randrange(4)]),
            dataset.fraction(0.8, seed=rng.randrange(9)),
            dataset.fold(rng.randrange(4), 4)[0],
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_it_indexes_any_dataset_that_has_the_records(whole, seed):
    rng = random.Random(seed)
    held = random_part(whole, rng)
    parts = [random_part(held, rng) for _ in range(rng.randrange(1, 4))]
    read = rng.choice(
        [
            parts[0].balance("kind"),
            infeed.mixture(parts),
            infeed.mixture(parts, [rng.randrange(1, 4) for _ in parts]),
        ]
    )
    assert_indexes(indexed(read, shuffle=True), read)
    for of in read, held, whole, infeed.mixture([parts[0], whole]):
        assert_indexes(indexed(read, of, shuffle=True), of)


def test_ids_keep_their_meaning_in_a_mixture_of_parts(whole):
    parts = infeed.mixture([whole.filter("n", below=2), whole.filter("n", at_least=58)])
    own, of_whole = (indexed(parts, of).batch_at(0) for of in (None, whole))
    assert own.ids[:4].tolist() == of_whole.ids[:4].tolist() == [0, 1, 118, 119]
    assert own["index"].tolist() == [0, 1, 2, 3, -1, -1, -1, -1]
    assert of_whole["index"][:4].tolist() == [0, 1, 58, 59]


def test_shards_are_matched_under_any_name_and_order(whole, tmp_path):
    (tmp_path / "copy").write_bytes((tmp_path / "2.tfrec").read_bytes())
    assert_indexes(indexed(infeed.tfrecord(tmp_path / "copy", tmp_path / "0.tfrec"), whole), whole)
    twins = infeed.tfrecord(tmp_path / "copy", tmp_path / "2.tfrec")
    assert indexed(infeed.tfrecord(tmp_path / "2.tfrec"), twins).batch_at(0)["index"][0] == 20


def test_a_masked_record_keeps_its_index(write_shard):
    dataset = infeed.tfrecord(write_shard({"n": "bad" if n == 2 else n} for n in range(4)))
    with pytest.warns(infeed.InfeedWarning, match="masked"):
        batch = indexed(dataset, on_error="mask").batch_at(0)
        mapped = indexed(dataset, on_error="mask").map_samples(lambda it, rng: it).batch_at(0)
    assert (batch["index"][:5].tolist(), batch.valid.sum()) == ([0, 1, 2, 3, -1], 3)
    assert mapped["index"].tolist() == batch["index"].tolist()


def test_it_is_saved_and_sent_with_its_dataset(whole, write_shard, tmp_path):
    pipeline = indexed(infeed.tfrecord(tmp_path / "1.tfrec"), whole.filter("n", at_least=5))
    assert infeed.Pipeline.from_toml(pipeline.to_toml()) == pipeline
    assert infeed.Pipeline.from_toml(pipeline.to_toml()).fields == pipeline.fields
    assert pipeline.shapes["index"] == ((8,), np.int64)
    pinned = pickle.dumps(pipeline._pinned())
    write_shard([{"n": 99}], "00.tfrec")
    assert pickle.loads(pinned).batch_at(0)["index"][0] == 15
    assert pipeline.batch_at(0)["index"][0] == 16


def test_a_dataset_that_lacks_a_record_is_refused(whole):
    with pytest.raises(infeed.SpecError, match=r'field "index".*1\.tfrec, record 10.*`of`'):
        indexed(whole, whole.filter("n", below=30)).load()
    with pytest.raises(infeed.SpecError, match="of must come from"):
        infeed.RecordIndex(of="data/*")
    with pytest.raises(infeed.SpecError, match=r'field "index".*weight'):
        indexed(whole, whole.weight(-1))


def test_python_objects_of_one_length_are_told_apart():
    one, other = (infeed.from_python([{"n": n + first} for n in range(4)]) for first in (0, 9))
    both = infeed.mixture([one, other])
    assert_indexes(indexed(other, of=both), both)
    with pytest.raises(infeed.SpecError, match="is not in the dataset"):
        indexed(other, of=one).load()
