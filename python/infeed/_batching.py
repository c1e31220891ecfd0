"""The ways in which a pipeline makes batches by the sizes of its records."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from ._spec import Node


@dataclass(frozen=True)
class Pack(Node):
    """Fills each row of a batch with the tokens of several records.

    It adds two `int32` arrays. `segments` numbers a row's records from 1 and is 0 for padding, and
    `positions` counts from 0 within each segment. `batch_size` then counts rows.

    Args:
        field: The name of a `Text` field, or of a list such as `Int("tokens", shape=1024)`. Its
            length is that of a row. Every other field is packed alongside, with a value for each
            token.
        split: Cuts a record that is longer than a row into several segments, in place of an error.
        join: Joins records end to end and cuts them wherever a row ends, in place of best fit.
        targets: Adds `targets`: each token's successor in its record, or -1 where there is none.
    """

    field: str
    _: KW_ONLY
    split: bool = False
    join: bool = False
    targets: bool = False


@dataclass(frozen=True)
class AspectBuckets(Node):
    """Gives each step one of several image sizes, and each image the size nearest to its own ratio.

    The image is resized to cover that size and cropped to it, and then goes through its ops.

    Args:
        field: The name of an `Image` field. Its ops must keep its size.
        sizes: The (height, width) of each bucket. No two may have the same ratio.
        interpolation: As for `ops.Resize`. The resize is always antialiased.
        random_crop: Crops at a random place, and not in the middle.
    """

    field: str
    sizes: Sequence[Sequence[int]]
    _: KW_ONLY
    interpolation: str = "bilinear"
    random_crop: bool = False
