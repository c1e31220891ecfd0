"""Users' own functions, applied to whole batches or to each sample."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Array
from ._batch import Batch, with_fields
from ._errors import SpecError
from ._rows import follow_rows, row_count
from ._threads import ThreadPool

_Sample = dict[str, Array]


@dataclass(frozen=True)
class PerBatch:
    """See `Pipeline.map_batches`."""

    function: Callable[[Batch, np.random.Generator], Mapping[str, Any]]
    position: int
    """Its place among the pipeline's functions, which gives it random numbers of its own."""
    before_mix: bool = False

    @property
    def name(self) -> str:
        """The function's name."""
        return _name_of(self.function)

    def __call__(self, batch: Batch, _: ThreadPool) -> Batch:
        before = with_fields(batch, batch)  # The function may change its argument.
        fields = _call(self, batch, batch._seed, f"the batch of step {batch.step}")
        changed = with_fields(batch, fields)
        changed.pop("valid", None)
        follow_rows(before, changed)
        return changed


@dataclass(frozen=True)
class PerSample:
    """See `Pipeline.map_samples`."""

    function: Callable[[dict[str, Any], np.random.Generator], Mapping[str, Any]]
    position: int
    threads: int
    before_mix: bool = False

    @property
    def name(self) -> str:
        """The function's name."""
        return _name_of(self.function)

    def __call__(self, batch: Batch, pool: ThreadPool) -> Batch:
        def apply(slot: int) -> _Sample:
            sample = {name: array[slot] for name, array in batch.items()}
            place = f"record {batch.ids[slot]}, in slot {slot} of step {batch.step}"
            fields = _call(self, sample, batch._sample_seeds[slot], place)
            return {name: _as_array(value) for name, value in fields.items()}

        if not hasattr(batch, "ids") or any(
            row_count(it) != len(batch.ids) for it in batch.values()
        ):
            raise SpecError(
                f"map_samples cannot apply {self.name}, since an earlier map_batches left fields "
                "that do not have one row for each sample; call map_samples first"
            )
        # A host's share may be all padding, and then only a call on zeros tells the shapes.
        slots = np.flatnonzero(batch.valid).tolist() or [0]
        return _stacked(batch, slots, pool.map(apply, slots)) if len(batch.ids) else batch


def _stacked(batch: Batch, slots: list[int], samples: Iterator[_Sample]) -> Batch:
    arrays: dict[str, Array] = {}
    first = None
    for slot, sample in zip(slots, samples, strict=True):
        form = {name: (value.dtype, value.shape) for name, value in sample.items()}
        if first is None:
            first = form
            for name, (dtype, shape) in form.items():
                arrays[name] = np.zeros((len(batch.valid), *shape), dtype)
                if dtype.hasobject:
                    arrays[name].fill(b"")
        elif form != first:
            raise SpecError(
                f"map_samples: the function gave {_described(form)} for record {batch.ids[slot]} "
                f"but {_described(first)} for record {batch.ids[slots[0]]}; it must give every "
                "sample the same fields, types and shapes"
            )
        if batch.valid[slot]:
            for name, value in sample.items():
                arrays[name][slot, ...] = value
    for name in arrays.keys() & batch.keys() & {*batch._index_fields}:
        if arrays[name].shape == batch[name].shape:  # A zero would name record 0.
            not_valid = ~np.asarray(batch.valid, bool)
            arrays[name][not_valid] = batch[name][not_valid]
    return with_fields(batch, arrays)


def _as_array(value: Any) -> Array:
    """A sample's value. Strings stay objects, since their lengths differ."""
    return np.array(value, dtype=object) if isinstance(value, bytes | str) else np.asarray(value)


def _described(form: Mapping[str, tuple[Any, tuple[int, ...]]]) -> str:
    return ", ".join(f"{name}={dtype}{list(shape)}" for name, (dtype, shape) in form.items())


def _call(stage: PerBatch | PerSample, fields: Any, seed: int, place: str) -> Mapping[str, Any]:
    """Calls a user's function. Its exceptions keep their type and traceback, and gain the place."""
    function = stage.function
    rng = np.random.default_rng(np.random.SeedSequence(int(seed), spawn_key=[stage.position]))
    try:
        result: object = function(fields, rng)
    except StopIteration as error:
        raise RuntimeError(f"the function raised StopIteration on {place}") from error
    except Exception as error:
        vars(error).setdefault("__notes__", []).append(f"infeed: raised on {place}")
        raise
    if not isinstance(result, Mapping):
        kind = type(result).__name__
        raise SpecError(f"{stage.name} returned {kind}; it must return a dict of fields")
    return result


def _name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
