"""The `sampler` through which trainers announce their epochs."""

from collections.abc import Callable
from typing import NoReturn

import torch


class EpochSampler(torch.utils.data.SequentialSampler):  # type: ignore[misc]
    """Takes a trainer's `set_epoch`, and chooses no records.

    Lightning's `overfit_batches` tries to replace any sampler that is not of this base class.
    """

    def __init__(self, follow: Callable[[int], None]) -> None:
        self._follow = follow

    def set_epoch(self, epoch: int) -> None:
        """Tells the loader which epoch the trainer is about to run."""
        self._follow(epoch)

    def __iter__(self) -> NoReturn:
        raise TypeError("infeed's sampler only takes set_epoch; see the field infeed.RecordIndex")

    def __len__(self) -> NoReturn:
        raise TypeError("infeed's sampler only takes set_epoch; see len(loader.dataset)")

    def __bool__(self) -> bool:
        return True
