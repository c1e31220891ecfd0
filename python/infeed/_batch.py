"""What a loader delivers."""

import copyreg
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import Array, holds_numbers, to_array, to_memory
from ._errors import SpecError

State = dict[str, Any]

# A batch refers to its pipeline, and must still travel between processes.
copyreg.pickle(_native.Pipeline, lambda pipeline: (_native.Pipeline, (pipeline.spec(),)))


class _LostAttribute(SpecError, AttributeError):
    """An attribute that describes rows which the batch no longer has."""


class Batch(dict[str, Any]):
    """One host's share of one step: a dict from each field's name to its array.

    The arrays are yours, to change or to keep. Their memory goes back to the loader only when
    the last view of it is dropped.
    """

    valid: Any
    """For each slot, whether it holds a sample. Padded and masked slots are all zeros."""
    ids: Array
    """For each slot, the record's number over all shards before any selection; -1 for padding.

    A packed row has its first record's, and a `RecordIndex` field has each token's.
    """
    epoch: int
    """The epoch, from 0."""
    step: int
    """The step, counted from the start of epoch 0."""
    state: State
    """A small dict that can be saved as JSON. `load(resume=state)` continues after this batch."""
    _seed: int
    _sample_seeds: Array
    _pipeline: _native.Pipeline
    _index_fields: list[str]

    def preview(self, samples: int = 16) -> bytes:
        """The first valid samples as a PNG file, with masks, boxes and labels drawn on."""
        slots = np.flatnonzero(np.asarray(self.valid))[:samples]
        tensors, strings = {}, {}
        for name in self._pipeline.spec()["fields"]:
            if name in self and holds_numbers(values := np.asarray(self[name])[slots]):
                tensors[name] = to_memory(values)
            elif name in self:
                strings[name] = [
                    it if isinstance(it, bytes) else str(it).encode() for it in values.flat
                ]
        return self._pipeline.preview(tensors, strings, self.ids[slots].tolist())

    def _repr_png_(self) -> bytes | None:
        """How a notebook shows the batch. Without a picture it falls back to the text."""
        try:
            return self.preview()
        except Exception:
            return None

    def __getattr__(self, name: str) -> Any:
        if name == "valid" and name in self:  # Trainers rebuild a batch from its fields.
            return self[name]
        if name not in ("valid", "ids"):
            raise AttributeError(f"'Batch' object has no attribute {name!r}")
        cause = (
            "a function changed the number of rows" if vars(self) else "it was rebuilt as a dict"
        )
        way_out = {
            "valid": 'let the function return "valid" too, with a flag for each row',
            "ids": "add the field infeed.RecordIndex(), which travels with the others",
        }
        raise _LostAttribute(f"this batch has no `{name}`, since {cause}; {way_out[name]}")

    def __missing__(self, name: str) -> Any:
        if name == "valid":
            return self.valid
        raise KeyError(f"the batch has no field {name!r}, only {', '.join(map(repr, self))}")

    def __repr__(self) -> str:
        fields = (
            f"{name}={value.dtype}{list(value.shape)}"
            if hasattr(value, "dtype")
            else f"{name}={value!r}"
            for name, value in self.items()
        )
        return f"Batch({', '.join(fields)})"


def with_fields(batch: Batch, fields: Mapping[str, Any]) -> Batch:
    """The same step with other arrays. One called `valid` is the attribute too."""
    changed = Batch(fields)
    vars(changed).update(vars(batch))
    if "valid" in fields:
        changed.valid = fields["valid"]
    return changed


def assemble(
    parts: "_native.BatchParts",
    fields: Mapping[str, Any],
    pipeline: _native.Pipeline,
    index_fields: list[str],
) -> Batch:
    """The engine's batch, given the pipeline's `fields`."""
    arrays = {name: to_array(memory) for name, memory in parts["tensors"]}
    for name, values in parts["strings"]:
        field, rows = fields[name], []
        if field.follows:
            views, count = fields[fields[field.follows].follows].views, fields[field.follows].count
            rows = [views, count] if views else [count]
        shape = [*parts["ids"].shape, *rows, *np.atleast_1d(field.shape)]
        arrays[name] = np.array(values, dtype=object).reshape(shape)
    batch = Batch({name: arrays[name] for name in fields if name in arrays} | arrays)
    batch.valid, batch.ids = to_array(parts["valid"]), to_array(parts["ids"])
    batch.epoch, batch.step = parts["epoch"], parts["step"]
    batch.state = json.loads(parts["state"])
    batch._seed, batch._sample_seeds = parts["seed"], to_array(parts["sample_seeds"])
    batch._pipeline, batch._index_fields = pipeline, index_fields
    return batch
