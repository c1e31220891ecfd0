"""Augmentations, with the names, arguments and meanings of torchvision's transforms.

Unlike torchvision's, every op interpolates bilinearly by default. Arguments are checked when the
pipeline is built. A size is one number or (height, width); a fill is one level from 0 to 255, or
one for each channel; an interpolation is `"nearest"`, `"bilinear"` or `"bicubic"`, and for a resize
also `"lanczos"` or `"area"`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ._spec import Node

_Size = int | Sequence[int]
_Channels = float | Sequence[float]
_Range = float | Sequence[float]


class Op(Node):
    """The base of all ops."""

    _tag = "op"


@dataclass(frozen=True)
class Resize(Op):
    """Resizes the image.

    Args:
        size: (height, width), or one number for the shorter side, which keeps the aspect ratio.
        interpolation: How values between pixels are found.
        max_size: The limit on the longer side, when `size` is one number.
        antialias: `False` gives TensorFlow's resize. Its bicubic kernel (a = -0.5) is softer than
            the one that torchvision uses without antialiasing.
    """

    size: _Size
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True


@dataclass(frozen=True)
class RandomResizedCrop(Op):
    """Crops a random part of the image, and resizes it to `size`.

    `scale` is the range of the crop's share of the area, and `ratio` is the range of its width
    divided by its height.
    """

    size: _Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class InceptionCrop(Op):
    """Crops as TensorFlow's `sample_distorted_bounding_box` does, and resizes.

    It draws the ratio and then the height evenly, so it gives more small crops than
    `RandomResizedCrop`, which draws the area.

    Args:
        size: The size of the result.
        scale: The range of the crop's share of the area.
        ratio: The range of its width over its height.
        interpolation: How values between pixels are found.
        antialias: Off by default, as in TensorFlow.
        min_object_covered: An attempt fails if it has less than this share of the image.
        max_attempts: After so many failures the whole image is taken.
        fallback_fraction: In place of the whole image, takes this much as `CenterResizedCrop` does.
    """

    size: _Size
    scale: Sequence[float] = (0.05, 1.0)
    ratio: Sequence[float] = (0.75, 1.33)
    interpolation: str = "bilinear"
    antialias: bool = False
    min_object_covered: float = 0.0
    max_attempts: int = 100
    fallback_fraction: float | None = None


@dataclass(frozen=True)
class CenterResizedCrop(Op):
    """Crops the middle of the image, and resizes it to `size`.

    It finds the largest central crop that has the aspect ratio of `size`, and keeps `fraction` of
    each of that crop's sides.
    """

    size: _Size
    fraction: float = 0.875
    interpolation: str = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class RandomResize(Op):
    """Resizes the shorter side to a random length, from `min_size` to just below `max_size`."""

    min_size: int
    max_size: int
    interpolation: str = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class ScaleJitter(Op):
    """Resizes the image by a random factor, and keeps its aspect ratio.

    The factor is the one that would fit the image inside `target_size`, times a random number from
    `scale_range`. `target_size` is one number, or (width, height) as in torchvision.
    """

    target_size: _Size
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: str = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class Letterbox(Op):
    """Resizes the image to fit inside `size` with its aspect ratio kept, and pads it evenly."""

    size: _Size
    fill: _Channels = 0
    interpolation: str = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class CenterCrop(Op):
    """Keeps the middle of the image. An image that turns out to be smaller is padded with zeros."""

    size: _Size


@dataclass(frozen=True)
class RandomCrop(Op):
    """Keeps a part of the given size from a random place in the image.

    The image first gets any `padding`, as with `Pad`. If it is then smaller than `size`, that is an
    error unless `pad_if_needed` is set.
    """

    size: _Size
    padding: _Size | None = 0
    pad_if_needed: bool = False
    fill: _Channels = 0
    padding_mode: str = "constant"


@dataclass(frozen=True)
class Pad(Op):
    """Adds a margin: one number, (left and right, top and bottom) or (left, top, right, bottom).

    `padding_mode` is `"constant"`, `"edge"`, `"reflect"` or `"symmetric"`.
    """

    padding: _Size
    fill: _Channels = 0
    padding_mode: str = "constant"


@dataclass(frozen=True)
class PadIfSmaller(Op):
    """Pads an image that is smaller than `size`, below and to the right."""

    size: _Size
    fill: _Channels = 0


@dataclass(frozen=True)
class RandomZoomOut(Op):
    """Puts the image anywhere on a canvas `side_range` times as large, with probability `p`."""

    fill: _Channels = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5


@dataclass(frozen=True)
class RandomIoUCrop(Op):
    """Crops at random around the image's boxes, as the SSD detector does.

    It looks at the first `Boxes` field that follows the image. It draws one of `sampler_options`,
    and then tries up to `trials` crops until one holds the centre of a box and overlaps that box by
    at least the option drawn. Boxes whose centre lies outside the crop are dropped. The image stays
    whole if the option is 1 or if it has no box. `min_scale` and `max_scale` are shares of each
    side.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
    trials: int = 40


