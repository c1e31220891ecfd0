"""Which rows of the global batch a process loads."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._arrays import Array
from ._errors import warn

Rows = Sequence[tuple[int, int]]
"""Rising ranges of the global batch's rows."""


class Placement(NamedTuple):
    """What an adapter may ask for beyond `host=`."""

    rows: Rows | None = None
    """Loaded in place of a host's equal slice."""
    spreads_remainder: bool = False
    """Shares the records of an epoch's padded batch evenly among the hosts."""


def row_numbers(rows: Rows | None, host: Sequence[int] | None, batch_size: int) -> Array:
    """Each of the rows that a host loads."""
    index, hosts = host or (0, 1)
    whole_slice = [(index * batch_size // hosts, (index + 1) * batch_size // hosts)]
    return np.concatenate([np.arange(start, stop) for start, stop in rows or whole_slice])


def ranges_of(numbers: Array) -> Rows:
    """The reverse of `row_numbers`."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def warn_of_a_jax_job() -> None:
    """For a load with no host. JAX may know of a job from a pod's metadata, and set no variable."""
    # `jax.process_count()` would start the devices.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if (processes := getattr(state, "num_processes", None) or 1) > 1:
        warn(
            f"jax.distributed shows that this is one of {processes} processes, and each will load "
            "the same data; use infeed.jax.Loader, or pass host=(jax.process_index(), "
            f"{processes}), or host=(0, 1) if that is meant"
        )
