"""The workers' loaders, seen as one."""

import itertools
import json
import threading
from collections.abc import Sequence
from typing import Any

from ._actor import Recipe
from ._channel import Channel, poll
from ._slices import Slice
from ._workers import Workers


class RemoteEngine:
    """Stands in for `_native.Loader`. One thread calls `next`, and any other the rest."""

    def __init__(
        self,
        workers: Workers,
        recipes: Sequence[Recipe],
        start: str,
        remaining: int | None,
        in_flight: int,
    ) -> None:
        self._workers, self._start, self._remaining = workers, start, remaining
        self._channels = [Channel(workers, index, it, "step") for index, it in enumerate(recipes)]
        steps = itertools.count(json.loads(start)["step"])
        self._unasked = itertools.islice(steps, remaining)
        self._bad_records: dict[int, dict[str, Any]] = {}
        self._stats: list[dict[str, Any]] = []
        self._warned: set[str] = set()
        self._is_closed = False
        self._busy = threading.Lock()
        self._ask(in_flight)

    def _ask(self, steps: int) -> None:
        for step in itertools.islice(self._unasked, steps):
            for channel in self._channels:
                channel.asked.append(step)

    def next(self, queue: list[list[Slice]]) -> None:
        try:
            with self._busy:
                if slices := self._gather():
                    queue.append(slices)
        finally:
            self._release_if_closed()

    def _gather(self) -> list[Slice] | None:
        channels = self._channels
        if self._is_closed or not (channels[0].asked or channels[0].answered):
            return None
        while not all(channel.answered for channel in channels):
            poll(self._workers, channels)
            if self._is_closed:
                return None
        slices: list[Slice] = [it.answered.popleft()[1].unwrap(self._warned) for it in channels]
        self._ask(1)
        poll(self._workers, channels, pause=0)
        for part in slices:
            for record in part.bad_records:
                self._bad_records.setdefault(record["id"], record)
        self._stats = [part.stats for part in slices]
        return slices

    def check_process(self) -> None:
        self._workers._check_process()

    def remaining(self) -> int | None:
        return self._remaining

    def state(self) -> str:
        return self._start

    def stats(self) -> dict[str, Any]:
        total: dict[str, Any] = {}
        for stats in self._stats:
            total = _added(total, stats) | {"elapsed_seconds": stats["elapsed_seconds"]}
        return total | {"workers_lost": sum(channel.losses for channel in self._channels)}

    def bad_records(self) -> list[dict[str, Any]]:
        return [record for _, record in sorted(self._bad_records.copy().items())]

    def close(self) -> None:
        self._is_closed = True
        self._release_if_closed()

    def _release_if_closed(self) -> None:
        """Never waits, since a finaliser may call it: if `next` is running, that calls it again."""
        if self._is_closed and self._busy.acquire(blocking=False):
            try:
                for channel in self._channels:
                    channel.close()
            finally:
                self._busy.release()


def _added(total: dict[str, Any], stats: dict[str, Any]) -> dict[str, Any]:
    return total | {
        name: _added(total.get(name, {}), it) if isinstance(it, dict) else total.get(name, 0) + it
        for name, it in stats.items()
    }
