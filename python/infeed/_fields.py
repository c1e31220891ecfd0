"""The outputs of a pipeline: how each is made from a record's features."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from ._spec import DType, Node
from .ops import Op


class Field(Node):
    """The base of all fields."""

    _tag = "type"


@dataclass(frozen=True)
class Image(Field):
    """An encoded image (JPEG, PNG, WebP and more) and the ops applied to it.

    Args:
        feature: The feature's name, or several names whose channels are stacked.
        ops: What to do to each image, in order.
        shape: The stored (height, width, channels), for when the ops fix no size.
        channels: Converts to grey (1), grey and alpha (2), RGB (3, the default) or RGBA (4).
        dtype: `uint8`, or `float32` after `Normalize`, by default. Float types run from 0 to 1.
        layout: `"NHWC"` or `"NCHW"`.
        exif_orientation: Turns photos upright as their EXIF tag says.
        reduced_idct: Decodes large JPEGs at a reduced size while the crop stays at least twice
            the output. Much faster, and changes pixels slightly.
    """

    feature: str | Sequence[str]
    ops: Sequence[Op] = ()
    _: KW_ONLY
    shape: Sequence[int] | None = None
    channels: int | None = None
    dtype: DType = None
    layout: str = "NHWC"
    exif_orientation: bool = False
    reduced_idct: bool = False


@dataclass(frozen=True)
class RawImage(Field):
    """Pixels stored without encoding, with any number of channels.

    Args:
        feature: The feature's name, or several names whose channels are stacked.
        ops: What to do to each image, in order.
        shape: The stored (height, width, channels).
        stored_dtype: `uint8` (the default), `uint16` or `float32`, little-endian.
        stored_layout: Whether the stored channels come last, `"NHWC"`, or first, `"NCHW"`.
        dtype: The type to deliver, as for `Image`.
        layout: The layout to deliver.
    """

    feature: str | Sequence[str]
    ops: Sequence[Op] = ()
    _: KW_ONLY
    shape: Sequence[int]
    stored_dtype: DType = None
    stored_layout: str = "NHWC"
    dtype: DType = None
    layout: str = "NHWC"


@dataclass(frozen=True)
class Int(Field):
    """Integers.

    Args:
        feature: The feature's name.
        shape: Reads a list into this shape. A shorter list is padded along the first axis.
        dtype: `int64` by default. A value that does not fit is an error.
        default: What a record without the feature gives, in place of an error.
        pad: What fills up a short list; 0 by default.
        truncate: Cuts a list that is too long, in place of an error.
        offset: Added to each stored value: -1 for labels that count from 1.
        one_hot: Delivers each label as a row of this many values, `float32` by default.
        smoothing: Spreads this share of a one-hot label evenly over all classes.
    """

    feature: str
    _: KW_ONLY
    shape: int | Sequence[int] = ()
    dtype: DType = None
    default: int | None = None
    pad: int | None = None
    truncate: bool = False
    offset: int = 0
    one_hot: int | None = None
    smoothing: float = 0.0


@dataclass(frozen=True)
class Float(Field):
    """Floats, `float32` by default. Integer features are read too. The arguments are `Int`'s."""

    feature: str
    _: KW_ONLY
    shape: int | Sequence[int] = ()
    dtype: DType = None
    default: float | None = None
    pad: float | None = None
    truncate: bool = False


@dataclass(frozen=True)
class Bytes(Field):
    """Byte strings of any length, such as ids, as an object array that stays on the host.

    Args:
        feature: The feature's name.
        shape: Reads a list into this shape. A shorter list is padded with `b""`.
        default: What a record without the feature gives, in place of an error.
        truncate: Cuts a list that is too long, in place of an error.
    """

    feature: str
    _: KW_ONLY
    shape: int | Sequence[int] = ()
    default: str | bytes | None = None
    truncate: bool = False
