"""Each worker's slice of a batch, and putting the slices together."""

import functools
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._batch import Batch
from .._errors import SpecError
from .._loader import Loader
from .._pipeline import Pipeline, _restored
from .._placement import Placement
from .._snapshot import Snapshot
from .._stages import Stage, StageRunner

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
        self,
        pipeline: Pipeline,
        key: uuid.UUID,
        snapshot: Snapshot,
        stages: Sequence[Stage],
        placement: Placement,
        options: dict[str, Any],
    ) -> None:
        self._pipeline = _restored(Pipeline, pipeline._arguments(), (), _kept(key, snapshot))
        self._stages, self._placement, self._options = StageRunner(stages), placement, options
        self._loader: Loader | None = None

    def __call__(self, step: int) -> Slice:
        if self._loader is None:
            state = self._pipeline.state_at(step)
            self._loader = self._pipeline._load(
                (), 1, self._placement, **self._options, resume=state
            )
        batch = next(self._loader)
        assert batch.step == step
        if is_mapped := bool(batch.valid.any()):
            batch = self._stages(batch)
        attributes = {name: it for name, it in vars(batch).items() if name != "_pipeline"}
        bad_records = [it for it in self._loader.bad_records() if it["step"] == step]
        return Slice(dict(batch), attributes, is_mapped, bad_records, self._loader.stats())


def _kept(key: uuid.UUID, snapshot: Snapshot) -> Snapshot:
    """Lets an adapter's later epochs open nothing, and a pipeline's loaders share a cache."""
    last = _last_snapshot(key)
    if last != [snapshot]:
        last[:] = [snapshot.following(last[0]) if last else snapshot]
    return last[0]


@functools.lru_cache(maxsize=8)
def _last_snapshot(_: uuid.UUID) -> list[Snapshot]:
    """The one that this worker last got of an attached pipeline, if any."""
    return []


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
    indexes = pipeline._index_fields()
    for name, model in first.items():
        arrays = [
            _blank(model, it.fields.get(name) if name in indexes else None)
            if part is None
            else part[name]
            for it, part in zip(slices, parts, strict=True)
        ]
        batch[name] = np.concatenate(arrays).view(type(model))
    vars(batch).update(slices[0].attributes, _pipeline=pipeline._engine, _index_fields=indexes)
    for name in _PER_SLOT:
        setattr(batch, name, np.concatenate([it.attributes[name] for it in slices]))
    return batch if is_mapped else StageRunner(stages)(batch)


def _form(fields: Mapping[str, Array]) -> dict[str, str]:
    return {name: f"{it.dtype}{list(it.shape[1:])}" for name, it in fields.items()}


def _blank(model: Array, indexes: Array | None) -> Array:
    """A field's rows for a slice with no valid sample, as `map_samples` would leave them."""
    if indexes is not None and indexes.shape == model.shape:
        return indexes.astype(model.dtype)
    if model.dtype.hasobject:
        return np.full(model.shape, b"", object)
    return np.zeros(model.shape, model.dtype)
