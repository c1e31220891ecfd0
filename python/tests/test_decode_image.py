"""The decoder's Python front."""

import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import infeed
from support import encode, noise


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_whole_images_and_crops_equal_pillows(format):
    data = encode(noise(0, (45, 70, 3)), format)
    expected = np.asarray(PIL.Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(infeed.decode_image(data), expected, strict=True)
    crop = infeed.decode_image(np.frombuffer(data, np.uint8), crop=np.array([3, 17, 40, 21]))
    np.testing.assert_array_equal(crop, expected[3:43, 17:38])
    assert crop.flags.writeable


def test_channels_and_orientation():
    grey = noise(1, (10, 20))
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    data = encode(grey, "JPEG", exif=exif)
    assert infeed.decode_image(data).shape == (10, 20, 3)
    upright = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))))
    ours = infeed.decode_image(data, channels=1, exif_orientation=True)
    np.testing.assert_array_equal(ours, upright[..., None])


def test_bad_data_and_bad_arguments_are_told_apart():
    data = encode(noise(2), "JPEG")
    for bad in b"", b"text", data[: len(data) - 100]:
        with pytest.raises(infeed.DataError):
            infeed.decode_image(bad)
    with pytest.raises(infeed.DataError, match="max_image_pixels"):
        infeed.decode_image(data, max_image_pixels=100)
    for crop in (0, 0, 25, 1), (0, 0, 0, 0), (-1, 0, 1, 1), (1, 2), (2**63 - 1,) * 4:
        with pytest.raises(infeed.SpecError, match="crop"):
            infeed.decode_image(data, crop=crop)
    with pytest.raises(infeed.SpecError, match="channels"):
        infeed.decode_image(data, channels=5)
    with pytest.raises(infeed.SpecError, match="must be bytes, not str"):
        infeed.decode_image("photo.jpg")
