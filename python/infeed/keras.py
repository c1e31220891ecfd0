"""A dataset for Keras 3's `fit`, `evaluate` and `predict`, on any backend."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from ._adapter import Adapter
from ._batch import Batch
from ._errors import SpecError
from ._loader import Loader
from ._pipeline import Pipeline

__all__ = ["Dataset"]

_Names = str | Sequence[str] | Mapping[str, str]

_LONGEST_PEEK = 3
"""Keras builds a model from its first batches, and then starts the epoch again."""


class Dataset(Adapter, keras.utils.PyDataset):  # type: ignore[misc]
    """What `fit`, `evaluate` and `predict` take as their data. Each pass is a new epoch.

    Padded slots are cut off, so an epoch's last batch may be short, metrics count each record
    once and `predict` gives one row for each. Masked slots are cut off too, unless there is no `y`.

    Args:
        pipeline: What to load. It does the shuffling, whatever `fit` is told.
        x: The model's input: a field's name, or a list or dict of names.
        y: The targets, likewise, if there are any.
        sample_weight: The name of a field that weighs each sample.
        **options: Those of `Pipeline.load`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        x: _Names,
        y: _Names | None = None,
        sample_weight: str | None = None,
        **options: Any,
    ) -> None:
        Adapter.__init__(self, pipeline, options)
        keras.utils.PyDataset.__init__(self)
        if y is None and sample_weight is not None:
            raise SpecError("sample_weight needs y")
        self._names = tuple(it for it in (x, y, sample_weight) if it is not None)
        self._lock = threading.Lock()
        self._stream: Loader | None = None
        # While Keras runs an epoch: each index that it has asked for, and its place in the epoch.
        self._places: dict[int, int] | None = None
        self._has_run = False

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """A batch of the present epoch.

        `fit` asks in a random order, which nothing could read ahead for. So during its epochs, the
        n-th index that it asks for gets the n-th batch.
        """
        if not 0 <= index < len(self):
            raise IndexError(f"there is no batch {index} among {len(self)}")
        with self._lock:
            if self._places is not None:
                index = self._places.setdefault(index, len(self._places))
            step = self.epoch * len(self) + index
            if not self._stream or not len(self._stream) or self._stream.state["step"] != step:
                self._stop()
                self._stream = self._open(step)
            return self._arranged(next(self._stream))

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return (self._arranged(batch) for batch in self._pass())

    def on_epoch_begin(self) -> None:
        """Called by Keras."""
        if distribution := keras.distribution.distribution():
            self._check_against(distribution)
        with self._lock:
            self._places = {}

    def on_epoch_end(self) -> None:
        """Called by Keras, sometimes more than once."""
        with self._lock:
            served, self._places = len(self._places or ()), None
            self._stop()
            is_peek = not self._has_run and served <= _LONGEST_PEEK and served < len(self)
            if served and not is_peek:
                self._move_to((self.epoch + 1) * len(self))
            self._has_run |= served > 0

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continues with a state's epoch, from its start: Keras runs only whole epochs."""
        super().load_state_dict(state)
        self._move_to(self.epoch * len(self))

    def _check_against(self, distribution: Any) -> None:
        if self.pipeline.on_error == "mask":
            raise SpecError(
                "cutting masked slots off would leave batches that the distribution cannot split; "
                'use on_error="substitute"'
            )
        if getattr(distribution, "num_data_shards", 1) == 1:
            return
        if distribution.auto_shard_dataset or self._options.get("host") is None:
            raise SpecError(
                "infeed splits each batch between processes itself; set the distribution's "
                "auto_shard_dataset to False, and pass host=(its data_shard_id, num_data_shards)"
            )
        if self.state_dict()["samples_per_epoch"] < len(self) * self.pipeline.batch_size:
            raise SpecError(
                "cutting the padding off would leave the processes with unequal parts of the last "
                'batch; use remainder="drop", or a batch_size that divides the number of records'
            )

    def _stop(self) -> None:
        if self._stream:
            self._stream.close()

    def _arranged(self, batch: Batch) -> tuple[Any, ...]:
        keep = batch.valid if len(self._names) > 1 else batch.ids >= 0
        rows = slice(None) if keep.all() else keep

        def pick(names: _Names) -> Any:
            if isinstance(names, str):
                return np.asarray(batch[names])[rows]
            if isinstance(names, Mapping):
                return {key: pick(name) for key, name in names.items()}
            return tuple(map(pick, names))

        return tuple(map(pick, self._names))
