"""`load(cache=)`. `test_digests.py` checks every pinned spec with it."""

import os
import random

import numpy as np
import pytest

import infeed
import infeed.jax
from converting import smooth
from infeed import ops
from support import (
    assert_same_batches,
    encode,
    numbered_records,
    pipeline_over,
    run_python,
    sideways_jpeg,
)

RANDOM, FIXED = [ops.RandomResizedCrop(16)], [ops.Resize(20), ops.CenterCrop(16)]


def photos(source, steps, **settings):
    fields = {"image": infeed.Image("image", steps), "name": infeed.Bytes("name")}
    return infeed.Pipeline(infeed.tfrecord(source), fields, 10, shuffle=True, **settings)


def stats_of(pipeline, epoch, cache="1GiB"):
    """Of one epoch, which must have the batches that it has with no cache."""
    loader = pipeline.load(epoch=epoch, cache=cache)
    assert_same_batches(loader, pipeline.load(epoch=epoch))
    return loader.stats()


@pytest.mark.parametrize(("steps", "pixels"), [(RANDOM, 24 * 32), (FIXED, 16 * 16)])
def test_a_later_epoch_neither_reads_nor_decodes(numbered, steps, pixels):
    pipeline = photos(numbered, steps)
    first, second = stats_of(pipeline, 0), stats_of(pipeline, 1)
    assert (first["cache_hits"], second["cache_hits"], second["bytes_read"]) == (0, 50, 0)
    assert first["cache_bytes"] == second["cache_bytes"]
    assert 3 * pixels < second["cache_bytes"] / 50 < 3 * pixels + 400
    assert ("augment" in second["stage_seconds"]) == (steps is RANDOM)


def test_a_hit_makes_no_request(numbered, web_server):
    web_server.put("bucket/a.tfrec", numbered.read_bytes())
    pipeline = photos(f"{web_server.address}/bucket/a.tfrec", RANDOM)
    list(pipeline.load(epoch=0, cache="1GiB"))
    assert web_server.bytes_served() >= numbered.stat().st_size
    assert len(list(pipeline.load(epoch=1, cache="1GiB"))) == 5
    assert web_server.bytes_served() == 0


@pytest.mark.parametrize("steps", [RANDOM, FIXED])
def test_a_dataset_that_does_not_fit_keeps_the_same_part(numbered, steps):
    pipeline = photos(numbered, steps)
    limit = stats_of(pipeline, 0)["cache_bytes"] // 2
    # Room that was set aside for a moment may be left over from the first epoch.
    epochs = [stats_of(pipeline, epoch, limit) for epoch in range(6)][2:]
    assert all(0.8 * limit < stats["cache_bytes"] <= limit for stats in epochs)
    assert len({stats["cache_hits"] for stats in epochs}) == 1
    assert 20 <= epochs[0]["cache_hits"] <= 25


def test_it_lasts_across_the_epochs_of_an_adapter(numbered):
    loader = infeed.jax.Loader(pipeline_over(numbered, 8, shuffle=True), cache="1GiB")
    for _ in range(2):
        list(loader)
    hits = loader.stats()["cache_hits"]
    assert hits >= 46
    assert loader.stats()["samples_made"] == 48


def test_it_lasts_with_a_function_before_the_mix(numbered):
    fields = {"image": infeed.Image("image", RANDOM), "label": infeed.Int("label", one_hot=3)}
    mix = infeed.Mix(mixup_alpha=1.0, group_size=2)
    mixed = infeed.Pipeline(infeed.tfrecord(numbered), fields, 10, mix=mix)
    pipeline = mixed.map_samples(lambda sample, _: sample, before_mix=True)
    assert [stats_of(pipeline, epoch)["cache_hits"] for epoch in range(2)] == [0, 50]


def test_two_views_of_an_image_share_its_pixels(numbered):
    def cached(views):
        fields = {f"view {n}": infeed.Image("image", RANDOM) for n in range(views)}
        return stats_of(infeed.Pipeline(infeed.tfrecord(numbered), fields, 10), 0)["cache_bytes"]

    assert cached(3) == cached(1)


def test_a_shard_that_was_rewritten_is_read_again(write_shard):
    records = list(numbered_records(20))
    path = write_shard(records[:10])
    pipeline = photos(path, FIXED)
    stats_of(pipeline, 0)
    os.replace(write_shard(records[10:], "new.tfrec"), path)
    assert [stats_of(pipeline, epoch)["cache_hits"] for epoch in range(2)] == [0, 10]


@pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")
@pytest.mark.parametrize("steps", [RANDOM, FIXED])
@pytest.mark.parametrize("on_error", ["mask", "substitute"])
def test_a_bad_record_is_reported_in_every_epoch(write_shard, steps, on_error):
    records = list(numbered_records(200))
    records[7]["image"] = records[7]["image"][:-500]
    pipeline = photos(write_shard(records), steps, on_error=on_error)
    for epoch in range(2):
        loader = pipeline.load(epoch=epoch, cache="1GiB")
        assert_same_batches(loader, pipeline.load(epoch=epoch))
        assert [bad["id"] for bad in loader.bad_records()] == [7]


def test_an_image_too_large_to_decode_whole_is_left_out(write_shard):
    image = encode(np.zeros((4000, 4000, 3), np.uint8), "JPEG")
    dataset = infeed.tfrecord(write_shard([{"image": image}] * 2))
    pipeline = infeed.Pipeline(dataset, {"image": infeed.Image("image", [ops.RandomCrop(8)])}, 2)
    loader = pipeline.load(memory="24MiB", cache="1GiB")
    assert_same_batches(loader, pipeline.load())
    assert loader.stats()["cache_bytes"] == 0


ENCODINGS = [
    ("JPEG", {}),
    ("JPEG", {"subsampling": 0}),
    ("JPEG", {"progressive": True}),
    ("PNG", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
]
CHAINS = [
    [ops.RandomResizedCrop(24), ops.RandomHorizontalFlip()],
    [ops.RandomCrop(17)],
    [ops.RandomRotation(30), ops.CenterCrop(20)],
    [ops.Compose([ops.Resize((20, 20)), ops.Invert()])],
    [ops.Compose([ops.Resize((20, 20)), ops.RandomVerticalFlip()])],
]


@pytest.mark.parametrize("seed", range(12))
def test_any_images_and_fields_give_the_same_batches(write_shard, seed):
    rng = random.Random(seed)

    def record():
        size, (kind, options) = (rng.randint(20, 150), rng.randint(20, 150)), rng.choice(ENCODINGS)
        image = encode(smooth(*size), kind, **options)
        return {"image": image, "frames": [b"", image], "weight": rng.random()}

    def image():
        feature, is_reduced = rng.choice(["image", "frames[-1]"]), rng.random() < 0.3
        channels = rng.choice([1, 3])
        return infeed.Image(feature, rng.choice(CHAINS), channels=channels, reduced_idct=is_reduced)

    fields = {"one": image(), "other": image(), "weight": infeed.Float("weight", default=-1.0)}
    dataset = infeed.tfrecord(write_shard(record() for _ in range(22)))
    pipeline = infeed.Pipeline(dataset, fields, 4, shuffle=True, epochs=3, remainder="pad")
    for cache in ["1GiB", rng.randint(1, 200_000)]:
        assert_same_batches(pipeline.load(cache=cache, threads=3), pipeline.load())


def test_the_process_grows_by_what_it_reports(write_shard):
    image = encode(smooth(300, 400), "JPEG")
    code = """
        import sys, infeed
        from stress import status

        fields = {"image": infeed.Image("image", [infeed.ops.RandomCrop(8)])}
        pipeline = infeed.Pipeline(infeed.tfrecord(sys.argv[1]), fields, 10)
        before = status("RssAnon")
        list(pipeline.load(cache="40MiB", threads=4))
        held = status("RssAnon")
        del pipeline
        print((held - before) >> 10, (status("RssAnon") - before) >> 10)
    """
    # By chance, a tiny block in one of glibc's fast bins can keep the top of a thread's heap.
    shard = write_shard([{"image": image}] * 200)
    held, left = map(int, run_python(code, shard, GLIBC_TUNABLES="glibc.malloc.mxfast=0").split())
    assert 38 <= held <= 48
    assert left <= 8


def test_a_size_beyond_the_machine_is_cut_with_a_warning(numbered):
    with pytest.warns(infeed.InfeedWarning, match="so it is cut to"):
        list(photos(numbered, FIXED).load(cache="1000TiB"))
    with pytest.raises(infeed.SpecError, match="is not a size"):
        photos(numbered, FIXED).load(cache=True)


def test_a_cached_record_still_says_which_way_up_it_is(write_shard):
    record = {"image": sideways_jpeg(smooth(64, 96)), "image/exif_orientation": 1, "name": "it"}
    image = infeed.Image("image", RANDOM, reduced_idct=True)
    pipeline = infeed.Pipeline(infeed.tfrecord(write_shard([record] * 4)), {"image": image}, 4)
    assert [stats_of(pipeline, epoch)["cache_hits"] for epoch in range(2)] == [0, 4]
