"""An epoch's short last batch under a Keras distribution, which splits every batch evenly.

Padding it would be wrong: `metrics=` ignores sample weights, and `predict` would return the extra
rows. So the rows that divide among the devices make one batch, and the few that remain another,
which is replicated. Keras asks `get_data_layout` for each array's layout and shows it only the
shape, so the shape carries that request.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

from ._arrays import Array


class Part(NamedTuple):
    """The rows of the global batch that this process gives to one of Keras's steps."""

    rows: slice
    is_replicated: bool


def data_replicas(distribution: Any) -> int:
    """The number of parts into which a batch is split."""
    layout = distribution.get_data_layout((0,))
    mesh = layout.device_mesh
    return int(mesh.shape[list(mesh.axis_names).index(layout.axes[0])])


def last_batch_parts(rows: int, replicas: int, host: int, hosts: int) -> list[Part]:
    """One or two steps that hold each of a batch's first `rows` rows once."""
    even = rows - rows % replicas
    split = Part(slice(even * host // hosts, even * (host + 1) // hosts), is_replicated=False)
    rest = Part(slice(even, rows), is_replicated=True)
    return [part for part in (split, rest) if part.rows.stop > part.rows.start]


def replicated(rows: Array) -> Array:
    """The rows as an array that the present distribution gives to every device whole."""
    distribution = keras.distribution.distribution()
    if not isinstance(distribution.get_data_layout, _LayoutChooser):
        distribution.get_data_layout = _LayoutChooser(distribution)
    distribution.get_data_layout.replicated_rows.add(len(rows))
    return rows.view(_ReplicatedArray)


class _ReplicatedShape(tuple[int, ...]):
    pass


class _ReplicatedArray(np.ndarray[Any, np.dtype[Any]]):
    @property  # type: ignore[misc, unused-ignore]
    def shape(self) -> _ReplicatedShape:
        return _ReplicatedShape(super().shape)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        # With `steps_per_execution`, Keras stacks batches unless that fails, and splits the stack.
        if function is np.stack:
            raise ValueError("a replicated batch cannot be stacked with split ones")
        return super().__array_function__(function, types, arguments, options)


class _LayoutChooser:
    """A distribution's `get_data_layout`, unchanged for all batches but ours."""

    def __init__(self, distribution: Any) -> None:
        self._usual: Callable[[Any], Any] = distribution.get_data_layout
        self._is_one_process = not getattr(distribution, "_is_multi_process", False)
        self.replicated_rows: set[int] = set()

    def __call__(self, data_shape: Any) -> Any:
        layout = self._usual(data_shape)
        # `class_weight` makes one more array, a plain one. In one process its length tells.
        has_our_rows = self._is_one_process and data_shape[0] in self.replicated_rows
        if isinstance(data_shape, _ReplicatedShape) or has_our_rows:
            return keras.distribution.TensorLayout([None] * len(data_shape), layout.device_mesh)
        return layout
