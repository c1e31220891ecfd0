"""Augmentations, with the names, arguments and meanings of torchvision's transforms.

Unlike torchvision's, every op interpolates bilinearly by default. Arguments are checked when the
pipeline is built. A size is one number or (height, width); a fill is one level from 0 to 255, or
one for each channel; an interpolation is `"nearest"`, `"bilinear"` or `"bicubic"`.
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
    """Resizes to (height, width), or, given one number, so that the shorter side has that length.

    With one number, `max_size` limits the longer side. `antialias=False` gives TensorFlow's resize.
    """

    size: _Size
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True


@dataclass(frozen=True)
class RandomResizedCrop(Op):
    """Crops a random share of the area (`scale`) and width over height (`ratio`), and resizes."""

    size: _Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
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
    """Keeps a part of a fixed size at a random place, after any padding as by `Pad`."""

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
class RandomHorizontalFlip(Op):
    """Swaps left and right with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomVerticalFlip(Op):
    """Swaps top and bottom with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomDihedral(Op):
    """One of the eight combinations of a horizontal flip and quarter turns, each equally likely."""


@dataclass(frozen=True)
class TurnIfTall(Op):
    """Gives an image that is taller than wide a quarter turn."""

    clockwise: bool = False


@dataclass(frozen=True)
class Normalize(Op):
    """`(value - mean) / std` for each channel, on values from 0 to 1. Makes the output a float."""

    mean: _Channels
    std: _Channels


@dataclass(frozen=True)
class Standardize(Op):
    """Gives each sample, or each of its channels, a mean of 0 and a standard deviation of 1."""

    per_channel: bool = True


@dataclass(frozen=True)
class RandomAffine(Op):
    """Shears, rotates, zooms and shifts the image about its centre, and keeps its size.

    Args:
        degrees: The range of the clockwise rotation; one number `d` means `(-d, d)`.
        translate: The largest shifts, as shares of the width and of the height.
        scale: The range of the zoom.
        shear: Degrees: one number or a range along x, or (x low, x high, y low, y high).
        interpolation: How values between pixels are found.
        fill: The colour beyond the edge.
        center: The fixed point (x, y) in pixels, in place of the centre.
        padding_mode: What lies beyond the edge, as for `Pad`.
        distribution: `"uniform"`, or `"normal"` with a range's ends one deviation from its middle.
        keep_ratio: Whether both axes zoom alike.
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
class Grayscale(Op):
    """Keeps only the brightness of an RGB image, in 1 channel or in 3 equal ones."""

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
    """Flattens each channel's histogram, with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomAdjustSharpness(Op):
    """Sharpens with probability `p`. A factor of 0 smooths, 1 changes nothing and 2 sharpens."""

    sharpness_factor: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomGainBias(Op):
    """Gives each channel its own normal gain around 1 and bias around 0, on the scale of 0 to 1.

    The arguments are their standard deviations. It does not clip, but a later colour op, clipped
    noise or an integer output does.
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
    """Adds independent normal noise to every value, on the scale from 0 to 1."""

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
    """Overwrites `holes` rectangles with `value`, a fill or `"random"`, with probability `p`.

    `size` is their sides as a share of the image's, or its range.
    """

    p: float = 0.5
    holes: int = 8
    size: _Range = 0.1
    value: _Channels | str = 0


@dataclass(frozen=True)
class RandAugment(Op):
    """Applies `num_ops` of fourteen changes of geometry and colour, all at one magnitude."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "bilinear"
    fill: _Channels | None = 0


@dataclass(frozen=True)
class TrivialAugmentWide(Op):
    """Applies one of fourteen changes of geometry and colour, at a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: str = "bilinear"
    fill: _Channels | None = 0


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
