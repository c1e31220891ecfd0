"""Ctrl-C at any point of `next` leaves a loader able to go on, and its state true."""

import itertools
import sys

import pytest

import infeed
import infeed.jax


def next_or_none(batches, point):
    """Raises KeyboardInterrupt at one of the places where CPython handles signals.

    Those are a function's start and the return from one written in C.
    """
    points = itertools.count()

    def profile(frame, event, _):
        is_ours = frame.f_globals.get("__package__") == "infeed"
        if is_ours and event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        return batches.__next__()
    except KeyboardInterrupt:
        return None
    finally:
        sys.setprofile(None)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["engine alone", "with a function", "adapter"])
def test_no_step_is_skipped(write_shard, kind):
    dataset = infeed.tfrecord(write_shard({"n": n} for n in range(4000)))
    pipeline = infeed.Pipeline(dataset, {"n": infeed.Int("n")}, 4)
    if kind == "with a function":
        pipeline = pipeline.map_batches(lambda batch, rng: batch)
    loader = infeed.jax.Loader(pipeline) if kind == "adapter" else pipeline.load()
    batches = iter(loader)

    def next_step():
        return (loader.state_dict() if kind == "adapter" else loader.state)["step"]

    next(batches)
    interrupted = handed_over = 0
    for point in range(100):
        before = next_step()
        if next_or_none(batches, point) is None:
            interrupted += 1
            handed_over += next_step() != before
        step, batch = next_step(), next(batches)
        assert (batch.step, int(batch["n"][0])) == (step, 4 * step)
    assert 5 < interrupted < 100
    # The very last point is no different from one in the caller, just after `next`. The number of
    # points before it varies with the waits.
    assert handed_over <= (1 if kind == "engine alone" else 10)
