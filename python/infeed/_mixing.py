"""The mix, for a pipeline with functions that must run before it."""

import numpy as np

from . import _native
from ._arrays import Array, dtype_name, holds_numbers, to_array
from ._batch import Batch, with_fields
from ._errors import SpecError
from ._threads import ThreadPool


class DeferredMix:
    """The stage that mixes some rows of each batch, as `pipeline`'s own threads would have."""

    def __init__(self, pipeline: _native.Pipeline, rows: Array, steps_per_epoch: int) -> None:
        spec = pipeline.spec()
        self._pipeline, self._steps_per_epoch = pipeline, steps_per_epoch
        self._batch_size, self._rows, size = (
            spec["batch_size"],
            len(rows),
            spec["mix"]["group_size"],
        )
        self._group_starts = rows[::size]
        if len(rows) % size or (self._group_starts % size).any():
            raise SpecError(
                f"this host would get {len(rows)} samples, which splits a mixing group of {size}; "
                "use fewer hosts, a larger batch or smaller groups"
            )

    def __call__(self, batch: Batch, _: ThreadPool) -> Batch:
        if not hasattr(batch, "ids") or len(batch.ids) != self._rows:
            raise SpecError("mix: a function before it must keep the number of rows")
        first_sample = batch.step % self._steps_per_epoch * self._batch_size
        positions = (first_sample + self._group_starts).tolist()
        valid = np.asarray(batch.valid, bool).tolist()
        mixed = self._pipeline.mix(batch.epoch, positions, valid, self._arrays(batch))
        return with_fields(batch, {**batch, **{name: to_array(it) for name, it in mixed}})

    def _arrays(self, batch: Batch) -> list[tuple[str, str, list[int], bytes]]:
        declared = {name: dtype for name, dtype, _ in self._pipeline.shapes()[0]}
        arrays: dict[str, Array] = {name: np.asarray(it) for name, it in batch.items()}
        for name, array in arrays.items():
            # NumPy's arithmetic on integers gives float64, which the engine does not blend.
            if array.dtype == np.float64 and declared.get(name) != "float64":
                arrays[name] = array.astype(np.float32)
        return [
            (name, dtype_name(array.dtype), list(array.shape), array.tobytes())
            for name, array in arrays.items()
            if holds_numbers(array) and array.ndim
        ]
