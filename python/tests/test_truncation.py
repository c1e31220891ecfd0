"""A shard that shrinks under a running loader is an error: never a signal, nor wrong data."""

import pytest

from support import encode, noise, run_python

TRUNCATING = """
    import os, shutil, sys, time, infeed
    original, kind = sys.argv[1:]
    field = {
        "labels": infeed.Int("label"),
        "photos": infeed.Image("image", [infeed.ops.Resize((8, 8))]),
    }[kind]

    def over(path):
        settings = {"shuffle": True, "epochs": None, "on_error": "mask"}
        return infeed.Pipeline(infeed.tfrecord(path), {"out": field}, 8, **settings)

    # A cut within a page leaves zeros in the rest of it, and the later pages raise SIGBUS.
    size = os.path.getsize(original)
    for turn, length in enumerate([0, 100, size // 2, size - 10] * 3):
        path = shutil.copy(original, f"{original}.{turn}")
        loader = over(path).load(io="mmap", threads=4, prefetch=8)
        next(loader)
        time.sleep(turn * 0.002)
        os.truncate(path, length)
        try:
            for _, batch in zip(range(1000), loader):
                assert batch.valid.all()
                assert (batch["out"] == over(original).batch_at(batch.step)["out"]).all()
            print("no error")
        except infeed.StorageError as error:
            print(str(error).replace(path, "SHARD"))
"""


@pytest.mark.parametrize("kind", ["labels", "photos"])
def test_a_mapped_shard_that_is_truncated_is_an_error(write_shard, kind):
    if kind == "labels":
        records = [{"label": n + 1, "filler": b"x" * 200} for n in range(64)]
    else:
        # These take long enough for the cut to fall in the middle of decoding.
        images = [encode(noise(n, (300, 400, 3)), ["JPEG", "PNG"][n % 2]) for n in range(8)]
        records = [{"image": image} for image in images]
    outcomes = run_python(TRUNCATING, write_shard(records), kind).splitlines()
    assert len(outcomes) == 12
    assert [it for it in outcomes if not ("SHARD" in it and "shrank" in it)] == []
