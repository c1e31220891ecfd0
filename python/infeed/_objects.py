"""Any Python object with `__len__` and `__getitem__`, as a source of records."""

import datetime
import io
import math
import os
import threading
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from . import _native
from ._examples import encode_example


class Items:
    """Turns an object's items into records, on the engine's reader threads."""

    def __init__(self, source: Any, threads: int) -> None:
        self._source, self._threads = source, threads
        self._turns: dict[int, threading.Semaphore] = {}

    def __len__(self) -> int:
        return len(self._source)

    def payload(self, index: int) -> bytes:
        """An item as a serialised example."""
        # After a fork, the threads that held a turn are gone.
        with self._turns.setdefault(os.getpid(), threading.Semaphore(self._threads)):
            item = self._source[index]
            if not isinstance(item, Mapping):
                raise TypeError(f"the item is a {type(item).__name__}; give a dict of its features")
            # Within the turn, since an item may share a buffer or an open file with the next.
            return encode_example(dict(_features(item, "")))


def _features(item: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, stored in item.items():
        value = _plain(stored)
        if isinstance(value, Mapping):
            yield from _features(value, f"{prefix}{name}/")
        elif value is not None:
            yield f"{prefix}{name}", value


def _plain(value: Any) -> Any:
    """A value as numbers, strings and lists of them, or as a dict of such values."""
    if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:
        return _file(value["bytes"], value["path"])
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if _is_pillow_image(value):
        return _encoded(value)
    if not isinstance(value, list) or set(map(type, value)) <= {int, float}:
        return value
    values = list(map(_plain, value))
    if all(isinstance(it, Mapping) for it in values):
        names = dict.fromkeys(name for it in values for name in it)
        return {name: [it.get(name) for it in values] for name in names}
    gap = "" if any(isinstance(it, str | bytes) for it in values) else math.nan
    return [gap if it is None else it for it in values]


def _file(contents: bytes | None, path: str | None) -> bytes | None:
    """A file as Hugging Face gives it when it does not decode."""
    if contents is not None or path is None:
        return contents
    with open(path, "rb") as file:
        return file.read()


def _is_pillow_image(value: Any) -> bool:
    return hasattr(value, "getbands") and hasattr(value, "save")


def _encoded(image: Any) -> bytes:
    """Pixels that have been decoded once need no compression."""
    try:
        image.load()
    except OSError as error:
        # Pillow reports a damaged file as a failure of storage, but with no number.
        raise error if error.errno else ValueError(str(error)) from None
    file = io.BytesIO()
    if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
        image.save(file, "PNG", compress_level=0)
    else:
        is_deep = image.mode.startswith(("I", "F"))
        (image if is_deep else image.convert("RGB")).save(file, "TIFF")
    return file.getvalue()


class Registered:
    """An object that specs can name by `key`. An unpickled copy has a key of its own."""

    def __init__(self, source: Any, threads: int) -> None:
        name = f"from_python({type(source).__name__})"
        self.key = f"{name} {uuid.uuid4().hex}"
        self._arguments = source, threads
        self._registration = _native.Registration(self.key, name, Items(source, threads))

    def __reduce__(self) -> tuple[Any, ...]:
        return Registered, self._arguments

    def __deepcopy__(self, _: object) -> "Registered":
        return self
