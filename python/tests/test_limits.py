"""Data beyond each limit is refused in a process that has no memory to hold it."""

import gzip
import io
import struct
import zlib

import PIL.Image
import pytest

import infeed
from support import run_python

CAPPED = """
    import resource, sys, infeed
    from stress import status
    # Thread stacks and the allocator's arenas count too.
    resource.setrlimit(resource.RLIMIT_DATA, [(status("VmData") << 10) + (64 << 20)] * 2)
    for spec in sys.argv[2:]:
        try:
            list(infeed.Pipeline.from_toml(spec).load(threads=1, memory=sys.argv[1]))
            print("loaded")
        except infeed.Error as error:
            print(error)
"""


def outcomes(*pipelines, memory="32MiB"):
    """How each pipeline ends when the system gives it 64 MiB."""
    specs = [pipeline.to_toml() for pipeline in pipelines]
    lines = run_python(CAPPED, memory, *specs).splitlines()
    assert len(lines) == len(pipelines)
    return lines


def over(path, field, **settings):
    return infeed.Pipeline(infeed.tfrecord(path), {"out": field}, 1, **settings)


def header(length):
    """A record's first twelve bytes."""
    packed, crc = struct.pack("<Q", length), 0xFFFFFFFF
    for byte in packed:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return packed + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def sparse_shard(path, length):
    with path.open("wb") as file:
        file.write(header(length))
        file.truncate(length + 16)
    return path


def claiming(side):
    """Small files of each format whose headers say that they are `side` pixels square."""

    def small(format, **options):
        file = io.BytesIO()
        PIL.Image.new("RGB", (37, 37)).save(file, format, **options)
        return file.getvalue()

    def restated(file, layout):
        assert struct.pack(layout, 37, 37) in file
        return file.replace(struct.pack(layout, 37, 37), struct.pack(layout, side, side))

    png, tiff = restated(small("PNG"), ">II"), small("TIFF")
    for tag in 256, 257, 278:
        entry = struct.pack("<HHI", tag, 4, 1)
        tiff = tiff.replace(entry + struct.pack("<I", 37), entry + struct.pack("<I", side))
    webp = small("WEBP", lossless=True)
    return {
        "jpeg": restated(small("JPEG"), ">HH"),
        "progressive": restated(small("JPEG", progressive=True), ">HH"),
        "png": png[:29] + struct.pack(">I", zlib.crc32(png[12:29])) + png[33:],
        "gif": restated(small("GIF"), "<HH"),
        "bmp": restated(small("BMP"), "<II"),
        "tiff": tiff,
        "lossless": webp[:21] + struct.pack("<I", (side - 1) * (1 << 14 | 1)) + webp[25:],
        "lossy": restated(small("WEBP"), "<HH"),
        "pnm": f"P6 {side} {side} 255 ".encode() + bytes(99),
        "qoi": b"qoif" + struct.pack(">II", side, side) + b"\3\0" + bytes(99),
    }


@pytest.fixture
def huge_images(write_shard):
    files = claiming(16_000).items()
    return [write_shard([{"image": file}], f"{name}.tfrec") for name, file in files]


THUMBNAIL = infeed.Image("image", [infeed.ops.Resize((8, 8))])


def test_a_record_beyond_its_limit_or_the_cap_is_never_read(tmp_path):
    shards = [sparse_shard(tmp_path / f"{size}.tfrec", size << 20) for size in (3000, 900)]
    beyond_limit, beyond_cap = outcomes(*(over(path, infeed.Int("n")) for path in shards))
    assert "max_record_bytes" in beyond_limit
    assert "raise memory" in beyond_cap


def test_a_record_that_the_system_has_no_memory_for_is_an_error(tmp_path):
    pipeline = over(sparse_shard(tmp_path / "large.tfrec", 200 << 20), infeed.Int("n"))
    (outcome,) = outcomes(pipeline, memory="8GiB")
    assert "large.tfrec, record 0" in outcome
    assert "memory" in outcome


def test_a_string_that_the_system_has_no_memory_for_is_an_error(write_shard):
    # Only the first record is checked on opening, and the second stays in its mapping.
    shard = write_shard([{"text": b"short"}, {"text": bytes(80 << 20)}])
    (outcome,) = outcomes(over(shard, infeed.Bytes("text")), memory="8GiB")
    assert "record 1" in outcome
    assert "no memory" in outcome


def test_inflating_stops_at_its_limit(tmp_path):
    path = tmp_path / "bomb.tfrec"
    path.write_bytes(gzip.compress(header(1 << 33)) + gzip.compress(bytes(4 << 20)) * 2048)
    (outcome,) = outcomes(over(path, infeed.Int("n"), max_inflated_bytes="100MiB"))
    assert "max_inflated_bytes" in outcome


def test_images_beyond_the_limit_are_refused_from_their_headers(huge_images):
    pipelines = [over(path, THUMBNAIL, max_image_pixels=1 << 27) for path in huge_images]
    for outcome in outcomes(*pipelines):
        assert "max_image_pixels" in outcome


@pytest.mark.parametrize("memory", ["32MiB", "64GiB"])
def test_images_within_the_limit_but_beyond_memory_are_errors(huge_images, memory):
    for outcome in outcomes(*(over(path, THUMBNAIL) for path in huge_images), memory=memory):
        assert ".tfrec, record 0" in outcome


def test_a_tensor_that_repeats_one_value_without_end_is_refused(write_shard):
    # int32, of shape [2^35], filled with 7.
    proto = bytes.fromhex("0803 1209 1207 08808080808001 3807")
    field = infeed.Tensor("t", shape=4, dtype="int32", truncate=True)
    (outcome,) = outcomes(over(write_shard([{"t": proto}]), field))
    assert "bytes allowed" in outcome


def test_a_batch_beyond_memory_is_an_error(write_shard):
    pipeline = over(write_shard([{"n": 1}]), infeed.Int("n", shape=1 << 27))
    assert "raise memory" in outcomes(pipeline)[0]
    assert "no memory" in outcomes(pipeline, memory="8GiB")[0]