@dataclass(frozen=True)
class RandomHorizontalFlip(Op):
    """Swaps left and right with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomVerticalFlip(Op):
    """Swaps top and bottom with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomDihedral(Op):
    """Applies one of the eight combinations of a flip and quarter turns, each equally likely.

    Unless the image is square, a later op must fix its size.
    """


@dataclass(frozen=True)
class TurnIfTall(Op):
    """Gives an image that is taller than wide a quarter turn."""

    clockwise: bool = False


@dataclass(frozen=True)
class Normalize(Op):
    """Computes `(value - mean) / std` for each channel, where values run from 0 to 1.

    The field's output then becomes `float32` by default.
    """

    mean: _Channels
    std: _Channels


@dataclass(frozen=True)
class NormalizeByFeatures(Op):
    """Normalises each image with a mean and a standard deviation that its own record holds.

    Args:
        mean: The feature that holds the mean, as one number or as one for each channel.
        std: The feature that holds the standard deviation, in the same form.
        max_value: The value of white in those features, such as 255 if they were measured on bytes.
    """

    mean: str
    std: str
    max_value: float


@dataclass(frozen=True)
class Standardize(Op):
    """Gives each sample, or each of its channels, a mean of 0 and a standard deviation of 1.

    One that is flat, to within a millionth of its mean, becomes all zeros.
    """

    per_channel: bool = True


@dataclass(frozen=True)
class RandomAffine(Op):
    """Shears, rotates, zooms and shifts the image about its centre, and keeps its size.

    With `distribution="normal"`, the ends of each range lie one standard deviation from the mean.
    For example, `degrees=180, scale=(0.9, 1.1)` draws from N(0, 180) and N(1, 0.1). A zoom never
    falls below a tenth of the lower end of its range, and a shear stays within 89 degrees.

    Args:
        degrees: The range of the clockwise rotation; one number `d` means `(-d, d)`.
        translate: The largest shifts, as shares of the width and of the height.
        scale: The range of the zoom.
        shear: The shear in degrees: one number or a range along x, or (x low, x high, y low, y
            high).
        interpolation: How values between pixels are found.
        fill: The colour beyond the edge.
        center: The fixed point (x, y) in pixels, in place of the centre.
        padding_mode: What lies beyond the edge, as for `Pad`.
        distribution: How values are drawn from the ranges: `"uniform"` or `"normal"`.
        keep_ratio: Whether both axes zoom alike. Otherwise each draws its own zoom.
    """

    degrees: _Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: _Range | None = None
    interpolation: str = "bilinear"
    fill: _Channels = 0
    center: Sequence[float] | None = None
    padding_mode: str = "constant"
    distribution: str = "uniform"
    keep_ratio: bool = True


