"""What the stress tests and the soak share: awkward data, and a process's own figures."""

import gzip
import hashlib
import re
from pathlib import Path

import infeed
from infeed import ops
from support import encode, noise

RECORDS = 48
BAD = {5, 11, 17, 29, 41}
ORDERS = {"global": True, "blocks": infeed.BlockShuffle(block=3, window=16, lanes=2)}


def _record(number):
    side = 300 if number % 16 == 7 else 48 + number
    image = encode(noise(number, (side, 64, 3)), "PNG" if number % 8 == 3 else "JPEG")
    record = {"image": image, "label": number % 3, "name": f"photo {number}"}
    spoilt = {
        5: record | {"image": image[: len(image) // 2]},
        11: record | {"image": b"no image"},
        17: {"label": 0, "name": "lacks its image"},
        29: b"\xffno example",
    }
    return spoilt.get(number, record)


def write_damaged_shards(folder, compress=False):
    """Two shards of photos, with a record bad in another way at each of `BAD`."""
    folder.mkdir()
    for shard, numbers in enumerate([range(24), range(24, RECORDS)]):
        with infeed.RecordWriter(folder / f"{shard}.tfrec") as writer:
            for number in numbers:
                writer.write(_record(number))
    last = folder / "1.tfrec"
    contents = last.read_bytes().replace(b"photo 41", b"bad CRC!")
    last.write_bytes(gzip.compress(contents) if compress else contents)
    return folder


def training(source, **settings):
    """A pipeline that uses every kind of cache entry."""
    fields = {
        "image": infeed.Image("image", [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip()]),
        "label": infeed.Int("label"),
        "name": infeed.Bytes("name"),
    }
    dataset = infeed.tfrecord(source).filter("label", at_least=0)
    usual = {"shuffle": True, "epochs": 2, "on_error": "substitute", "max_bad_records": 100}
    return infeed.Pipeline(dataset, fields, 8, **usual | settings)


def digest(batches):
    total = hashlib.sha256()
    for batch in batches:
        for array in batch["image"], batch["label"], batch.ids, batch.valid:
            total.update(array.tobytes())
        total.update(repr(list(batch["name"])).encode())
    return total.hexdigest()


def least_memory(pipeline, **options):
    """The least cap that a pipeline accepts, as its refusal states it."""
    try:
        pipeline.load(memory=1, **options)
    except infeed.SpecError as error:
        return re.search(r"at least (\S+)", str(error))[1]
    raise AssertionError("one byte was enough")


def status(name):
    """A number from the kernel's account of this process. Sizes are in KiB."""
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])
