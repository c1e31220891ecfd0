"""Writing shards, reading single records, and choosing among them."""

import pickle

import numpy as np
import pytest

import infeed
from support import encode, picture


def numbers(dataset):
    pipeline = infeed.Pipeline(dataset, {"n": infeed.Int("number")}, batch_size=10)
    return [n for batch in pipeline.load() for n in batch["n"][batch.valid].tolist()]


def test_records_come_back_as_they_were_written(write_shard):
    features = {
        "text": ["é", b"\0\xff\0", bytearray(b"x")],
        "ints": np.array([[1, -2], [2**63 - 1, 0]]),
        "flag": np.True_,
        "floats": (1, np.float32(0.5)),
        "nothing": np.zeros(0, np.float32),
    }
    dataset = infeed.tfrecord(write_shard([features, b"", b"\xff"]))
    assert len(dataset) == 3
    assert dataset[0] == {
        "text": ["é".encode(), b"\0\xff\0", b"x"],
        "ints": [1, -2, 2**63 - 1, 0],
        "flag": [1],
        "floats": [1.0, 0.5],
        "nothing": [],
    }
    assert dataset.record(np.int64(0)) == infeed.encode_example(features)
    assert (dataset[1], dataset.record(-1)) == ({}, b"\xff")
    with pytest.raises(infeed.DataError, match=r"record 2 of .*not a tf.train.Example"):
        dataset[2]
    with pytest.raises(IndexError):
        dataset.record(3)


@pytest.mark.parametrize("value", [None, [1, "a"], 2**63, {"a": 1}, 1j])
def test_what_an_example_cannot_hold_is_refused_by_name(value):
    with pytest.raises(infeed.SpecError, match="feature 'odd'"):
        infeed.encode_example({"odd": value})


def test_a_writer_reports_failures(tmp_path):
    with pytest.raises(infeed.StorageError, match="missing"):
        infeed.RecordWriter(tmp_path / "missing" / "a.tfrec")
    with pytest.raises(OSError, match="/dev/full"), infeed.RecordWriter("/dev/full") as writer:
        writer.write(b"record")
    with pytest.raises(infeed.SpecError, match="closed"):
        writer.write(b"record")


def test_an_opened_dataset_iterates_and_pickles(numbered):
    dataset = infeed.tfrecord(numbered)
    assert [record["image"] for record in dataset] == [[encode(picture(n))] for n in range(50)]
    assert pickle.loads(pickle.dumps(dataset))[49]["name"] == [b"photo 49"]


def test_filters_and_fractions(numbered):
    dataset = infeed.tfrecord(numbered)
    chosen = dataset.filter("label", equals=True).filter("number", at_least=10, below=20)
    assert chosen.ids().tolist() == numbers(chosen) == [10, 13, 16, 19]
    assert chosen[0]["number"] == [10]
    assert numbers(dataset.filter("name", one_of=[b"photo 3", "photo 7"])) == [3, 7]
    tenth, rest = dataset.fraction(0.1), dataset.fraction(0.1, 1)
    assert len(tenth) == 5
    assert sorted(numbers(tenth) + numbers(rest)) == list(range(50))


def test_folds_hold_each_record_out_once_and_keep_groups_together(numbered):
    dataset = infeed.tfrecord(numbered)
    folds = [dataset.fold(index, 5, stratify="label") for index in range(5)]
    assert sorted(n for _, validation in folds for n in numbers(validation)) == list(range(50))
    assert all(sorted([*a.ids(), *b.ids()]) == list(range(50)) for a, b in folds)
    _, validation = dataset.fold(0, 3, group="label")
    assert len({n % 3 for n in numbers(validation)}) == 1


def test_mixtures_weigh_rename_and_balance(numbered, write_shard):
    other = write_shard({"n": 100 + n, "rare": n == 0} for n in range(20))
    renamed = infeed.tfrecord(other).rename(n="number")
    mixed = infeed.mixture([infeed.tfrecord(numbered), renamed], [1, 3]).samples_per_epoch(400)
    assert np.mean(np.array(numbers(mixed)) >= 100) == pytest.approx(0.75, abs=0.01)
    assert numbers(renamed.balance("rare")).count(100) == 10
