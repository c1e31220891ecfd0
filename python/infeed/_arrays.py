"""NumPy arrays over the engine's memory."""

import functools
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _native

Array = npt.NDArray[Any]


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """The dtype of a name. Without `ml_dtypes`, `bfloat16` is two opaque bytes."""
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        return np.dtype("V2")
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def dtype_name(dtype: np.dtype[Any]) -> str:
    """The reverse of `numpy_dtype`."""
    return "bfloat16" if dtype.name == "void16" else str(dtype.name)


class BFloat16Array(np.ndarray[Any, np.dtype[Any]]):
    """An array of `bfloat16`, which NumPy alone can neither convert nor export through DLPack."""

    def __dlpack__(self, /, **options: Any) -> Any:
        if dtype_name(self.dtype) != "bfloat16":
            return np.asarray(self).__dlpack__(**options)
        capsule = np.asarray(self).view(np.uint16).__dlpack__(**options)
        _native.mark_bfloat16(capsule)
        return capsule

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Any:
        values = np.asarray(self)
        if values.dtype.name == "void16":
            values = (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        return values.astype(dtype, *arguments, **options)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


def to_array(memory: _native.Memory) -> Array:
    """A writable view, which keeps the memory alive."""
    array = np.asarray(memory).view(numpy_dtype(memory.dtype)).reshape(memory.shape)
    return array.view(BFloat16Array) if memory.dtype == "bfloat16" else array


def to_memory(array: Array) -> _native.Memory:
    """The engine's memory behind an array if the array is all of it, or else a copy."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    dtype, shape = dtype_name(array.dtype), list(array.shape)
    is_whole = isinstance(owner, _native.Memory) and (owner.dtype, owner.shape) == (dtype, shape)
    return (
        owner
        if is_whole and array.flags.c_contiguous
        else _native.Memory(dtype, shape, array.tobytes())
    )


def holds_numbers(array: Any) -> bool:
    """Whether an array can go to a device, unlike one of strings or objects."""
    return array.dtype.kind not in "OSU"
