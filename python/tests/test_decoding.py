"""The decoder against Pillow, which is libjpeg-turbo for JPEG.

The codec crate's own tests show that seek points and the instruction set change no pixel.
"""

import io
import warnings

import numpy as np
import PIL.Image
import pytest

import infeed
from support import encode, noise

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def pillow(data, channels=3):
    image = PIL.Image.open(io.BytesIO(data))
    if image.mode == "I;16":  # Pillow would clip these.
        image = PIL.Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.atleast_3d(np.asarray(image.convert(MODES[channels])))


def scene(height, width, channels=3):
    """Smooth colours, with saturated edges and grain."""
    coarse = PIL.Image.fromarray(noise(height * width, (5, 6, channels)))
    pixels = np.asarray(coarse.resize((width, height), PIL.Image.Resampling.BICUBIC)).copy()
    pixels[height // 3 : height // 2] = noise(1, (1, width, channels)) // 128 * 255
    return pixels ^ noise(2, pixels.shape) // 32


def check_exact(data, rng, crops=2, channels=3):
    expected = pillow(data, channels)
    assert np.array_equal(infeed.decode_image(data, channels=channels), expected)
    for _ in range(crops):
        height, width = (int(rng.integers(1, side + 1)) for side in expected.shape[:2])
        top = int(rng.integers(expected.shape[0] - height + 1))
        left = int(rng.integers(expected.shape[1] - width + 1))
        part = infeed.decode_image(data, crop=(top, left, height, width), channels=channels)
        assert np.array_equal(part, expected[top : top + height, left : left + width])


def check_close(data, levels=0.5):
    ours, expected = infeed.decode_image(data), pillow(data)
    assert ours.shape == expected.shape
    assert np.abs(ours.astype(int) - expected).mean() <= levels


def resample(data, factors):
    """Declares other luma sampling factors. With as many blocks, the result is a valid file."""
    at = data.index(b"\xff\xc0") + 11
    return data[:at] + bytes([factors]) + data[at + 1 :]


def without_huffman_tables(data):
    while (at := data.find(b"\xff\xc4")) >= 0:
        data = data[:at] + data[at + 2 + int.from_bytes(data[at + 2 : at + 4], "big") :]
    return data


@pytest.mark.parametrize("progressive", [False, True], ids=["baseline", "progressive"])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_jpegs_of_every_small_size_are_exact(subsampling, progressive):
    rng = np.random.default_rng(0)
    sizes = [(h, w) for h in (1, 2, 3, 8, 15, 16, 17) for w in (1, 2, 3, 4, 5, 16, 17, 33, 64, 65)]
    for size in [*sizes, (201, 307)]:
        options = {
            "quality": int(rng.choice([5, 50, 90, 100])),
            "optimize": bool(rng.integers(2)),
            "progressive": progressive,
            "restart_marker_blocks": int(rng.choice([0, 1, 7])),
        }
        data = encode(scene(*size), "JPEG", subsampling=subsampling, **options)
        check_exact(data, rng, channels=int(rng.integers(1, 5)))


def test_grey_and_vertically_subsampled_jpegs_are_exact():
    rng = np.random.default_rng(1)
    for channels in MODES:
        check_exact(encode(scene(37, 45)[..., 0], "JPEG"), rng, channels=channels)
    for side in (64, 61):
        check_exact(resample(encode(scene(side, side), "JPEG", subsampling="4:2:2"), 0x12), rng, 20)


@pytest.mark.parametrize("factors", [0x41, 0x14])
def test_unusual_sampling(factors):
    check_close(resample(encode(scene(61, 62), "JPEG", subsampling="4:2:0"), factors))


def test_motion_jpeg_frames_use_the_standard_tables():
    data = encode(noise(3, (64, 64, 3)), "JPEG", quality=100)
    frame = without_huffman_tables(data)
    assert len(frame) < len(data) - 400
    assert np.array_equal(infeed.decode_image(frame), pillow(data))
    check_close(without_huffman_tables(encode(scene(40, 40), "JPEG", keep_rgb=True)))


def test_an_mpo_file_gives_its_first_picture():
    others = [PIL.Image.fromarray(noise(4))]
    data = encode(scene(40, 50), "MPO", save_all=True, append_images=others)
    check_exact(data, np.random.default_rng(2))


@pytest.mark.parametrize("transform", [0, 2], ids=["CMYK", "YCCK"])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:0"])
def test_four_inks(transform, subsampling):
    file = io.BytesIO()
    inks = PIL.Image.frombytes("CMYK", (50, 41), scene(41, 50, 4).tobytes())
    inks.save(file, "JPEG", subsampling=subsampling)
    data = bytearray(file.getvalue())
    data[data.index(b"Adobe") + 11] = transform
    check_close(bytes(data))


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_progressive_jpegs_survive_flaws_but_not_cuts(subsampling):
    data = encode(scene(45, 67), "JPEG", progressive=True, subsampling=subsampling)
    tables = data.index(b"\xff\xc4")
    for flawed in (data[:-2], data + b"junk", data[:tables] + b"junk" + data[tables:]):
        assert np.array_equal(infeed.decode_image(flawed), infeed.decode_image(data))
    for cut in (data[: data.rindex(b"\xff\xda")], data[:-40], data[:-40] + b"\xff\xd9"):
        with pytest.raises(infeed.DataError, match="damaged"):
            infeed.decode_image(cut)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_pngs_and_lossy_webps_are_exact(format, channels):
    rng = np.random.default_rng(5)
    for size in [(1, 1), (2, 5), (17, 33), (32, 32), (201, 307)]:
        check_exact(encode(scene(*size, channels), format), rng, crops=5, channels=channels)


def test_every_photo_is_exact(shared_data):
    rng = np.random.default_rng(3)
    paths = sorted([*shared_data.glob("photos/*.JPEG"), *shared_data.glob("flowers/*/*.jpg")])
    assert len(paths) > 1000
    for path in paths:
        check_exact(path.read_bytes(), rng, crops=1)


def test_progressive_conformance_files_of_our_kinds_are_exact(shared_data):
    rng = np.random.default_rng(4)
    others = ("x12_", "cmyk", "rgb", "dnl", "2x1_1x2")
    paths = sorted(shared_data.glob("images/jpegsuite/progressive_huffman/*.jpg"))
    paths = [path for path in paths if not any(word in path.name for word in others)]
    assert len(paths) > 30
    for path in paths:
        check_exact(path.read_bytes(), rng)


def test_every_file_that_pillow_opens_gives_the_same_picture(shared_data):
    for path in sorted(shared_data.glob("images/**/*.*")):
        data = path.read_bytes()
        try:
            pillow(data)
        except (OSError, SyntaxError, ValueError):
            continue
        print(path)  # Shown only on failure.
        if path.match("lossless_huffman/32x32x8_rgb.jpg"):
            with pytest.raises(infeed.DataError, match="lossless with a scan for each"):
                infeed.decode_image(data)
        else:
            check_close(data, levels=1)
