"""The outputs of a pipeline: how each is made from a record's features."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ._dataset import Dataset
from ._errors import SpecError
from ._spec import DType, Node, Path
from .ops import Op


class Field(Node):
    """The base of all fields."""

    _tag = "type"

    def __post_init__(self) -> None:
        if isinstance(lone := getattr(self, "ops", None), Op):
            object.__setattr__(self, "ops", [lone])
        super().__post_init__()


@dataclass(frozen=True)
class Patches(Node):
    """Delivers an `Image` as a padded list of square patches, at its own ratio, as NaFlex does.

    The image is made as large as `count` patches allow, and then goes through its ops, which must
    keep its size. Each sample has the shape (count, size * size * channels).

    Args:
        size: The side of a patch, in pixels.
        count: The most patches that an image gets.
        interpolation: As for `ops.Resize`. The resize is always antialiased.
    """

    size: int
    count: int
    _: KW_ONLY
    interpolation: str = "bilinear"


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
        colorspace: `"ycbcr"` gives a JPEG's own luma and chroma, as floats from 0 to 255 that are
            neither rounded nor clipped.
        views: Applies the ops so many times, each with its own draws. The results are stacked as
            (batch, views, ...), and so are those of the fields that follow it.
        follows: An image field whose geometry it takes, before its own ops.
        scale: How many times as large as that image it is stored and delivered; 1 by default.
        patches: Delivers it as a list of patches.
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
    colorspace: str = "rgb"
    views: int | None = None
    follows: str | None = None
    scale: int | None = None
    patches: Patches | None = None

    def __post_init__(self) -> None:
        patches: object = self.patches
        if isinstance(patches, dict):  # From a saved spec.
            object.__setattr__(self, "patches", Patches(**patches))
        super().__post_init__()


@dataclass(frozen=True)
class RawImage(Field):
    """Pixels with any number of channels, stored as bytes, a serialised tensor or a list.

    Args:
        feature: The feature's name, or several names whose channels are stacked.
        ops: What to do to each image, in order.
        shape: The stored (height, width, channels).
        stored_dtype: `uint8` (the default), `uint16` or `float32`, little-endian.
        stored_layout: Whether the stored channels come last, `"NHWC"`, or first, `"NCHW"`.
        dtype: The type to deliver, as for `Image`.
        layout: The layout to deliver.
        views: Applies the ops so many times, as for `Image`.
        follows: An image field whose geometry it takes.
        scale: How many times as large it is as that image.
    """

    feature: str | Sequence[str]
    ops: Sequence[Op] = ()
    _: KW_ONLY
    shape: Sequence[int]
    stored_dtype: DType = None
    stored_layout: str = "NHWC"
    dtype: DType = None
    layout: str = "NHWC"
    views: int | None = None
    follows: str | None = None
    scale: int | None = None


@dataclass(frozen=True)
class Mask(Field):
    """A label for every pixel of an image, moved with it by nearest neighbours.

    It is stored as an image of the same size, of grey values or palette indices. Its shape is
    (batch, height, width), with a last axis only for several channels.

    Args:
        feature: The feature's name.
        follows: The image field whose geometry it shares. Or a `Boxes` field: the feature then
            lists a mask for each box, and the shape is (batch, count, height, width).
        dtype: `uint8` by default. Labels keep their values.
        ignore: The label of pixels from outside the image: 255 by default, or 0 for boxes.
        channels: The stored channels, 1 by default.
        threshold: Makes 1 of the values from this on, and 0 of the others: 128 for a
            black-and-white mask.
        raw: Reads the feature as one byte for each pixel and channel, with no encoding.
    """

    feature: str
    follows: str
    _: KW_ONLY
    dtype: DType = None
    ignore: int | None = None
    channels: int | None = None
    threshold: int | None = None
    raw: bool = False


@dataclass(frozen=True)
class Boxes(Field):
    """Boxes on an image, moved with it, clipped to it, and dropped when nothing is left of them.

    They come out as `float32` rows of `x0, y0, x1, y1` in output pixels, padded with zero rows.

    Args:
        feature: Four features with one number for each box, or one with four.
        follows: The image field whose geometry they share.
        count: The rows for each sample.
        format: The stored numbers: `"xyxy"`, `"yxyx"`, `"xywh"` or `"cxcywh"`.
        normalized: Whether they are shares of the image's sides, or pixels.
        min_visible: Drops a box when less than this share of its area is left.
        min_size: Drops a box when a side of it comes out shorter than so many pixels.
        max_ratio: Drops a box when one side comes out more than so many times the other.
        truncate: Keeps the first `count` boxes when more are left, in place of an error.
    """

    feature: str | Sequence[str]
    follows: str
    count: int
    _: KW_ONLY
    format: str = "xyxy"
    normalized: bool = True
    min_visible: float = 0.0
    min_size: float = 0.0
    max_ratio: float | None = None
    truncate: bool = False


@dataclass(frozen=True)
class Keypoints(Field):
    """Points on an image, or on each of its boxes, moved with it.

    They come out as `float32` rows of x and y in output pixels, and the stored visibility or else
    1. A point that is not labelled or has left the image is three zeros.

    Args:
        feature: One feature in which x, y and any visibility alternate, or one for each of them.
        follows: An image field, or a `Boxes` field for a row of points on each box.
        count: The points on the image, or on each box.
        normalized: Whether x and y are shares of the image's sides, or pixels.
        flip_pairs: The points that trade places when the image is mirrored, such as the two eyes.
    """

    feature: str | Sequence[str]
    follows: str
    count: int
    _: KW_ONLY
    normalized: bool = True
    flip_pairs: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class Geometry(Field):
    """An image's stored size and its crop, as diffusion models are conditioned on them.

    It is six `int32`: the stored height and width, the crop's top and left in the image as it was
    resized and flipped, and the delivered height and width.

    Args:
        follows: The image field.
    """

    follows: str


@dataclass(frozen=True)
class Int(Field):
    """Integers.

    Args:
        feature: The feature's name, or several names, whose values then make a vector.
        shape: Reads a list into this shape. A shorter list is padded along the first axis.
        dtype: `int64` by default. A value that does not fit is an error.
        default: What a record without the feature gives, in place of an error.
        pad: What fills up a short list; 0 by default.
        truncate: Cuts a list that is too long, in place of an error.
        offset: Added to each stored value: -1 for labels that count from 1.
        one_hot: Delivers each label as a row of this many values, `float32` by default.
        multi_hot: Delivers a list of labels as one row of this many values, `float32` by default.
        classes: Reads the names of classes, and gives their positions among these.
        smoothing: Spreads this share of a one-hot label evenly over all classes.
        mixed: Whether MixUp and CutMix blend it as a label. By default they do if it is one-hot.
        follows: Reads one row for each box of this `Boxes` field, and drops it with its box.
            Integers are then padded with -1.
    """

    feature: str | Sequence[str]
    _: KW_ONLY
    shape: int | Sequence[int] = ()
    dtype: DType = None
    default: int | None = None
    pad: int | None = None
    truncate: bool = False
    offset: int = 0
    one_hot: int | None = None
    multi_hot: int | None = None
    classes: Sequence[str] = ()
    smoothing: float = 0.0
    mixed: bool | None = None
    follows: str | None = None


@dataclass(frozen=True)
class Float(Field):
    """Floats, `float32` by default. Integer features are read too. The arguments are `Int`'s."""

    feature: str | Sequence[str]
    _: KW_ONLY
    shape: int | Sequence[int] = ()
    dtype: DType = None
    default: float | None = None
    pad: float | None = None
    truncate: bool = False
    mixed: bool | None = None
    follows: str | None = None


