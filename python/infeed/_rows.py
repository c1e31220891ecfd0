"""Keeping a batch's fields, `valid` and `ids` in step when rows come or go."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import Array
from ._batch import Batch
from ._errors import SpecError, warn

_PER_SLOT = ("ids", "_sample_seeds")


def row_count(value: Any) -> int | None:
    """The length of an array, a tensor or a list; `None` for anything else."""
    has_rows = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return len(value) if has_rows else None


def follow_rows(before: Batch, after: Batch) -> None:
    """If a function changed the number of rows, makes `after`'s attributes describe the new ones.

    What cannot be known is removed, so that using it is an error.
    """
    if not hasattr(before, "valid"):
        return
    valid = np.asarray(before.valid, bool)
    lengths = {row_count(it) for it in after.values()} - {None}
    rows = len(after.valid)
    if rows == len(valid):
        if not valid.all() and np.array_equal(after.valid, valid):
            _warn_of_moved_padding(valid, before, after)
        if rows in lengths or len(lengths) != 1:
            return
        rows = lengths.pop() or 0
    elif lengths and rows not in lengths:
        raise SpecError(
            f'map_batches: in step {before.step} the function gave {rows} flags for "valid", but '
            "no field with as many rows; give one flag for each row"
        )
    is_trimmed = rows == valid.sum() and _holds_only(valid, before, after)
    if len(after.valid) != rows:
        del after.valid
        if is_trimmed or valid.all():
            after.valid = np.ones(rows, bool)
    for name in _PER_SLOT:
        slots = vars(after).get(name)
        if slots is not None and len(slots) != rows:
            delattr(after, name)
            if is_trimmed:
                setattr(after, name, slots[valid])


def _warn_of_moved_padding(valid: Array, before: Batch, after: Batch) -> None:
    """Shuffling one field against the others is no reordering: `valid` still fits the rest."""
    moved, stayed = [], 0
    for name, old in before.items():
        new: Any = after.get(name)
        are_arrays = isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
        if not are_arrays or new.shape != old.shape or row_count(old) != len(valid):
            continue
        if new is old:
            stayed += 1
            continue
        old_rows, new_rows = (
            np.array([hash(it.tobytes()) for it in rows[:, None]]) for rows in (old, new)
        )
        stayed += np.array_equal(old_rows, new_rows)
        if (old_rows != new_rows)[~valid].any() and sorted(old_rows) == sorted(new_rows):
            moved.append(name)
    if len(moved) > stayed:
        warn(
            f"map_batches: the function changed the order of the rows of {moved[0]!r}, so `valid` "
            'no longer marks the padding; return "valid" too, in the new order'
        )


def _holds_only(keep: Array, before: Batch, after: Batch) -> bool:
    """Whether some field shows that `after` has just these rows of `before`."""
    return any(
        isinstance(new := after.get(name), np.ndarray) and np.array_equal(new, old[keep])
        for name, old in before.items()
        if isinstance(old, np.ndarray) and row_count(old) == len(keep)
    )


def kept_rows(name: str, value: Any, keep: Array) -> Any:
    """A field without its padding. Nothing is copied if that is all at the end."""
    if keep.all():
        return value
    if isinstance(value, Mapping):
        return {key: kept_rows(name, it, keep) for key, it in value.items()}
    if (rows := row_count(value)) is None:
        return value
    if rows != len(keep):
        raise SpecError(
            f"the padding cannot be cut off field {name!r}, since a function gave it {rows} rows "
            f"for {len(keep)} samples; give it one row for each, or let the function drop the rows "
            "where batch.valid is false"
        )
    if keep[: (count := int(keep.sum()))].all():
        return value[:count]
    if isinstance(value, list | tuple):
        return [it for it, is_kept in zip(value, keep, strict=True) if is_kept]
    return value[keep]
