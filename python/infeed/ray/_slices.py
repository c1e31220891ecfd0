"""Each worker's slice of a batch, and putting the slices together."""

import socket
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._batch import Batch, State
from .._errors import DataError, SpecError
from .._functions import Stage
from .._loader import Loader
from .._pipeline import Pipeline

_PER_SLOT = ("valid", "ids", "_sample_seeds")


class Slice(NamedTuple):
    """What a worker sends for a step."""

    fields: dict[str, Array]
    attributes: dict[str, Any]
    is_mapped: bool
    """False if it has no valid sample, and so none to show a function."""
    bad_records: list[dict[str, Any]]
    stats: dict[str, Any]


class SliceLoader:
    """Lives in a worker. Its engine starts at the first step asked for, and then runs ahead."""

    def __init__(
        self, pipeline: Pipeline, stages: Sequence[Stage], options: dict[str, Any], start: State
    ) -> None:
        self._pipeline, self._stages, self._options, self._start = pipeline, stages, options, start
        self._loader: Loader | None = None

    def __call__(self, step: int) -> Slice:
        self._loader = self._loader or self._open(step)
        batch = next(self._loader)
        assert batch.step == step
        is_mapped = bool(batch.valid.any())
        for stage in self._stages if is_mapped else ():
            batch = stage(batch, threading.Event())
        attributes = {name: it for name, it in vars(batch).items() if name != "_pipeline"}
        bad_records = [it for it in self._loader.bad_records() if it["step"] == step]
        return Slice(dict(batch), attributes, is_mapped, bad_records, self._loader.stats())

    def _open(self, step: int) -> Loader:
        state = self._pipeline.state_at(step)
        if state | {name: self._start[name] for name in ("step", "epoch")} != self._start:
            raise DataError(
                f"{self._pipeline.dataset!r} has other records on {socket.gethostname()} than "
                f"where it was loaded ({state['records']:,} against {self._start['records']:,}); "
                "give every node the same shards, and leave them unchanged"
            )
        return self._pipeline.load(**self._options, resume=state)


def joined(slices: Sequence[Slice], pipeline: Pipeline, stages: Sequence[Stage]) -> Batch:
    """The batch that one loader would have made, in memory of its own: Ray's is read-only."""
    is_mapped = any(it.is_mapped for it in slices)
    parts = [it.fields if it.is_mapped == is_mapped else None for it in slices]
    first = next(part for part in parts if part is not None)
    for part in parts:
        if part is not None and _form(part) != _form(first):
            raise SpecError(
                f"map_samples: in step {slices[0].attributes['step']} the function gave "
                f"{_form(first)} on one worker but {_form(part)} on another; it must give every "
                "sample the same fields, types and shapes"
            )
    batch = Batch()
    for name, model in first.items():
        arrays = [_blank(model) if part is None else part[name] for part in parts]
        batch[name] = np.concatenate(arrays).view(type(model))
    vars(batch).update(slices[0].attributes, _pipeline=pipeline._engine)
    for name in _PER_SLOT:
        setattr(batch, name, np.concatenate([it.attributes[name] for it in slices]))
    for stage in () if is_mapped else stages:
        batch = stage(batch, threading.Event())
    return batch


def _form(fields: Mapping[str, Array]) -> dict[str, str]:
    return {name: f"{it.dtype}{list(it.shape[1:])}" for name, it in fields.items()}


def _blank(model: Array) -> Array:
    if model.dtype.hasobject:
        return np.full(model.shape, b"", object)
    return np.zeros(model.shape, model.dtype)
