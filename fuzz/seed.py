"""Fills `corpus/` with small valid inputs for every target. Needs Pillow, pyarrow and infeed."""

import io
import itertools
import json
import struct
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq

import infeed

ROOT = Path(__file__).resolve().parents[1]
CORPUS = ROOT / "fuzz" / "corpus"
SHARD = CORPUS / "records.tfrec"
FOLLOWERS = """\
fields.mask = { type = "Mask", feature = "mask", follows = "image" }
fields.boxes = { type = "Boxes", feature = "boxes", follows = "image", count = 2 }"""


def picture(format: str, height: int, width: int, mode: str = "RGB", **options: Any) -> bytes:
    """Noise over a gradient: busy enough to be worth several seek points."""
    noise = np.random.default_rng(height).integers(0, 96, (height, width, 3))
    pixels = (noise + np.arange(width)[:, None] * 2).astype(np.uint8)
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).convert(mode).save(file, format, **options)
    return file.getvalue()


def jpeg(height: int, width: int, mode: str = "RGB", **options: Any) -> bytes:
    return picture("JPEG", height, width, mode, **options)


def transposed(file: bytes) -> bytes:
    """4:4:0, which Pillow cannot write, from 4:2:2: the same MCUs, read as tall ones."""
    at = max(file.find(b"\xff\xc0"), file.find(b"\xff\xc2")) + 5
    frame = file[at + 2 : at + 4] + file[at : at + 2] + b"\x03\x01\x12"
    return file[:at] + frame + file[at + len(frame) :]


def seekable_jpegs() -> Iterator[bytes]:
    kinds = [{}, {"optimize": True}, {"progressive": True}]
    for size, restart, kind in itertools.product([(9, 17), (50, 70)], [0, 3], kinds):
        options = {"restart_marker_blocks": restart, **kind}
        yield jpeg(*size, "L", **options)
        yield from (jpeg(*size, subsampling=sampling, **options) for sampling in range(3))
        yield transposed(jpeg(*size, subsampling=1, **options))
    yield jpeg(1, 1)
    yield jpeg(24, 180, progressive=True, quality=95)
    yield jpeg(24, 24, quality=100)
    yield jpeg(150, 40, quality=15)
    yield jpeg(16, 16, qtables=[[300] * 64] * 2)


def decode() -> Iterator[bytes]:
    yield from seekable_jpegs()
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    yield jpeg(16, 24, exif=exif)
    yield jpeg(16, 24, keep_rgb=True)
    yield jpeg(16, 24, "CMYK")
    yield jpeg(16, 24, "CMYK", progressive=True)
    for mode, level in itertools.product(["L", "LA", "RGB", "RGBA"], [0, 1, 9]):
        yield picture("PNG", 11, 19, mode, compress_level=level)
    yield picture("PNG", 1, 2)
    yield jpeg(64, 96, subsampling=2, quality=97)
    yield jpeg(72, 80, subsampling=2, quality=98, optimize=True)
    yield picture("WEBP", 20, 35)
    yield picture("WEBP", 40, 50, quality=10)
    yield picture("WEBP", 33, 18, "RGBA")
    yield picture("WEBP", 90, 70, quality=98)


def seek_points() -> Iterator[bytes]:
    for file in seekable_jpegs():
        yield file + bytes([100, 100, 128, 128, 0]) + b"\x01\x10\x00\x80"


