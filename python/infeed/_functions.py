"""Users' own functions, applied to whole batches or to each sample."""

import collections
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Array
from ._batch import Batch, with_fields
from ._errors import SpecError

_Sample = dict[str, Array]

Stage = Callable[[Batch, threading.Event], Batch]
"""Turns a batch into another. It may give up, with `Stopped`, once the event is set."""


class Stopped(Exception):
    """The loader was closed during a stage."""


@dataclass(frozen=True)
class PerBatch:
    """See `Pipeline.map_batches`."""

    function: Callable[[Batch, np.random.Generator], Mapping[str, Any]]
    position: int
    """Its place among the pipeline's functions, which gives it random numbers of its own."""

    def __call__(self, batch: Batch, _: threading.Event) -> Batch:
        fields = _call(self, batch, batch._seed, f"the batch of step {batch.step}")
        changed = with_fields(batch, fields)
        changed.pop("valid", None)
        return changed


@dataclass(frozen=True)
class PerSample:
    """See `Pipeline.map_samples`."""

    function: Callable[[dict[str, Any], np.random.Generator], Mapping[str, Any]]
    position: int
    threads: int

    def __call__(self, batch: Batch, stop: threading.Event) -> Batch:
        def apply(slot: int) -> _Sample:
            if stop.is_set():
                raise Stopped
            sample = {name: array[slot] for name, array in batch.items()}
            place = f"record {batch.ids[slot]}, in slot {slot} of step {batch.step}"
            fields = _call(self, sample, batch._sample_seeds[slot], place)
            return {name: _as_array(value) for name, value in fields.items()}

        # A host's share may be all padding, and then only a call on zeros tells the shapes.
        slots = np.flatnonzero(batch.valid).tolist() or [0]
        if self.threads == 1:
            return _stacked(batch, slots, map(apply, slots))
        with ThreadPoolExecutor(self.threads, thread_name_prefix="infeed-map") as pool:
            # Few are queued at a time, because the interpreter's exit waits for them all.
            futures = (pool.submit(apply, slot) for slot in slots)
            return _stacked(batch, slots, _results(futures, ahead=2 * self.threads))


def _results(futures: Iterator[Future[_Sample]], ahead: int) -> Iterator[_Sample]:
    pending = collections.deque(itertools.islice(futures, ahead))
    while pending:
        yield pending.popleft().result()
        pending.extend(itertools.islice(futures, 1))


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
        name = getattr(function, "__name__", function)
        raise SpecError(f"{name} returned {type(result).__name__}; it must return a dict of fields")
    return result
