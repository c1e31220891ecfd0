"""The steps written in Python that a batch passes through: users' functions, then an adapter's."""

import time
from collections.abc import Callable, Sequence

from ._batch import Batch
from ._functions import PerBatch, PerSample
from ._threads import ThreadPool

Stage = Callable[[Batch, ThreadPool], Batch]
"""Turns a batch into another, with the help of a pool that is its own."""


class StageRunner:
    """Applies stages in order and times them. Their threads last until it is closed or dropped."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
        self._seconds = [0.0] * len(stages)
        self.pools = [ThreadPool(_threads_for(stage), "map") for stage in stages]

    def __call__(self, batch: Batch) -> Batch:
        for number, stage in enumerate(self._stages):
            start = time.perf_counter()
            batch = stage(batch, self.pools[number])
            self._seconds[number] += time.perf_counter() - start
        return batch

    def seconds(self) -> float:
        """The time that all stages have taken."""
        return sum(self._seconds)

    def function_seconds(self) -> dict[str, float]:
        """The time that each of the user's functions has taken, by its name."""
        named: dict[str, float] = {}
        for stage, seconds in zip(self._stages, self._seconds, strict=True):
            if isinstance(stage, PerBatch | PerSample):
                name, number = stage.name, 1
                while name in named:
                    name, number = f"{stage.name} #{number + 1}", number + 1
                named[name] = seconds
        return named


def _threads_for(stage: Stage) -> int:
    return stage.threads if isinstance(stage, PerSample) and stage.threads > 1 else 0