def field(number: int, contents: bytes) -> bytes:
    """A protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(contents)]) + contents


def tensor_proto(code: int, shape: list[int], values: bytes) -> bytes:
    axes = b"".join(field(2, bytes([8, axis])) for axis in shape)
    return bytes([8, code]) + field(2, axes) + values


def tensor() -> Iterator[bytes]:
    yield tensor_proto(3, [2, 3], field(4, bytes(range(24))))
    yield tensor_proto(10, [3], field(4, b"\1\0\1"))
    yield tensor_proto(1, [4], field(5, struct.pack("<2f", 1.5, 2)))
    yield tensor_proto(2, [], field(6, struct.pack("<d", 1.5)))
    yield tensor_proto(9, [0, 2], b"\x50\x81\x01")


def example() -> Iterator[bytes]:
    plain = infeed.encode_example({"a": [1, -1, 300], "b": [0.5], "c": ["x", ""], "d": []})
    steps = field(1, field(3, field(1, b"\1\2"))) * 2
    yield from [plain, plain * 2, plain + field(2, field(1, field(1, b"s") + field(2, steps)))]


def tfrecord() -> Iterator[bytes]:
    def framed(payload: bytes) -> bytes:
        return struct.pack("<Q", len(payload)) + b"LCRC" + payload + b"PCRC"

    shard = b"".join(map(framed, [b"first", b"", b"x" * 40]))
    yield from [shard, shard[:-9], b"junk" + shard, shard + bytes(30) + shard]
    yield framed(b"long" * 600) + shard


def gzip() -> Iterator[bytes]:
    """Stored, fixed and dynamic blocks, with a checkpoint after each record of a long shard."""

    def framed(payload: bytes) -> bytes:
        with infeed.RecordWriter(CORPUS / "frame") as writer:
            writer.write(payload)
        return (CORPUS / "frame").read_bytes()

    def deflated(frames: list[bytes], level: int, wrapping: int) -> bytes:
        packer = zlib.compressobj(level, wbits=wrapping)
        blocks = (packer.compress(frame) + packer.flush(zlib.Z_BLOCK) for frame in frames)
        return b"".join(blocks) + packer.flush()

    words = framed(b" ".join(b"%d" % n**3 for n in range(60)))
    short = [framed(b"first"), words]
    long = [words, framed(b"ab" * 16_000), words, framed(b"c" * 1500), words]
    files = [deflated(short, level, wrapping) for level in (0, 6) for wrapping in (15, 31)]
    files += [deflated(long, 9, 15), deflated(long, 9, 31) + files[1]]
    files += [deflated([framed(bytes(170_000)), words], 9, 31)]
    files += [b"\x1f\x8b\x08\x1c" + bytes(6) + b"\2\0exname\0comment\0" + files[3][10:]]
    yield from (file + bytes([choices]) for file in files for choices in range(3))


def index() -> Iterator[bytes]:
    """No change to the true index of the target's four records."""
    yield bytes(1 + 88 + 4 * 12)


def write_shard() -> None:
    """Records for `spec` and `state` to load, and a photo for `labels`."""
    (CORPUS / "photo.jpg").write_bytes(jpeg(12, 16))
    with infeed.RecordWriter(SHARD) as writer:
        for n in range(8):
            labels = io.BytesIO()
            PIL.Image.new("L", (16, 12), n).save(labels, "PNG")
            writer.write(
                {
                    "image": jpeg(12, 16),
                    "mask": labels.getvalue(),
                    "raw": bytes(range(n, n + 96)),
                    "tokens": tensor_proto(3, [3], field(4, bytes(12))),
                    "boxes": [0.1, 0.2, 0.5, 0.9],
                    "label": n % 2,
                    "age": n * 10.0,
                    "name": f"photo {n // 2}",
                }
            )


def state() -> Iterator[bytes]:
    yield (ROOT / "tests" / "fixtures" / "state-v1.json").read_bytes()
    fields = {"label": infeed.Int("label")}
    pipeline = infeed.Pipeline(infeed.tfrecord(SHARD), fields, 3, shuffle=True, epochs=None)
    yield json.dumps(pipeline.batch_at(4).state).encode()


def spec() -> Iterator[bytes]:
    yield (ROOT / "tests" / "fixtures" / "spec-v1.toml").read_bytes()
    yield from (path.read_bytes() for path in sorted((ROOT / "examples" / "specs").iterdir()))
    for part in (ROOT / "fuzz" / "spec_seeds.txt").read_text().split("\n\n")[1:]:
        if part.startswith("{"):
            resize = '{ op = "Resize", size = [6, 6] }'
            image = f'type = "Image", feature = "image", ops = [{part.strip()}, {resize}]'
            part = f"fields.image = {{ {image} }}\n{FOLLOWERS}"
        source = "" if "mixture" in part else 'dataset.tfrecord = "any"\n'
        yield f"batch_size = 2\n{source}{part}\n".encode()


def step() -> Iterator[bytes]:
    manifest = (ROOT / "device/tests/device/fixtures/linear/step.json").read_bytes()
    header = b'{"weights":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}' + b" " * 24
    weights = struct.pack("<Q", len(header)) + header + bytes(24)
    compiled = {"flops": 1e6, "compiled": {"device_kind": "cpu", "devices": 2}}
    yield manifest + b"\0" + weights
    yield json.dumps(json.loads(manifest) | compiled).encode() + b"\0" + weights


