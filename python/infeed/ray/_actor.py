"""What runs in a worker's process: objects that the driver makes, calls and releases."""

import contextlib
import os
import pickle
import socket
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from ray import cloudpickle

from .. import _native
from .._errors import Error, InfeedWarning, SpecError, warn


class Recipe(NamedTuple):
    """How to make an object that takes a step's or a shard's number."""

    factory: bytes
    folder: str
    version: str


class Reply(NamedTuple):
    """The outcome of a call. Errors travel as values, so that Ray neither wraps nor logs them."""

    value: Any
    warnings: list[str]
    error: bytes | None = None
    where: str = ""
    traceback: str = ""

    def unwrap(self, warned: set[str]) -> Any:
        """Warns of what is not in `warned` yet, and returns or raises what the call did."""
        for message in self.warnings:
            if message not in warned:
                warned.add(message)
                warn(message)
        if self.error is None:
            return self.value
        try:
            error = pickle.loads(self.error)
        except Exception:
            raise Error(f"a worker on {self.where} failed:\n{self.traceback}") from None
        note = f"infeed: raised by a Ray worker on {self.where}"
        note += "" if isinstance(error, Error) else f":\n{self.traceback}"
        vars(error).setdefault("__notes__", []).append(note)
        raise error


class Actor:
    """Runs one call at a time, in the order in which they were sent."""

    def __init__(self) -> None:
        self._objects: dict[int, Callable[[int], Any]] = {}

    def start(self) -> None:
        """Returns once the process runs."""

    def call(self, key: int, recipe: Recipe | None, number: int) -> Reply:
        """Calls an object. The first call brings its recipe, and one that fails releases it."""
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", InfeedWarning)
                if recipe:
                    self._objects[key] = _made(recipe)
                value = self._objects[key](number)
        except BaseException as error:
            self.release(key)
            where, text = socket.gethostname(), traceback.format_exc()
            return Reply(None, _ours(caught), _pickled(error), where, text)
        return Reply(value, _ours(caught))

    def release(self, key: int) -> None:
        """Drops an object, and with it its threads and files."""
        self._objects.pop(key, None)


def _made(recipe: Recipe) -> Callable[[int], Any]:
    if recipe.version != _native.VERSION:
        raise SpecError(
            f"the worker has infeed {_native.VERSION} and the program that started it "
            f"{recipe.version}; install one release on all nodes"
        )
    # Relative paths then mean what they do to the driver. Absolute ones need no such folder.
    with contextlib.suppress(OSError):
        os.chdir(recipe.folder)
    made: Callable[[int], Any] = pickle.loads(recipe.factory)()
    return made


def _ours(caught: list[warnings.WarningMessage]) -> list[str]:
    """The messages of infeed's warnings. Others go to the worker's log."""
    for it in caught:
        if it.category is not InfeedWarning:
            warnings.showwarning(it.message, it.category, it.filename, it.lineno)
    return [str(it.message) for it in caught if it.category is InfeedWarning]


def _pickled(error: BaseException) -> bytes:
    try:
        return bytes(cloudpickle.dumps(error))
    except Exception:
        return b""
