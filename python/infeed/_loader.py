"""A running pipeline."""

import json
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._batch import Batch, State
from ._functions import Stage

_Assemble = Callable[["_native.BatchParts"], Batch]

_PATIENCE_SECONDS = 0.5
"""How long closing waits for a user's function, which nothing can interrupt."""


class Loader:
    """An iterator over this host's batches, in step order, made by `Pipeline.load`.

    Its threads stop when it ends, fails, is closed, leaves a `with` block or is dropped.
    """

    def __init__(
        self, engine: _native.Loader, assemble: _Assemble, stages: Sequence[Stage], depth: int
    ) -> None:
        self._engine = engine
        self._assemble = assemble
        self._state = engine.state()
        self._remaining = engine.remaining()
        self._ahead = _Ahead(engine, assemble, stages, depth) if stages else None
        self._close = weakref.finalize(self, (self._ahead or engine).close)

    def __iter__(self) -> "Loader":
        return self

    def __next__(self) -> Batch:
        self._engine.check_process()
        if not self._close.alive:
            raise StopIteration
        try:
            batch = self._ahead.next() if self._ahead else _next(self._engine, self._assemble)
        except Exception:
            self.close()
            raise
        if batch is None:
            self.close()
            raise StopIteration
        self._state = json.dumps(batch.state)
        if self._remaining:
            self._remaining -= 1
        return batch

    def __len__(self) -> int:
        """The batches still to come."""
        if self._remaining is None:
            raise TypeError("an endless loader has no length; see Pipeline.steps_per_epoch")
        return self._remaining

    def __bool__(self) -> bool:
        return True

    @property
    def state(self) -> State:
        """The state of the last batch delivered, or of the start if there was none."""
        state: State = json.loads(self._state)
        return state

    def stats(self) -> dict[str, Any]:
        """Where the time has gone so far. `wait_fraction` is the share that the trainer waited."""
        return self._engine.stats() | (self._ahead.stats() if self._ahead else {})

    def bad_records(self) -> list[dict[str, Any]]:
        """The records that were masked or substituted in the batches delivered so far, by id."""
        next_step = self.state["step"]
        return [
            it for it in self._engine.bad_records() if not self._ahead or it["step"] < next_step
        ]

    def close(self) -> None:
        """Stops the threads and frees the memory. Batches, statistics and bad records remain."""
        self._close()
        self._remaining = 0

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Loader has threads and cannot be pickled; send its Pipeline and state")


def _next(engine: _native.Loader, assemble: _Assemble) -> Batch | None:
    parts = engine.next()
    return None if parts is None else assemble(parts)


class _Ahead:
    """Runs the stages written in Python on a thread, `depth` batches ahead of the trainer.

    It holds no reference to its `Loader`, so that dropping that stops it.
    """

    def __init__(
        self, engine: _native.Loader, assemble: _Assemble, stages: Sequence[Stage], depth: int
    ) -> None:
        self._engine = engine
        self._process = os.getpid()
        self._stop = threading.Event()
        self._room = threading.Semaphore(depth)
        self._ready: queue.SimpleQueue[Batch | BaseException | None] = queue.SimpleQueue()
        self._first_batch_seconds = self._wait_seconds = self._function_seconds = 0.0
        self._batches = self._samples = 0
        self._first_at = self._last_at = 0.0
        self._thread = threading.Thread(
            target=self._run, args=(assemble, stages), name="infeed-ahead", daemon=True
        )
        self._thread.start()

    def _run(self, assemble: _Assemble, stages: Sequence[Stage]) -> None:
        try:
            while self._room.acquire() and (batch := _next(self._engine, assemble)) is not None:
                start = time.perf_counter()
                for stage in stages:
                    batch = stage(batch, self._stop)
                self._function_seconds += time.perf_counter() - start
                self._ready.put(batch)
                del batch
        except BaseException as error:
            if not self._stop.is_set():
                self._ready.put(error)
        self._ready.put(None)

    def next(self) -> Batch | None:
        start = time.perf_counter()
        item = self._ready.get()
        if isinstance(item, BaseException):
            raise item
        if item is not None:
            self._room.release()
            self._last_at = time.perf_counter()
            if self._batches:
                self._wait_seconds += self._last_at - start
            else:
                self._first_at, self._first_batch_seconds = self._last_at, self._last_at - start
            self._batches += 1
            self._samples += int((item.ids >= 0).sum())
        return item

    def stats(self) -> dict[str, Any]:
        """The engine sees this thread as its trainer, so these replace its figures."""
        span = self._last_at - self._first_at
        return {
            "batches": self._batches,
            "samples": self._samples,
            "first_batch_seconds": self._first_batch_seconds,
            "wait_seconds": self._wait_seconds,
            "wait_fraction": self._wait_seconds / span if span else 0.0,
            "python_seconds": self._function_seconds,
        }

    def close(self) -> None:
        if self._process != os.getpid():
            return
        self._stop.set()
        self._engine.close()
        self._room.release()
        if threading.current_thread() is not self._thread:
            self._thread.join(_PATIENCE_SECONDS)
        # A consumer on another thread holds the old queue, whose last item will wake it.
        ready, self._ready = self._ready, queue.SimpleQueue()
        ready.put(None)
        self._ready.put(None)
