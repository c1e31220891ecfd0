"""Python values to the tagged spec that TOML holds too, and back.

Nothing here judges a value: the engine validates every language's spec in one place. To add a
field or an op, write a frozen dataclass with the spec's names under `Field` or `Op`.
"""

import dataclasses
import enum
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from . import _native
from ._errors import SpecError

DType = Any
"""A type's name, or a dtype of NumPy, JAX, PyTorch or TensorFlow."""

Path = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True, repr=False)
class Node:
    """A part of a spec: a table of a class's name and its arguments."""

    _tag: ClassVar[str | None] = None
    """The key under which a family of classes stores the class's name, if there is a family."""
    _classes: ClassVar[dict[tuple[str, str], type["Node"]]] = {}

    def __init_subclass__(cls) -> None:
        if cls._tag:
            Node._classes.setdefault((cls._tag, cls.__name__), cls)
        # Set on each class, or the decorator would write one that lists every default.
        cls.__repr__ = Node.__repr__  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = plain(getattr(self, field.name), field.name, f"{type(self).__name__}: ")
            object.__setattr__(self, field.name, value)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in given(self).items())
        return f"{type(self).__name__}({arguments})"

    def _table(self) -> dict[str, Any]:
        """The arguments as the spec holds them."""
        return given(self)


def given(instance: Any) -> dict[str, Any]:
    """The arguments of a dataclass that differ from their defaults."""
    values = ((field, getattr(instance, field.name)) for field in dataclasses.fields(instance))
    return {field.name: value for field, value in values if value != field.default}


def plain(value: Any, name: str, owner: str = "") -> Any:
    """An argument as immutable built-in values, which compare, hash and pickle."""
    if value is None or isinstance(value, Node):
        return value
    if name.endswith("dtype"):
        return _dtype_name(value)
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str) else value.name.lower()
    if isinstance(value, str | bytes | os.PathLike):
        return str(os.fsdecode(value))
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, type):
        raise SpecError(f"{owner}{name} holds the class {value.__name__}; call it to make one")
    if hasattr(value, "tolist"):
        return plain(value.tolist(), name, owner)
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        items = [plain(item, name, owner) for item in value]
        return tuple(sorted(items, key=repr) if isinstance(value, set | frozenset) else items)
    way_out = "; for code of your own, see Pipeline.map_samples" if callable(value) else ""
    raise SpecError(f"{owner}{name} cannot hold {value!r}{way_out}")


def _dtype_name(dtype: DType) -> str:
    try:
        return np.dtype(dtype).name
    except (TypeError, ValueError):
        return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def to_spec(value: Any) -> Any:
    """Plain values and nodes as dicts and lists. What is `None` is left out."""
    if isinstance(value, Node):
        tag = {value._tag: type(value).__name__} if value._tag else {}
        return to_spec(tag | value._table())
    if isinstance(value, Mapping):
        return {key: to_spec(item) for key, item in value.items() if item is not None}
    if isinstance(value, tuple | list):
        return [to_spec(item) for item in value]
    return value


def from_spec(value: Any) -> Any:
    """The reverse of `to_spec`."""
    if isinstance(value, list):
        return [from_spec(item) for item in value]
    if not isinstance(value, dict):
        return value
    table = {key: from_spec(item) for key, item in value.items()}
    for (tag, name), cls in Node._classes.items():
        if table.get(tag) == name:
            del table[tag]
            return cls(**table)
    return table


def count(value: Any, name: str) -> int:
    """An argument outside the spec that must be a whole number, and not negative."""
    number = plain(value, name)
    if isinstance(number, bool) or not isinstance(number, int) or not 0 <= number < 1 << 63:
        raise SpecError(f"{name} must be a whole number from 0 to 2^63 - 1, not {value!r}")
    return number


def optional_count(value: Any, name: str) -> int | None:
    """Like `count`, but lets `None` through."""
    return None if value is None else count(value, name)


def counts(value: Any, name: str, parts: str) -> tuple[int, ...] | None:
    """`None`, or one count for each of the comma-separated `parts`."""
    if value is None:
        return None
    items, names = plain(value, name), parts.split(", ")
    if not isinstance(items, tuple) or len(items) != len(names):
        raise SpecError(f"{name} must be ({parts}), not {value!r}")
    return tuple(count(item, f"{name}'s {part}") for item, part in zip(items, names, strict=True))


def validated(spec: dict[str, Any]) -> _native.Pipeline:
    """The engine's pipeline. It names only the field of a mistyped argument, so this finds it."""

    def refusal(fields: dict[str, Any]) -> str | None:
        try:
            _native.Pipeline(spec | {"fields": fields})
        except SpecError as error:
            return str(error)
        return None

    try:
        return _native.Pipeline(spec)
    except SpecError as error:
        for name, field in spec["fields"].items():
            if not str(error).startswith(f"fields.{name}: invalid "):
                continue
            cause = str(error).removeprefix(f"fields.{name}: ")
            for argument in field:
                rest = {key: it for key, it in field.items() if key != argument}
                if argument != "type" and refusal({name: rest}) != str(error):
                    raise SpecError(f"fields.{name}: {argument}: {cause}") from None
        raise
