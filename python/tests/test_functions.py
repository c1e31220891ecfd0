"""Users' own functions."""

import pickle
import threading
import traceback

import numpy as np
import pytest

import infeed
from support import assert_same_batches, pipeline_over, threads_left


def noisy_half(sample, rng):
    image = sample["image"][::2, ::2].astype(np.float32)
    return {"image": image, "noise": rng.random(), "text": b"x" * int(sample["number"])}


def with_noise(batch, rng):
    return batch | {"noise": np.full(len(batch.ids), rng.random())}


def test_samples_may_change_shape_and_padding_stays_zero(numbered):
    pipeline = pipeline_over(numbered)
    batch, plain = pipeline.map_samples(noisy_half).batch_at(6), pipeline.batch_at(6)
    np.testing.assert_array_equal(batch["image"], plain["image"][:, ::2, ::2])
    assert batch["image"].dtype == np.float32
    assert (batch["noise"] > 0).tolist() == batch.valid.tolist() == plain.valid.tolist()
    assert batch["text"].tolist() == [b"x" * 48, b"x" * 49] + [b""] * 6


@pytest.mark.parametrize("per_sample", [True, False])
def test_generators_depend_on_the_position_alone(numbered, per_sample):
    base = pipeline_over(numbered, epochs=2)
    pipeline = (
        base.map_samples(noisy_half, threads=3) if per_sample else base.map_batches(with_noise)
    )
    whole = list(pipeline.load())
    noise = np.concatenate([batch["noise"][batch.valid] for batch in whole])
    assert len(set(noise)) == (100 if per_sample else 14)
    assert_same_batches(whole[5:], pickle.loads(pickle.dumps(pipeline)).load(resume=whole[4].state))
    assert_same_batches(whole[3:4], [pipeline.batch_at(3)])
    halves = zip(pipeline.load(host=(0, 2)), pipeline.load(host=(1, 2)), strict=True)
    for batch, (left, right) in zip(whole, halves, strict=True):
        np.testing.assert_array_equal([*left["noise"], *right["noise"]], batch["noise"])
    assert pipeline.replace(seed=1).batch_at(0)["noise"][0] != noise[0]


def test_chained_functions_draw_independently(numbered):
    def draw(name):
        return lambda sample, rng: sample | {name: rng.random()}

    batch = pipeline_over(numbered).map_samples(draw("a")).map_samples(draw("b")).batch_at(0)
    assert len({*batch["a"], *batch["b"]}) == 16


def test_functions_run_in_order_ahead_of_the_trainer(numbered):
    third_done = threading.Event()

    def second(batch, rng):
        if batch.step == 2:
            third_done.set()
        return {"sum": batch["noise"] + batch["number"]}

    with pipeline_over(numbered).map_batches(with_noise).map_batches(second).load() as loader:
        batch = next(loader)
        assert third_done.wait(10)
        assert (loader.state, len(loader), loader.stats()["batches"]) == (batch.state, 6, 1)
    assert batch["sum"].astype(int).tolist() == list(range(8))


def test_an_exception_keeps_its_type_and_traceback_and_comes_in_turn(numbered):
    def fails_on_twenty(sample, rng):
        return {"inverse": 1 / (int(sample["number"]) - 20)}

    loader = pipeline_over(numbered).map_samples(fails_on_twenty, threads=2).load()
    assert [next(loader).step, next(loader).step] == [0, 1]
    with pytest.raises(ZeroDivisionError) as caught:
        next(loader)
    assert traceback.extract_tb(caught.tb)[-1].name == "fails_on_twenty"
    assert "record 20, in slot 4 of step 2" in caught.value.__notes__[0]
    assert (list(loader), threads_left()) == ([], [])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda sample, rng: sample["image"], infeed.SpecError, "must return a dict"),
        (lambda sample, rng: {"x": [0] * sample["number"]}, infeed.SpecError, "same fields"),
        (lambda sample, rng: next(iter(())), RuntimeError, "StopIteration"),
    ],
)
def test_a_wrong_function_cannot_pass_silently(numbered, function, error, message):
    with pytest.raises(error, match=message):
        list(pipeline_over(numbered).map_samples(function).load())


