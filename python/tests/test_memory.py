"""The memory cap against the resident size of a process, and the advice to raise it."""

import json
import re

import numpy as np
import pytest

import infeed
from converting import smooth
from infeed import ops
from support import encode, run_python

MIB = 1 << 20

WATCHED = """
    import json, sys, threading, time, infeed
    from stress import status
    from support import wait_until

    def resident():
        # Mapped files are left out, since the page cache behind shards is not counted.
        return (status("RssAnon") + status("RssShmem")) << 10

    def watch():
        global peak
        while True:
            peak = max(peak, resident())
            time.sleep(0.002)

    pipeline = infeed.Pipeline.from_toml(sys.argv[1])
    peak = before = resident()
    threading.Thread(target=watch, daemon=True).start()
    with pipeline.load(**json.loads(sys.argv[2])) as loader:
        # The trainer stalls until the loader has run as far ahead as it may.
        wait_until(lambda: peak - before >= int(sys.argv[3]))
        seen = None
        while seen != (seen := (loader.stats()["samples_made"], peak >> 20)):
            time.sleep(0.3)
        samples = sum(map(lambda batch: int(batch.valid.sum()), loader))
    print(samples, peak - before)
"""


def growth(pipeline, awaited=0, **options):
    """By how many bytes a new process grows at most, while it loads all of a pipeline."""
    arguments = pipeline.to_toml(), json.dumps(options), str(awaited)
    # This many arenas are glibc's own default on 128 cores, and each keeps what was freed in it.
    output = run_python(WATCHED, *arguments, MALLOC_ARENA_MAX="1024")
    samples, grown = map(int, output.split())
    assert samples == len(pipeline) * pipeline.batch_size
    return grown


def uncounted(threads):
    """Room for what the cap is documented to leave out: stacks, indexes and the batch in hand."""
    return 8 * MIB + threads * (128 << 10)


def assert_cap_holds_and_matters(pipeline, cap, threads, **options):
    options |= {"threads": threads, "prefetch": 1000}
    allowed = cap + uncounted(threads)
    assert growth(pipeline, memory=cap, **options) <= allowed
    # Without the cap it grows well past that, or the test would ask too little.
    far_more = allowed * 3 // 2 + 1
    assert growth(pipeline, far_more, memory="2GiB", **options) >= far_more


def raw_records(count):
    return ({"image": bytes([number % 256]) * (256 * 256 * 3)} for number in range(count))


RAW = {"image": infeed.RawImage("image", shape=(256, 256, 3))}


@pytest.mark.parametrize(("io", "threads"), [("mmap", 2), ("read", 2), ("read", 64)])
def test_the_cap_holds_while_the_trainer_stalls(write_shard, io, threads):
    dataset = infeed.tfrecord(write_shard(raw_records(32)))
    pipeline = infeed.Pipeline(dataset, RAW, 8, shuffle=True, epochs=16)
    assert_cap_holds_and_matters(pipeline, 24 * MIB, threads, io=io)


def test_the_cap_holds_for_strings(write_shard):
    dataset = infeed.tfrecord(write_shard(raw_records(32)))
    pipeline = infeed.Pipeline(dataset, {"image": infeed.Bytes("image")}, 4, epochs=16)
    assert_cap_holds_and_matters(pipeline, 24 * MIB, 8)


@pytest.mark.parametrize("shuffle", [True, infeed.BlockShuffle(block=8, window=256, lanes=2)])
def test_the_cap_holds_for_downloads(write_shard, web_server, empty_cache, shuffle):
    web_server.put("bucket/a.tfrec", write_shard(raw_records(400)).read_bytes())
    dataset = infeed.tfrecord(f"{web_server.address}/bucket/a.tfrec")
    pipeline = infeed.Pipeline(dataset, RAW, 8, shuffle=shuffle)
    assert_cap_holds_and_matters(pipeline, 24 * MIB, 8)


ENCODINGS = {
    "jpeg": lambda pixels: encode(pixels, "JPEG"),
    "progressive": lambda pixels: encode(pixels, "JPEG", progressive=True),
    "png": lambda pixels: encode(pixels, "PNG", compress_level=1),
    "webp": lambda pixels: encode(pixels, "WEBP", method=0),
}
CROP = {"image": infeed.Image("image", [ops.RandomResizedCrop(32)])}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_cap_covers_the_scratch_of_very_many_threads(write_shard, encoding):
    """Each thread that kept what it decoded an image in would add 2 to 10 MiB."""
    images = (ENCODINGS[encoding](smooth(side * 3 // 4, side)) for side in range(900, 1300, 100))
    dataset = infeed.tfrecord(write_shard({"image": image} for image in images))
    pipeline = infeed.Pipeline(dataset.samples_per_epoch(64), CROP, 32, shuffle=True)
    assert growth(pipeline, memory=56 * MIB, threads=64) <= 56 * MIB + uncounted(64)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_following_the_advice_once_is_enough_for_every_crop(write_shard, encoding):
    image = ENCODINGS[encoding](np.zeros((1500, 2000, 3), np.uint8))
    dataset = infeed.tfrecord(write_shard([{"image": image}]))
    pipeline = infeed.Pipeline(dataset.samples_per_epoch(12), CROP, 2)
    with pytest.raises(infeed.SpecError, match="at least") as least:
        pipeline.load(memory=1)
    cap = size_after("at least", least.value)
    with pytest.raises(infeed.SpecError, match="record 0") as refusal:
        list(pipeline.load(memory=cap))
    assert len(list(pipeline.load(memory=cap + size_after("raise memory by", refusal.value)))) == 6


def size_after(phrase, error):
    number, unit = re.search(rf"{phrase} (\d+)([KMG])iB", str(error)).groups()
    return int(number) << {"K": 10, "M": 20, "G": 30}[unit]
