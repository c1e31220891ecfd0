"""Writing shards, and `tf.train.Example` to and from dicts."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import holds_numbers
from ._errors import SpecError
from ._spec import Path

Features = dict[str, list[Any]]
BytesLike = bytes | bytearray | memoryview


def as_bytes(data: Any, name: str) -> bytes:
    """Any buffer's bytes. Unlike `bytes()`, this refuses numbers and lists."""
    try:
        return data if isinstance(data, bytes) else memoryview(data).tobytes()
    except TypeError:
        raise SpecError(f"{name} must be bytes, not {type(data).__name__}") from None


def encode_example(features: Mapping[str, Any]) -> bytes:
    """A serialised `tf.train.Example`.

    Each value is a number, text or bytes, or a list or array of them, which is flattened. Bools
    are stored as integers, floats as `float32` and text as UTF-8. An empty list counts as
    integers; an empty array has the kind of its dtype.
    """
    lists: dict[str, list[tuple[str, Any]]] = {"strings": [], "ints": [], "floats": []}
    for name, value in features.items():
        if not isinstance(name, str):
            raise SpecError(f"a feature's name must be text, not {name!r}")
        kind, values = _as_list(name, value)
        if kind != "strings":
            with np.errstate(over="ignore"):
                values = np.asarray(values, np.int64 if kind == "ints" else np.float32).tobytes()
        lists[kind].append((name, values))
    return _native.encode_example(**lists)


def _as_list(name: str, value: Any) -> tuple[str, Any]:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.dtype != np.uint64:
        return "floats" if value.dtype.kind == "f" else "ints", value
    values = _flattened(value)
    if not values and isinstance(value, np.ndarray) and value.dtype.kind not in "biu":
        return "floats" if holds_numbers(value) else "strings", []
    types = set(map(type, values))
    if all(issubclass(it, numbers.Integral) for it in types):
        if values and not (min(values) >= -(1 << 63) and max(values) < 1 << 63):
            raise SpecError(f"feature {name!r} holds an integer that does not fit 64 signed bits")
        return "ints", values
    if all(issubclass(it, numbers.Real) for it in types):
        return "floats", values
    if all(issubclass(it, str | BytesLike) for it in types):
        return "strings", [it.encode() if isinstance(it, str) else bytes(it) for it in values]
    found = " and ".join(sorted(it.__name__ for it in types))
    raise SpecError(f"feature {name!r} holds {found}; give it only numbers, or only text and bytes")


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return [item for part in value for item in _flattened(part)]
    if hasattr(value, "__array__") and not isinstance(value, bytes | str):
        return list(np.asarray(value).ravel().tolist())
    return [value]


def decode_example(payload: BytesLike) -> Features:
    """The features of a serialised `tf.train.Example`, each as a list."""
    return _native.decode_example(as_bytes(payload, "the payload"))


class RecordWriter:
    """Writes a TFRecord file, which TensorFlow reads too. An existing file is emptied.

    Use it in a `with` block or call `close`, which reports a full disk.
    """

    def __init__(self, path: Path) -> None:
        self._writer = _native.RecordWriter(path)

    def write(self, record: BytesLike | Mapping[str, Any]) -> None:
        """Appends a payload, or a dict of features as `encode_example` encodes it."""
        if isinstance(record, Mapping):
            record = encode_example(record)
        self._writer.write(as_bytes(record, "a record that is not a dict"))

    def close(self) -> None:
        """Flushes and closes the file."""
        self._writer.close()

    def __enter__(self) -> "RecordWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
