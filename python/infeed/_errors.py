"""What infeed raises and warns."""

import sys
import warnings


class Error(Exception):
    """The base of everything that infeed raises."""

    __module__ = "infeed"


class SpecError(Error, ValueError):
    """The pipeline, its options or a saved state ask for something impossible."""

    __module__ = "infeed"


class DataError(Error):
    """A shard or a record is damaged, or is not what the pipeline expects."""

    __module__ = "infeed"


class StorageError(Error, OSError):
    """Storage or the operating system failed."""

    __module__ = "infeed"


class DeviceError(Error):
    """A PJRT plugin, a device or a compiled step failed."""

    __module__ = "infeed"


class InfeedWarning(UserWarning):
    """Something that does not stop a run, such as a masked record or an unwritable cache."""

    __module__ = "infeed"


def warn(message: str) -> None:
    """Issues a warning that points at the nearest line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__package__")).split(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, InfeedWarning, stacklevel=level)


SEVERAL_SHAPES = (
    "a compiled step has one shape, but with aspect_buckets the batches have several; feed JAX or "
    "PyTorch, which compile for each of the pipeline's possible_shapes, or keep one size"
)
