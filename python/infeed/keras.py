"""A dataset for Keras 3's `fit`, `evaluate` and `predict`, on any backend."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from ._adapter import Adapter, EpochIterator
from ._arrays import Array
from ._batch import Batch
from ._errors import SpecError, warn
from ._keras_distribution import Part, data_replicas, last_batch_parts, replicated
from ._loader import Loader
from ._pipeline import Pipeline
from ._rows import kept_rows
from ._spec import counts

__all__ = ["Dataset"]

_Names = str | Sequence[str] | Mapping[str, str]

_LONGEST_PEEK = 3
"""Keras builds a model from its first batches, and then starts the epoch again."""


def _is_keras_building() -> bool:
    """Whether the pass that starts now is such a peek for certain. That in `predict` is not."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_code.co_name.endswith("_symbolic_build") for frame, _ in frames)


class Dataset(Adapter, keras.utils.PyDataset):  # type: ignore[misc]
    """What `fit`, `evaluate` and `predict` take as their data. Each pass is a new epoch.

    Padded slots are cut off, so an epoch's last batch may be short, metrics count each record
    once and `predict` gives one row for each. Masked slots are cut off too, unless there is no `y`.
    Under a distribution, the rows of that batch that do not divide among the devices make one more
    batch, which every device gets whole.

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
        self._last_batch: Batch | None = None
        # While Keras runs an epoch: each index that it has asked for, and its place in the epoch.
        self._places: dict[int, int] | None = None
        self._has_run = self._was_cut_short = self._is_building = False
        self._last_rows = self.state_dict()["samples_per_epoch"] - (
            (self._steps - 1) * pipeline.batch_size
        )
        if pipeline.aspect_buckets:  # Its short batches are anywhere in the epoch.
            self._last_rows = pipeline.batch_size

    def __len__(self) -> int:
        """The batches that Keras gets in an epoch, under the present distribution."""
        return self._steps + max(len(self._last_parts()) - 1, 0)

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
            first, last = self.epoch * self._steps, self._steps - 1
            if index < last or not (parts := self._last_parts()):
                return self._arranged(self._batch_at(first + index))
            if self._last_batch is None or self._last_batch.step != first + last:
                self._last_batch = self._batch_at(first + last, is_whole=self._host()[1] > 1)
            return self._part_of(self._last_batch, parts[index - last])

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return EpochIterator(self, self._arranged)

    def on_epoch_begin(self) -> None:
        """Called by Keras."""
        if distribution := keras.distribution.distribution():
            self._check_against(distribution)
        buckets = self.pipeline.aspect_buckets
        if buckets and len(buckets.sizes) > 1 and keras.backend.backend() == "tensorflow":
            raise SpecError(
                "Keras on TensorFlow fixes the shapes by the first two batches, so it cannot take "
                "aspect_buckets; use its JAX or PyTorch backend, or a loop of your own"
            )
        with self._lock:
            self._places, self._is_building = {}, _is_keras_building()

    def on_epoch_end(self) -> None:
        """Called by Keras, sometimes more than once."""
        with self._lock:
            served, self._places = len(self._places or ()), None
            self._stop()
            is_peek = not self._has_run and served <= _LONGEST_PEEK and served < len(self)
            self._has_run |= served > 0
            if not served or self._is_building:
                return
            if not is_peek:
                self._move_to((self.epoch + 1) * self._steps)
            self._warn_of_short_epochs(served)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continues with a state's epoch, from its start: Keras runs only whole epochs."""
        super().load_state_dict(state)
        self._move_to(self.epoch * self._steps)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | dict.fromkeys(
            ["_lock", "_stream", "_last_batch", "_places"]
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def _warn_of_short_epochs(self, served: int) -> None:
        """One may be a peek or an early stop, so it takes two in a row."""
        if served < len(self) and self._was_cut_short and self.pipeline.shuffle:
            warn(
                f"Keras ended an epoch after {served} of its {len(self)} batches, and the rest are "
                "skipped; leave steps_per_epoch out, and shorten epochs with the dataset's "
                "samples_per_epoch"
            )
        self._was_cut_short = served < len(self)

    def _host(self) -> tuple[int, ...]:
        return counts(self._options.get("host"), "host", "index, count") or (0, 1)

    def _check_against(self, distribution: Any) -> None:
        if self.pipeline.on_error == "mask":
            raise SpecError(
                "cutting masked slots off would leave batches that the distribution cannot split; "
                'use on_error="substitute"'
            )
        if self.pipeline.aspect_buckets and self.state_dict()["remainder"] == "pad":
            raise SpecError(
                "each aspect bucket ends in a short batch, which the distribution cannot split; "
                'use remainder="drop"'
            )
        replicas = data_replicas(distribution)
        if self.pipeline.batch_size % replicas:
            raise SpecError(
                f"a batch of {self.pipeline.batch_size} cannot be split evenly among {replicas} "
                "devices; batch_size counts the samples of all, so make it a multiple of that"
            )
        # Before 3.16, Keras has no public name for this.
        if replicas == 1 or not getattr(distribution, "_is_multi_process", False):
            return
        if getattr(distribution, "auto_shard_dataset", False) or not self._options.get("host"):
            raise SpecError(
                "infeed splits each batch between processes itself; set the distribution's "
                "auto_shard_dataset to False, and pass host=(its data_shard_id, num_data_shards)"
            )
        if keras.backend.backend() != "jax" and self._last_rows < self.pipeline.batch_size:
            raise SpecError(
                "cutting the padding off would leave the processes with unequal parts of the last "
                'batch; use remainder="drop", or a batch_size that divides the number of records'
            )

    def _last_parts(self) -> list[Part]:
        """What becomes of an epoch's last batch, if it is short and there is a distribution."""
        distribution = keras.distribution.distribution()
        is_short = self._last_rows < self.pipeline.batch_size
        if distribution is None or not is_short or keras.backend.backend() != "jax":
            return []
        return last_batch_parts(self._last_rows, data_replicas(distribution), *self._host())

    def _batch_at(self, step: int, is_whole: bool = False) -> Batch:
        stream = self._stream
        if is_whole or not stream or not len(stream) or stream.state["step"] != step:
            self._stop()
            self._stream = stream = self._load(step, host=(0, 1)) if is_whole else self._load(step)
        return next(stream)

    def _stop(self) -> None:
        self._last_batch = None
        if self._stream:
            self._stream.close()

    def _keep(self, batch: Batch) -> Array:
        has_gaps = len(self._names) == 1 and hasattr(batch, "ids")
        return batch.ids >= 0 if has_gaps else np.asarray(batch.valid, bool)

    def _arranged(self, batch: Batch) -> tuple[Any, ...]:
        keep = self._keep(batch)
        return self._picked(lambda name: kept_rows(name, np.asarray(batch[name]), keep))

    def _part_of(self, batch: Batch, part: Part) -> tuple[Any, ...]:
        keep = self._keep(batch)

        def rows_of(name: str) -> Array:
            rows: Array = kept_rows(name, np.asarray(batch[name]), keep)
            if rows.shape[:1] != (self._last_rows,):
                raise SpecError(
                    f"a function left field {name!r} with the shape {rows.shape} for the epoch's "
                    f"last {self._last_rows} samples, which the distribution cannot split; keep "
                    'one row for each sample, or use remainder="drop"'
                )
            return replicated(rows[part.rows]) if part.is_replicated else rows[part.rows]

        return self._picked(rows_of)

    def _picked(self, field: Callable[[str], Array]) -> tuple[Any, ...]:
        def pick(names: _Names) -> Any:
            if isinstance(names, str):
                return field(names)
            if isinstance(names, Mapping):
                return {key: pick(name) for key, name in names.items()}
            return tuple(map(pick, names))

        return tuple(map(pick, self._names))
