"""What a loader delivers, and that it is the same however it is run."""

import gc
import json
import pickle

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import infeed
from infeed import ops
from support import assert_same_batches, numbered_records, picture, pipeline_over, run_python


def whole_images(source, **options):
    image = infeed.Image("image", shape=(24, 32, 3), **options)
    return infeed.Pipeline(infeed.tfrecord(source), {"image": image}, batch_size=8)


def test_a_batch_holds_its_records_and_pads_with_zeros(numbered):
    fields = {
        "name": infeed.Bytes("name"),
        "image": infeed.Image("image", shape=(24, 32, 3)),
        "names": infeed.Bytes("name", shape=2),
        "number": infeed.Float("number"),
    }
    pipeline = infeed.Pipeline(infeed.tfrecord(numbered), fields, batch_size=4, epochs=2)
    assert (len(pipeline), pipeline.steps_per_epoch) == (26, 13)
    batch = list(pipeline.load())[-1]
    assert list(batch) == list(fields)
    assert (batch.epoch, batch.step) == (1, 25)
    assert batch.ids.tolist() == [48, 49, -1, -1]
    assert batch.valid.tolist() == batch["valid"].tolist() == [True, True, False, False]
    assert batch["name"].tolist() == [b"photo 48", b"photo 49", b"", b""]
    assert batch["names"][0].tolist() == [b"photo 48", b""]
    assert batch["number"].dtype == np.float32
    np.testing.assert_array_equal(batch["image"][:2], [picture(48), picture(49)])
    assert not batch["image"][2:].any()
    assert_same_batches([pickle.loads(pickle.dumps(batch))], [batch])
    with pytest.raises(KeyError, match="no field 'label', only 'name'"):
        batch["label"]


def test_arrays_are_writable_aligned_views_that_dlpack_shares(numbered):
    image = next(whole_images(numbered).load())["image"]
    assert type(image) is np.ndarray
    assert not image.flags.owndata
    assert image.ctypes.data % 64 == 0
    image[0, 0, 0, 0] = 77
    shared = np.from_dlpack(image)
    assert (shared.ctypes.data, shared[0, 0, 0, 0]) == (image.ctypes.data, 77)


def test_dropped_batches_give_their_buffers_back(numbered):
    loader = whole_images(numbered).replace(epochs=30).load(prefetch=2)
    assert len({batch["image"].ctypes.data for batch in loader}) < 20


def test_bfloat16_works_in_numpy_and_through_dlpack(numbered):
    image = whole_images(numbered, dtype="bfloat16").batch_at(0)["image"]
    expected = (picture(0) / 255).astype(ml_dtypes.bfloat16)
    assert image.dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(image[0].astype(np.float32), expected.astype(np.float32))
    for array in jnp.from_dlpack(image), jnp.asarray(image):
        assert array.dtype == jnp.bfloat16
        assert (array[0] == expected).all()
    assert type(image * 2) is np.ndarray


def test_bfloat16_needs_only_numpy(numbered):
    code = """
        import sys
        sys.modules["ml_dtypes"] = None
        import infeed
        field = infeed.Float("number", dtype="bfloat16")
        batch = infeed.Pipeline(infeed.tfrecord(sys.argv[1]), {"n": field}, 3).batch_at(1)
        print(batch["n"].astype("float32").tolist())
    """
    assert run_python(code, numbered) == "[3.0, 4.0, 5.0]\n"


def test_every_batch_can_be_kept_under_a_small_budget(write_shard):
    image = infeed.Image("image", [ops.RandomResizedCrop(128)])
    dataset = infeed.tfrecord(write_shard(numbered_records(40)))
    pipeline = infeed.Pipeline(dataset, {"image": image}, 8, shuffle=True, epochs=20)
    with pytest.raises(infeed.SpecError, match="memory"):
        pipeline.load(memory=1000)
    copies = [batch["image"].copy() for batch in pipeline.load()]
    loader = pipeline.load(memory="6MiB", threads=2)
    kept = list(loader)
    assert sum(batch["image"].nbytes for batch in kept) > 5 * loader.stats()["memory_cap_bytes"]
    del loader
    gc.collect()
    list(pipeline.replace(seed=1).load())
    np.testing.assert_array_equal([batch["image"] for batch in kept], copies)


