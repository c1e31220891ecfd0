"""Batches as sharded `jax.Array`s, and JAX functions as steps for the Rust feeder.

Importing this module makes `Batch` a pytree of its numeric fields, so one can go straight into a
jitted function.
"""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ._adapter import Adapter, EpochIterator
from ._arrays import Array, holds_numbers
from ._batch import Batch, with_fields
from ._errors import DataError, SpecError
from ._export import export_step, load_state
from ._loader import Loader as _HostLoader
from ._pipeline import Pipeline
from ._placement import Placement, Rows, ranges_of, row_numbers
from ._spec import count
from ._threads import ThreadPool

__all__ = ["Loader", "export_step", "load_state"]


class Loader(Adapter):
    """An iterable of batches on the devices. Each pass over it is a new epoch.

    A batch holds each numeric field, and `valid`, as a global `jax.Array`. Each process loads only
    the rows that its devices hold, wherever the mesh puts those. `Bytes` fields and `ids` stay on
    the host, for those rows in rising order.

    Args:
        pipeline: What to load. Its `batch_size` counts the samples of all processes.
        sharding: A `Mesh`, over all of whose axes the samples are split, or a `NamedSharding`,
            such as `NamedSharding(mesh, P("data"))`. By default, all devices.
        ahead: How many batches wait on the devices.
        **options: Those of `Pipeline.load`, but for `host`, which comes from the sharding.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        sharding: Mesh | NamedSharding | None = None,
        *,
        ahead: int = 2,
        **options: Any,
    ) -> None:
        super().__init__(pipeline, options)
        if sharding is None:
            sharding = Mesh(np.array(jax.devices()), ("batch",))
        if isinstance(sharding, Mesh):
            sharding = NamedSharding(sharding, _spec(sharding.axis_names))
        if not isinstance(sharding, NamedSharding):
            raise SpecError(f"sharding must be a Mesh or a NamedSharding, not {sharding!r}")
        self.sharding = sharding
        self._ahead = max(count(ahead, "ahead"), 1)
        group = pipeline.mix.group_size if pipeline.mix else 1
        self._rows = _own_rows(sharding, pipeline.batch_size, group)
        self._row_numbers = row_numbers(self._rows, None, pipeline.batch_size)
        self._host = _covering_slice(self._rows, pipeline.batch_size)
        if tuple(self._options.pop("host", None) or self._host) != self._host:
            raise SpecError(f"the sharding makes this host {self._host}; leave host= out")
        # Without either, the engine notices a launcher that JAX was not told about.
        self._is_placed = jax.process_count() > 1 or options.get("host") is not None

    def __iter__(self) -> Iterator[Batch]:
        return EpochIterator(self, lambda batch: batch)

    def _open(self, step: int) -> _HostLoader:
        if len(self._row_numbers) * self._host[1] < self.pipeline.batch_size:
            return self._load(step, [self._to_devices], self._ahead, Placement(self._rows))
        host = self._host if self._is_placed else None
        return self._load(step, [self._to_devices], self._ahead, host=host)

    def _to_devices(self, batch: Batch, _: ThreadPool) -> Batch:
        fields = {**batch, "valid": batch.valid}
        return with_fields(batch, {name: self._put(name, it) for name, it in fields.items()})

    def _put(self, name: str, value: Any) -> Any:
        rows = np.asarray(value)
        if not holds_numbers(rows):
            return value
        rows = _narrowed(name, rows)
        if rows.ndim == 0:
            # `device_put` would compare hosts in a collective, which could cross the trainer's.
            return jax.make_array_from_callback((), _leading(self.sharding, 0), lambda _: rows)
        # A function may have changed the rows, so they are shared out in proportion.
        own, batch_size = len(self._row_numbers), self.pipeline.batch_size
        total = self._global_rows(name, len(rows))

        def part(where: tuple[slice, ...] | None) -> Array:
            start, stop, _ = where[0].indices(total) if where else (0, total, 1)
            slot = np.searchsorted(self._row_numbers, start * batch_size // max(total, 1))
            first = slot * len(rows) // own
            return rows[(slice(first, first + stop - start), *(where or ())[1:])]

        sharding = _leading(self.sharding, rows.ndim)
        return jax.make_array_from_callback((total, *rows.shape[1:]), sharding, part)

    def _global_rows(self, name: str, rows: int) -> int:
        """The rows of a field over all hosts, given those here."""
        own, batch_size = len(self._row_numbers), self.pipeline.batch_size
        parts = batch_size // _leading(self.sharding, 1).shard_shape((batch_size,))[0]
        # Hosts cannot compare their rows, but a filter soon gives a number that is neither.
        is_steady = own == batch_size or (rows > 0 and 0 in (rows % own, own % rows))
        if not is_steady or rows * batch_size % (own * parts):
            raise SpecError(
                f"a function gave field {name!r} {rows} rows for {own} samples, which cannot be "
                f"split evenly into the batch's {parts} parts; keep the rows, and mark unwanted "
                'ones by returning "valid"'
            )
        return rows * batch_size // own


def _spec(*axes: Any) -> PartitionSpec:
    return PartitionSpec(*axes)  # type: ignore[no-untyped-call, unused-ignore]


def _leading(sharding: NamedSharding, axes: int) -> NamedSharding:
    """A sharding cut down to an array's number of axes, so one serves images and labels."""
    return NamedSharding(sharding.mesh, _spec(*tuple(sharding.spec)[:axes]))


