"""The decoder alone."""

from collections.abc import Sequence

from . import _native
from ._arrays import Array, to_array
from ._examples import BytesLike, as_bytes
from ._spec import count, counts, optional_count


def decode_image(
    data: BytesLike,
    crop: Sequence[int] | None = None,
    *,
    channels: int = 3,
    exif_orientation: bool = False,
    max_image_pixels: int | None = None,
) -> Array:
    """Decodes an image, recognised by content, to `uint8` of shape (height, width, channels).

    Args:
        data: The file's bytes.
        crop: (top, left, height, width) of the part to decode, in the upright image.
        channels: Converts to grey (1), grey and alpha (2), RGB (3) or RGBA (4).
        exif_orientation: Turns the photo upright as its EXIF tag says.
        max_image_pixels: A larger image is refused; 2^28 by default.
    """
    memory = _native.decode_image(
        as_bytes(data, "the image's data"),
        counts(crop, "crop", "top, left, height, width"),
        count(channels, "channels"),
        bool(exif_orientation),
        optional_count(max_image_pixels, "max_image_pixels"),
    )
    return to_array(memory)