def test_a_function_is_not_dropped_from_a_saved_spec(numbered):
    with pytest.raises(infeed.SpecError, match="Python functions"):
        pipeline_over(numbered).map_batches(with_noise).to_toml()


def test_a_loader_keeps_its_threads_and_times_each_function(numbered):
    threads = set()

    def note_thread(sample, rng):
        threads.add(threading.current_thread())
        return sample

    pipeline = pipeline_over(numbered).map_samples(note_thread, threads=3)
    loader = pipeline.map_batches(with_noise).map_batches(with_noise).load()
    assert len(list(loader)) == 7
    assert 1 <= len(threads) <= 3
    assert threads_left() == []
    seconds = loader.stats()["function_seconds"]
    assert list(seconds) == ["note_thread", "with_noise", "with_noise #2"]
    assert 0 < sum(seconds.values()) == pytest.approx(loader.stats()["python_seconds"])


def twice(batch, rng):
    return {name: np.concatenate([rows, rows]) for name, rows in batch.items()}


def test_valid_follows_a_function_that_changes_the_rows_or_is_refused(numbered):
    first, *_, last = pipeline_over(numbered).map_batches(twice).load()
    assert (len(first["number"]), first.valid.tolist()) == (16, [True] * 16)
    with pytest.raises(infeed.SpecError, match=r"no `ids`.*number of rows.*RecordIndex"):
        _ = first.ids
    with pytest.raises(infeed.SpecError, match='return "valid" too'):
        _ = last["valid"]

    told = pipeline_over(numbered).map_batches(lambda b, rng: twice({**b, "valid": b.valid}, rng))
    last = told.batch_at(6)
    assert last["number"][last.valid].tolist() == [48, 49, 48, 49]


def test_a_function_that_moves_the_padding_must_move_valid_too(numbered):
    def by_label(batch, rng):
        return {name: rows[np.argsort(batch["label"])] for name, rows in batch.items()}

    with pytest.warns(infeed.InfeedWarning, match='return "valid" too, in the new order'):
        pipeline_over(numbered).map_batches(by_label).batch_at(6)
    told = pipeline_over(numbered).map_batches(lambda b, _: by_label({**b, "valid": b.valid}, _))
    last = told.batch_at(6)
    assert last["number"][last.valid].tolist() == [48, 49]

    one_field = pipeline_over(numbered).map_batches(lambda b, _: b | {"number": b["number"][::-1]})
    assert one_field.batch_at(6)["number"][-2:].tolist() == [49, 48]


def test_a_function_may_cut_the_padding_off_itself(numbered):
    def trimmed(batch, rng):
        return {name: rows[batch.valid] for name, rows in batch.items()}

    pipeline = pipeline_over(numbered)
    last = pipeline.map_batches(trimmed).map_samples(noisy_half).batch_at(6)
    assert (last.ids.tolist(), last.valid.tolist()) == ([48, 49], [True, True])
    expected = pipeline.map_batches(with_noise).map_samples(noisy_half).batch_at(6)
    np.testing.assert_array_equal(last["noise"], expected["noise"][:2])
    # As many rows, but not those.
    other = pipeline.map_batches(lambda batch, rng: {"number": batch["number"][::4]}).batch_at(6)
    assert not hasattr(other, "valid")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (twice, "call map_samples first"),
        (lambda batch, rng: batch | {"image": batch["image"][:4]}, "call map_samples first"),
        (lambda batch, rng: batch | {"valid": batch.valid[:4]}, "one flag for each row"),
    ],
)
def test_rows_that_do_not_match_the_samples_are_refused(numbered, function, message):
    with pytest.raises(infeed.SpecError, match=message):
        pipeline_over(numbered).map_batches(function).map_samples(noisy_half).batch_at(0)