def _own_rows(sharding: NamedSharding, batch_size: int, group: int) -> Rows:
    """The rows of this process's devices, with the rest of any mixing group that they cut."""
    try:
        parts = _leading(sharding, 1).addressable_devices_indices_map((batch_size,))
    except ValueError as error:
        raise SpecError(
            f"a batch of {batch_size} cannot be split evenly by {sharding}; batch_size counts the "
            "samples of all devices, so make it a multiple of their number"
        ) from error
    spans = [where[0].indices(batch_size) for where in parts.values() if where]
    if not spans:
        raise SpecError("the mesh holds none of this process's devices")
    is_own = np.zeros(batch_size // group, bool)
    for start, stop, _ in spans:
        is_own[start // group : (stop - 1) // group + 1] = True
    return ranges_of(np.flatnonzero(is_own.repeat(group)))


def _covering_slice(rows: Rows, batch_size: int) -> tuple[int, int]:
    """The smallest equal slice of the batch that holds these rows, as `host=` names it."""
    first, last = rows[0][0], rows[-1][1] - 1
    sizes = (size for size in range(1, batch_size + 1) if batch_size % size == 0)
    size = next(size for size in sizes if first // size == last // size)
    return first // size, batch_size // size


def _narrowed(name: str, values: Array) -> Array:
    """The values in the type that JAX will give them. JAX itself would wrap large integers."""
    narrow = values.astype(jax.dtypes.canonicalize_dtype(values.dtype), copy=False)
    if narrow is not values and values.dtype.kind in "iu" and (narrow != values).any():
        raise DataError(
            f"field {name!r} holds {values[narrow != values][0]}, which does not fit JAX's "
            f"{narrow.dtype}; enable jax_enable_x64"
        )
    return narrow


def _flatten(batch: Batch) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
    """Leaves out strings, which JAX cannot hold, and the step, which would recompile each time."""
    on_host = {
        name for name, it in batch.items() if isinstance(it, np.ndarray) and not holds_numbers(it)
    }
    flags = {"valid"} if hasattr(batch, "valid") else set()
    names = tuple(sorted((batch.keys() | flags) - on_host))
    return [(jax.tree_util.DictKey(name), batch[name]) for name in names], names


def _unflatten(names: tuple[str, ...], values: Any) -> Batch:
    batch = Batch(zip(names, values, strict=True))
    if "valid" in batch:
        batch.valid = batch["valid"]
    return batch


jax.tree_util.register_pytree_with_keys(Batch, _flatten, _unflatten)