@dataclass(frozen=True)
class Tensor(Field):
    """A feature that holds a `TensorProto`, as `tf.io.serialize_tensor` writes it.

    Args:
        feature: The feature's name.
        shape: Each sample's shape. A tensor with a shorter first axis is padded.
        dtype: The type to deliver. A value that does not fit is an error.
        pad: What fills up a short first axis; 0 by default.
        truncate: Cuts a first axis that is too long, in place of an error.
    """

    feature: str
    shape: int | Sequence[int]
    dtype: DType
    _: KW_ONLY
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
        follows: Reads one row for each box of this `Boxes` field, and drops it with its box.
    """

    feature: str
    _: KW_ONLY
    shape: int | Sequence[int] = ()
    default: str | bytes | None = None
    truncate: bool = False
    follows: str | None = None


@dataclass(frozen=True)
class JpegCoefficients(Field):
    """A JPEG's quantised DCT coefficients as `int16`, each 8x8 block where its pixels would be.

    Subsampled chroma fills the top left of its channel, and the rest is zero.

    Args:
        feature: The feature's name.
        shape: The stored (height, width, channels): 1 channel for Y, or 3 for Y, Cb and Cr. The
            sides come out rounded up to whole blocks.
        layout: `"NHWC"` or `"NCHW"`.
    """

    feature: str
    _: KW_ONLY
    shape: Sequence[int]
    layout: str = "NHWC"


@dataclass(frozen=True, kw_only=True)
class JpegTables(Field):
    """The quantisation steps of a `JpegCoefficients` field, as `uint16` of (channels, 8, 8).

    Args:
        follows: That field's name.
    """

    follows: str


@dataclass(frozen=True)
class Text(Field):
    """Text as a fixed number of `int32` token ids.

    Args:
        feature: The name of a feature that holds UTF-8 text.
        tokenizer: The path of a `tokenizer.json`, or of a folder that `convert` wrote with a
            vocabulary.
        length: The number of ids, special tokens and padding included.
        pad: The id that fills up a short text. The default is the tokenizer's own, or else 0.
        truncate: Cuts a text that is too long, in place of an error. Its end token is kept.
        special_tokens: Whether the tokenizer adds its own start and end tokens.
        start: A token to start each text with, in place of any that the tokenizer puts there.
        end: Likewise for the end, such as `"<|endoftext|>"` for GPT-2.
        lowercase: Turns the text to lower case first.
        random_choice: Draws one of a record's several texts, in place of an error.
    """

    feature: str
    tokenizer: Path
    length: int
    _: KW_ONLY
    pad: int | None = None
    truncate: bool = False
    special_tokens: bool = True
    start: str | None = None
    end: str | None = None
    lowercase: bool = False
    random_choice: bool = False


@dataclass(frozen=True)
class TokenMask(Field):
    """For each token of a text, or each patch of an image, whether it is real and not padding.

    Args:
        follows: The name of a `Text` field, or of an `Image` field with `patches`.
    """

    follows: str


@dataclass(frozen=True)
class PatchCoordinates(Field):
    """The row and the column of each patch of an image, as `int32`. They are 0 for padding.

    Args:
        follows: The name of an `Image` field with `patches`.
    """

    follows: str


@dataclass(frozen=True, kw_only=True)
class RecordIndex(Field):
    """Each record's index in a dataset, as `int64`, so that `dataset[index]` is that record.

    It is -1 for padding. Unlike `Batch.ids`, it goes wherever fields go: into tuples, onto devices
    and through trainers.

    Args:
        of: The pipeline's own dataset by default. Give another, such as the whole of which the
            pipeline reads a fold or a mixture of parts. It must have every record that is read.
    """

    of: Dataset | None = None

    def __post_init__(self) -> None:
        of: object = self.of
        if isinstance(of, dict):  # From a saved spec.
            object.__setattr__(self, "of", Dataset(of))
        elif not isinstance(of, Dataset | None):
            raise SpecError(f"RecordIndex: of must come from infeed.tfrecord(...), not be {of!r}")

    def _table(self) -> dict[str, Any]:
        return {} if self.of is None else {"of": self.of._spec}


@dataclass(frozen=True)
class MixPartner(Field):
    """A field's value for the sample that each one was mixed with, as it was before the mixing.

    A sample that was not mixed is its own partner.

    Args:
        follows: The name of an `Int`, `Float`, `Tensor` or `RecordIndex` field.
    """

    follows: str


@dataclass(frozen=True)
class MixWeight(Field):
    """The share of itself that each sample kept in the mix, as `float32`. Its partner has the rest.

    It is 1 for a sample that was not mixed, and 0 for a slot that is not valid.
    """


@dataclass(frozen=True, kw_only=True)
class Mix(Node):
    """MixUp, CutMix or both: pairs of samples share their pixels, and their labels in proportion.

    Args:
        mixup_alpha: Blends whole images, with weights from Beta(alpha, alpha). 0 turns it off.
        cutmix_alpha: Swaps a box, whose share of the area is from Beta(alpha, alpha). Likewise.
        p: The probability that a pair is mixed at all.
        switch_p: The probability of CutMix when both are on.
        group_size: The even number of neighbouring samples within which pairs are formed. It must
            divide each host's part of the batch.
        per_batch: Draws once for the whole batch, so that all pairs on all hosts get the same kind
            of mix, weight and box.
    """

    mixup_alpha: float = 0.0
    cutmix_alpha: float = 0.0
    p: float = 1.0
    switch_p: float = 0.5
    group_size: int = 2
    per_batch: bool = False
