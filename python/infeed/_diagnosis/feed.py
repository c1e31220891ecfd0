"""The user's loader as an endless stream, with running totals, that leaves the loader alone."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any

from .._adapter import Adapter
from .._errors import SpecError
from .._pipeline import Pipeline

_PEAKS = "threads", "memory_peak_bytes"


class Feed:
    """Gives what iterating the loader gives, pass after pass. After `close` it starts a new one."""

    def __init__(self, loader: Adapter | Pipeline, options: dict[str, Any]) -> None:
        if isinstance(loader, Adapter) and options:
            raise SpecError(f"an adapter has its own options; leave {', '.join(options)} out")
        if not isinstance(loader, Adapter | Pipeline):
            raise SpecError(
                f"diagnose takes a Pipeline or one of infeed's adapters, not a "
                f"{type(loader).__name__}; pass what that was made from"
            )
        self.pipeline = loader if isinstance(loader, Pipeline) else loader.pipeline
        self._adapter: Any = copy.copy(loader) if isinstance(loader, Adapter) else None
        self._options = options
        self.steps_per_epoch = self.pipeline.steps_per_epoch
        # An adapter may cut an epoch's last batch short, which would have the step compiled again.
        pads = self.pipeline.remainder == "pad" or not (
            self.pipeline.remainder or self.pipeline.shuffle
        )
        if self._adapter is not None and pads and self.steps_per_epoch > 1:
            self.steps_per_epoch -= 1
        self.rows = 0
        """This process's samples in a batch."""
        self.restart_seconds = 0.0
        self._pass: Iterator[Any] | None = None
        self._stats: Callable[[], dict[str, Any]] = dict
        self._left: float = 0
        self._batches = 0
        self._totals: dict[str, Any] = {"taking_seconds": 0.0}

    def __next__(self) -> Any:
        self._batches += 1
        if self._pass is not None and self._left:
            self._left -= 1
            before = time.thread_time()
            # A pass ends early only if the options name an epoch.
            for batch in self._pass:
                self._totals["taking_seconds"] += time.thread_time() - before
                return batch
        before = time.perf_counter()
        self.close()
        batch = next(self._start(), None)
        if batch is None:
            raise SpecError("the loader has no batch left; leave resume= out")
        self.rows = self.rows or self._stats()["samples"]
        self.restart_seconds += time.perf_counter() - before
        return batch

    def _start(self) -> Iterator[Any]:
        if self._adapter is None:
            loader = self.pipeline.replace(epochs=None).load(**self._options)
            self._pass, self._stats, self._left = loader, loader.stats, float("inf")
        else:
            # Always a whole epoch, and not the one that a loaded state is in the middle of.
            self._adapter.set_epoch(self._adapter.epoch + 1)
            self._pass, self._stats = iter(self._adapter), self._adapter.stats
            self._left = self.steps_per_epoch - 1
        return self._pass

    def wait_for(self, batch: Any, wait: Callable[[Any], None]) -> None:
        """Waits until a batch is on its devices, which counts as a part of taking it."""
        before = time.perf_counter()
        wait(batch)
        self._totals["taking_seconds"] += time.perf_counter() - before

    def mark(self) -> dict[str, Any]:
        """The totals so far."""
        return {
            "seconds": time.perf_counter(),
            "cpu_seconds": time.process_time(),
            "samples": self._batches * self.rows,
            "totals": _added(self._totals, self._stats()),
        }

    def close(self) -> None:
        """Ends the present pass, and stops its threads."""
        ended: Any
        ended, self._pass = self._pass, None
        if ended is not None:
            ended.close()
            self._totals, self._stats = _added(self._totals, self._stats()), dict


def _added(totals: dict[str, Any], stats: dict[str, Any]) -> dict[str, Any]:
    added = dict(totals)
    for name, value in stats.items():
        if isinstance(value, dict):
            added[name] = {
                key: totals.get(name, {}).get(key, 0) + value.get(key, 0)
                for key in {*totals.get(name, ()), *value}
            }
        elif isinstance(value, int | float):
            before = totals.get(name, 0)
            added[name] = max(before, value) if name in _PEAKS else before + value
    return added