def test_hosts_threads_and_io_change_no_data(numbered):
    pipeline = pipeline_over(numbered, shuffle=True, epochs=2)
    whole = list(pipeline.load(threads=1))
    assert_same_batches(whole, pipeline.load(threads=3, io="read", prefetch=1))
    assert_same_batches(whole, map(pipeline.batch_at, range(len(pipeline))))
    assert_same_batches(whole[6:], pipeline.load(epoch=1))
    for batch, *parts in zip(whole, *(pipeline.load(host=(i, 4)) for i in range(4)), strict=True):
        np.testing.assert_array_equal(np.concatenate([it["image"] for it in parts]), batch["image"])


def test_resuming_continues_after_the_batch_consumed(numbered):
    pipeline = pipeline_over(numbered, shuffle=True, epochs=2)
    whole = list(pipeline.load())
    with pipeline.load() as loader:
        assert (len(loader), loader.state) == (12, pipeline.state_at(0))
        state = [next(loader) for _ in range(4)][-1].state
        assert (len(loader), loader.state) == (8, state)
    assert list(loader) == []
    as_arrays = {key: np.asarray(value) for key, value in state.items()}
    for saved in json.loads(json.dumps(state)), json.dumps(state), as_arrays, pipeline.state_at(4):
        assert_same_batches(pipeline.load(resume=saved), whole[4:])
    with pytest.raises(infeed.SpecError, match="seed was 0 and is now 1"):
        pipeline.replace(seed=1).load(resume=state)


def test_samples_at_tells_what_was_drawn(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    batch = pipeline.batch_at(3)
    samples = pipeline.samples_at(3)
    assert [sample["id"] for sample in samples] == batch.ids.tolist()
    for sample, image in zip(samples, batch["image"], strict=True):
        drawn = {(it["op"], it["name"]): int(it["value"]) for it in sample["parameters"]}
        top, left = drawn["RandomCrop", "top"], drawn["RandomCrop", "left"]
        crop = picture(sample["record"])[top : top + 16, left : left + 16]
        assert (image == crop).all() or (image == crop[:, ::-1]).all()


def test_endless_pipelines_have_no_length(numbered):
    pipeline = pipeline_over(numbered, epochs=None)
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(pipeline)
    with pipeline.load() as loader:
        assert [next(loader).epoch for _ in range(15)][-1] == 2


def test_bad_records_fail_or_are_masked_warned_of_and_reported(write_shard):
    records = list(numbered_records(16))
    records[11]["image"] = b"not an image"
    pipeline = pipeline_over(write_shard(records))
    loader = pipeline.load()
    next(loader)
    with pytest.raises(infeed.DataError, match=r"shard.tfrec, record 11"):
        next(loader)
    assert list(loader) == []

    loader = pipeline.replace(on_error="mask").load()
    with pytest.warns(infeed.InfeedWarning, match="record 11") as warnings:
        valid = np.concatenate([batch.valid for batch in loader])
    assert warnings[0].filename == __file__
    assert np.flatnonzero(~valid).tolist() == [it["id"] for it in loader.bad_records()] == [11]
    stats = json.loads(json.dumps(loader.stats()))
    assert (stats["batches"], stats["samples"]) == (2, 16)
    assert stats["stage_seconds"]["decode"] > 0


def test_repeating_an_epoch_by_mistake_warns(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    pipeline.load().close()
    with pytest.warns(infeed.InfeedWarning, match="will repeat"):
        pipeline.load().close()


def test_an_unwritable_cache_warns_and_loads(numbered):
    code = """
        import sys, warnings, support
        with warnings.catch_warnings(record=True) as caught:
            print(len(list(support.pipeline_over(sys.argv[1]).load())))
        print(caught[0].category.__name__, caught[0].message)
    """
    out = run_python(code, numbered, INFEED_CACHE=str(numbered / "below a file"))
    assert out.startswith("7\nInfeedWarning cannot write to the cache")


def test_a_launcher_needs_a_host(numbered, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(infeed.SpecError, match="host="):
        pipeline_over(numbered).load()