def arrayrecord() -> Iterator[bytes]:
    """Single records with no codec, Snappy and zstd; then two in one chunk; each with a footer."""
    zstd = b"\x28\xb5\x2f\xfd\x20\x01\x09\0\0\x01"
    singles = [
        b"\0\x01\x01a",
        b"s\x04\x01\x01\0\x01\x01\x01\0a",
        b"z\x0b\x01" + zstd + b"\x01" + zstd,
    ]
    chunks = [b"r\x01\x01\0" + data for data in singles] + [b"r\x02\x02\0\0\x02\x01\x01ab"]
    footer = b"r\x02\x0c\0\0\x02\x06\x06\x0a\x04\x08\x01\x10\x01\x08\x40\x10\x01\x18\x01"
    yield from (chunk + b"CHNK" + footer for chunk in chunks)


def webdataset() -> Iterator[bytes]:
    files = {"a.cls": b"1", "a.json": b'{"x": [NaN, 2], "y": {"z": ""}}', f"{'b/' * 60}b.jpg": b"?"}
    for format in tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as tar:
            for name, data in files.items():
                (info := tarfile.TarInfo(name)).size = len(data)
                tar.addfile(info, io.BytesIO(data))
        yield file.getvalue()[:5120]


def parquet() -> Iterator[bytes]:
    rows = [
        {"image": {"bytes": bytes([n]) * 520, "path": f"{n}.jpg"}, "label": n, "x": [[0.5], None]}
        for n in range(3)
    ]
    kinds: list[dict[str, Any]] = [{}, {"use_dictionary": False}, {"data_page_version": "2.0"}]
    for compression, kind in itertools.product(["none", "snappy", "zstd"], kinds):
        options = {"write_statistics": False, "store_schema": False, **kind}
        file = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(rows), file, 2, compression=compression, **options)
        yield file.getvalue()
    (CORPUS / "rows.parquet").write_bytes(file.getvalue())


def rows() -> Iterator[bytes]:
    """No change to the true table, for both ways of reading."""
    yield from (bytes([in_place]) + bytes(800) for in_place in range(2))


def labels() -> Iterator[bytes]:
    """The first byte chooses the layout."""
    image = {"id": 1, "file_name": "a.jpg", "height": 12, "width": 16}
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "keypoints": [2, 3, 2]}
    runs = [{"size": [12, 16], "counts": counts} for counts in ([5, 7, 180], "57d5")]
    objects = [box | {"segmentation": it} for it in [[[1, 1, 8, 1, 8, 8]], *runs]]
    coco = {"images": [image], "annotations": objects, "categories": [{"id": 1, "name": "x"}]}
    yield b'\0Title\n\nfile;label;age\na;cat;1,5\nb;"d""og";2\n'
    yield b"\0" + "file\tlabel\na\té\nb\tü\n".encode("utf-16")
    yield b"\1file,runs,class\na,1 3 20 5,1\na,40 2,2\nb,,\n"
    yield b'\2{"file": "a.jpg", "label": [1, null], "box": {"x": NaN}}\n{"file": "b.jpg"}\n'
    yield from (bytes([layout]) + json.dumps(coco).encode() for layout in (3, 4))
    yield b"\5" + b"0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.9 0.1 0.9 0.9\n\0names:\n  0: x\n  1: y\n"
    yield b"\5" + b"0 0.5 0.5 0.2 0.2 0.4 0.4 2\n\0names: [x]\nkpt_shape: [1, 3]\n"
    yield b"\6{name}"


def tfds() -> Iterator[bytes]:
    splits = [{"name": "train", "shardLengths": ["8"]}]
    info = json.dumps({"name": "x", "fileFormat": "tfrecord", "splits": splits})
    label = {"classLabel": {"numClasses": "2"}}
    tensor = {"tensor": {"dtype": "float32", "encoding": "zlib"}}
    inner = {"label": label, "list": {"sequence": {"feature": tensor}}}
    features = json.dumps({"featuresDict": {"features": inner}})
    for split in "train", "train[:50%]+train[-2:]", "train[1shard]", "all":
        yield "\0".join([split, info, features]).encode()


if __name__ == "__main__":
    CORPUS.mkdir(exist_ok=True)
    write_shard()
    shards = arrayrecord, gzip, index, parquet, rows, tfds, tfrecord, webdataset
    for target in *shards, decode, example, labels, seek_points, spec, state, step, tensor:
        (CORPUS / target.__name__).mkdir(exist_ok=True)
        for number, seed in enumerate(target()):
            (CORPUS / target.__name__ / f"seed-{number}").write_bytes(seed)
