"""Where a `Loader` takes its batches from: the engine itself, or a thread that runs the stages.

Both leave a batch at the front of their `queue` until the loader removes it, so that Ctrl-C loses
none.
"""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from . import _native, _threads
from ._batch import Batch
from ._stages import Stage, StageRunner
from ._threads import Closed, Task, ThreadPool

Assemble = Callable[["_native.BatchParts"], Batch]


class EngineBatches:
    """The engine's batches as they are."""

    def __init__(self, engine: _native.Loader, assemble: Assemble) -> None:
        self._engine, self._assemble = engine, assemble
        self.queue: list[_native.BatchParts] = []

    def peek(self) -> Batch | None:
        """Waits for the batch at the front; `None` at the end."""
        if not self.queue:
            self._engine.next(self.queue)
        return next(map(self._assemble, self.queue), None)

    def stats(self) -> dict[str, Any]:
        """The engine's statistics."""
        return self._engine.stats()

    def close(self) -> None:
        """Stops the engine."""
        self._engine.close()
        self.queue.clear()


class Prefetcher:
    """Runs the stages on a thread, `depth` batches ahead of the trainer.

    It holds no reference to its `Loader`, so that dropping that stops it.
    """

    def __init__(self, source: EngineBatches, stages: Sequence[Stage], depth: int) -> None:
        self._source, self._stages, self._depth = source, StageRunner(stages), depth
        self._pool = ThreadPool(1, "prefetch")
        self._process = os.getpid()
        self._has_ended = False
        self._first_batch_seconds = self._wait_seconds = self._first_at = self._last_at = 0.0
        self._batches = self._samples = 0
        self._counted_step = -1
        self.queue: list[Task[tuple[Batch, int] | None]] = []
        self._fill(depth)

    def _fill(self, tasks: int) -> None:
        for _ in range(tasks - len(self.queue)):
            self._pool.submit(self._make, self.queue)

    def _make(self) -> tuple[Batch, int] | None:
        """The next batch, and the samples that the engine put into it."""
        if self._has_ended:
            return None
        self._has_ended = True  # And so it stays after an exception.
        if (batch := self._source.peek()) is None:
            return None
        self._source.queue.clear()
        samples = int((batch.ids >= 0).sum())
        batch = self._stages(batch)
        self._has_ended = False
        return batch, samples

    def peek(self) -> Batch | None:
        """Waits for the batch at the front; `None` at the end."""
        start = time.perf_counter()
        self._fill(self._depth + 1)
        try:
            made = next(map(Task.result, self.queue), None)
        except Closed:
            return None
        if made is None:
            return None
        batch, samples = made
        if batch.step != self._counted_step:
            self._count(batch.step, samples, start)
        return batch

    def _count(self, step: int, samples: int, waited_since: float) -> None:
        self._last_at = time.perf_counter()
        if self._batches:
            self._wait_seconds += self._last_at - waited_since
        else:
            self._first_at, self._first_batch_seconds = self._last_at, self._last_at - waited_since
        self._batches += 1
        self._samples += samples
        self._counted_step = step

    def stats(self) -> dict[str, Any]:
        """The engine takes the thread for its trainer, so the real one's waits replace those."""
        span = self._last_at - self._first_at
        return self._source.stats() | {
            "batches": self._batches,
            "samples": self._samples,
            "first_batch_seconds": self._first_batch_seconds,
            "wait_seconds": self._wait_seconds,
            "wait_fraction": self._wait_seconds / span if span else 0.0,
            "python_seconds": self._stages.seconds(),
            "function_seconds": self._stages.function_seconds(),
        }

    def close(self) -> None:
        """Stops the threads and the engine. A forked child has neither."""
        if self._process == os.getpid():
            self._pool.stop()
            self._source.close()
            _threads.close(self._pool, *self._stages.pools)
            self.queue.clear()