@dataclass(frozen=True)
class RandomRotation(Op):
    """Rotates anticlockwise by an angle from `degrees`; one number `d` means `(-d, d)`.

    `expand` grows the image to hold all of the rotated one, so a later op has to fix the size.
    `center` is the fixed point, as (x, y) in pixels.
    """

    degrees: _Range
    interpolation: str = "bilinear"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: _Channels = 0
    padding_mode: str = "constant"


@dataclass(frozen=True)
class ColorJitter(Op):
    """Changes brightness, contrast, saturation and hue by random amounts, in random order.

    The first three take a range of factors, or one number `x` for `(max(0, 1 - x), 1 + x)`. `hue`
    takes a range of turns within -0.5 to 0.5, or `x` for `(-x, x)`.
    """

    brightness: _Range | None = None
    contrast: _Range | None = None
    saturation: _Range | None = None
    hue: _Range | None = None


@dataclass(frozen=True)
class RandomHSV(Op):
    """Turns the hue by up to `hue` turns, and multiplies HSV's saturation and value, as YOLO does.

    The factors are drawn from `1 - x` to `1 + x`.
    """

    hue: float = 0.015
    saturation: float = 0.7
    value: float = 0.4


@dataclass(frozen=True)
class Grayscale(Op):
    """Keeps only the brightness of an RGB image (by ITU-R 601), in 1 channel or in 3 equal ones.

    It never adds channels. To get three from a grey file, give the `Image` field `channels=3`.
    """

    num_output_channels: int = 1


@dataclass(frozen=True)
class RandomGrayscale(Op):
    """Makes the image grey with probability `p`. It keeps its number of channels."""

    p: float = 0.1


@dataclass(frozen=True)
class Invert(Op):
    """Turns each value `v` into `255 - v`."""


@dataclass(frozen=True)
class RandomInvert(Op):
    """Turns each value `v` into `255 - v`, with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomSolarize(Op):
    """Inverts the values from `threshold` (0 to 255) up, with probability `p`."""

    threshold: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomPosterize(Op):
    """Keeps only the top `bits` (0 to 8) of each value, with probability `p`."""

    bits: int
    p: float = 0.5


@dataclass(frozen=True)
class RandomAutocontrast(Op):
    """Stretches each channel to the full range, with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomEqualize(Op):
    """Flattens each channel's histogram, with probability `p`.

    The result has at most 256 levels, whatever the image's type.
    """

    p: float = 0.5


@dataclass(frozen=True)
class RandomAdjustSharpness(Op):
    """Sharpens with probability `p`. A factor of 0 smooths, 1 changes nothing and 2 sharpens."""

    sharpness_factor: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomGainBias(Op):
    """Multiplies each channel by a random gain and adds a random bias, on the scale of 0 to 1.

    The gain is drawn from N(1, `gain`) and the bias from N(0, `bias`). This op does not clip, but a
    later colour op, clipped noise or an integer output does.
    """

    gain: float = 0.1
    bias: float = 0.1


@dataclass(frozen=True)
class GaussianBlur(Op):
    """Blurs with a Gaussian whose deviation is drawn from `sigma`. The edges are reflected.

    `kernel_size` is odd: one number, or (width, height) as in torchvision.
    """

    kernel_size: _Size
    sigma: _Range = (0.1, 2.0)


@dataclass(frozen=True)
class GaussianNoise(Op):
    """Adds independent normal noise to every value, on the scale from 0 to 1.

    The noise never lies more than four standard deviations from its mean.
    """

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True


@dataclass(frozen=True)
class RandomErasing(Op):
    """Overwrites one rectangle with `value`, a fill or `"random"`, with probability `p`.

    `scale` is the range of its share of the area, and `ratio` that of its height over its width.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: _Channels | str = 0


@dataclass(frozen=True)
class CoarseDropout(Op):
    """Overwrites `holes` rectangles around random pixels, with probability `p`.

    `size` is the share of each side of the image that a rectangle covers, or a range of such
    shares. `value` is a fill or `"random"`.
    """

    p: float = 0.5
    holes: int = 8
    size: _Range = 0.1
    value: _Channels | str = 0


@dataclass(frozen=True)
class RandAugment(Op):
    """Applies `num_ops` of torchvision's fourteen changes of shape and colour, at one magnitude."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "bilinear"
    fill: _Channels | None = 0


@dataclass(frozen=True)
class TrivialAugmentWide(Op):
    """Applies one of `RandAugment`'s fourteen changes, at a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: str = "bilinear"
    fill: _Channels | None = 0


@dataclass(frozen=True)
class AutoAugment(Op):
    """Applies one of 25 pairs of changes, learned on `"imagenet"`, `"cifar10"` or `"svhn"`."""

    policy: str = "imagenet"
    interpolation: str = "bilinear"
    fill: _Channels | None = 0


@dataclass(frozen=True)
class BigVisionRandAugment(Op):
    """big_vision's RandAugment: `num_ops` of sixteen changes, at a magnitude from 0 to 20.

    It keeps two mistakes of the original. The change of contrast pivots on the number of pixels
    divided by 256, where the mean level was meant. Solarising takes its threshold modulo 256, so at
    magnitude 10 it inverts the whole image.
    """

    num_ops: int = 2
    magnitude: float = 10.0


@dataclass(frozen=True)
class TimmRandAugment(Op):
    """timm's RandAugment. The defaults are those of `rand-m9-mstd0.5-inc1`.

    Args:
        num_ops: How many of the fifteen changes are drawn.
        magnitude: Their mean strength, where 10 is full.
        magnitude_std: Its standard deviation. Above 100, it is drawn evenly from 0 to `magnitude`.
        magnitude_max: Its limit.
        increasing: Whether every change grows with the magnitude.
        p: The probability that a change which was drawn is applied.
        interpolation: By default, each warp is bilinear or bicubic at random.
        fill: The colour beyond the edge.
    """

    num_ops: int = 2
    magnitude: float = 9.0
    magnitude_std: float = 0.5
    magnitude_max: float = 10.0
    increasing: bool = True
    p: float = 0.5
    interpolation: str | None = None
    fill: _Channels = 128


@dataclass(frozen=True)
class Mosaic(Op):
    """Lays four records' images around a random point of a canvas, each with a corner there.

    The ops before it apply to each image apart, and those after it to the canvas. Masks and boxes
    come from all four records.

    Args:
        size: The size of the canvas.
        p: The probability of a mosaic. Otherwise one image lies in the middle of the canvas.
        center: The range of the point, as shares of each side.
        fill: The colour of the canvas.
    """

    size: _Size
    p: float = 1.0
    center: Sequence[float] = (0.25, 0.75)
    fill: _Channels = 114


@dataclass(frozen=True)
class MixUp(Op):
    """Blends two records' images with probability `p`, and keeps the boxes of both.

    The weights come from Beta(alpha, alpha). The ops before it apply to each image apart, and must
    fix their size. For class labels, use the pipeline's `mix`.
    """

    alpha: float = 32.0
    p: float = 1.0


@dataclass(frozen=True)
class PerView(Op):
    """Applies a different op to each of a field's `views`.

    The first view gets the first op of the list, and the second view gets the second. If there are
    more views than ops, the list starts again.
    """

    transforms: Sequence[Op]


@dataclass(frozen=True)
class FiveCrop(Op):
    """Crops five `views` of an image from its four corners and its middle.

    The order is top left, top right, bottom left, bottom right and middle.
    """

    size: _Size


@dataclass(frozen=True)
class Compose(Op):
    """Applies a list of ops in order, which makes it one choice of a `RandomChoice`."""

    transforms: Sequence[Op]


@dataclass(frozen=True)
class RandomApply(Op):
    """Applies all of a list of ops with probability `p`, and otherwise none."""

    transforms: Sequence[Op]
    p: float = 0.5


@dataclass(frozen=True)
class RandomChoice(Op):
    """Applies one op of a list. `p` weighs them; by default all are equally likely."""

    transforms: Sequence[Op]
    p: Sequence[float] | None = None
