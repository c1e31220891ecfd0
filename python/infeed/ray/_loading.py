"""A pipeline whose batches are made by workers.

To the engine a worker is one more host: with w workers, host i of n becomes the hosts i * w to
i * w + w - 1 of n * w. So each worker reads only its own records, and any other can continue
for it from the step alone.
"""

import atexit
import functools
import itertools
import json
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from .._batch import Batch
from .._errors import SpecError
from .._functions import PerSample, Stage
from .._loader import Loader
from .._pipeline import Pipeline, _restored, load_options
from .._spec import count
from ._actor import Recipe
from ._channel import Channel, poll, recipe_of
from ._slices import Slice, SliceLoader, joined
from ._workers import Workers, checked


def attach(pipeline: Pipeline, workers: Workers, *, in_flight: int = 4) -> Pipeline:
    """The same pipeline, with the same batches, but loaded by workers. Adapters take it too.

    Each worker makes an equal slice of every batch, so their number has the limits that the
    number of hosts has. `load`'s options for speed, such as `threads`, apply to each worker.
    `map_samples` runs in the workers; `map_batches`, and whatever follows it, runs here.

    Args:
        pipeline: What to load.
        workers: Who loads it.
        in_flight: How many batches may be asked for and not yet put together.
    """
    if not isinstance(pipeline, Pipeline):
        raise SpecError(f"attach takes a Pipeline, not a {type(pipeline).__name__}")
    if count(in_flight, "in_flight") == 0:
        raise SpecError("in_flight must be at least 1")
    more = {"workers": checked(workers), "in_flight": int(in_flight)}
    return _restored(AttachedPipeline, pipeline._arguments() | more, pipeline._stages)


class AttachedPipeline(Pipeline):
    """See `attach`."""

    def __init__(self, workers: Workers, in_flight: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._workers, self._in_flight = workers, in_flight

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"workers": self._workers, "in_flight": self._in_flight}

    def _load(self, more: Sequence[Stage], depth: int, /, **given: Any) -> Loader:
        workers, options = checked(self._workers), load_options(**given)
        _indexed_on_all_cores = self.steps_per_epoch
        # An engine that stops at once refuses, warns and counts as a local loader would.
        start, remaining = self._probe(given)
        index, hosts = options["host"] or (0, 1)
        self._check_slices(hosts)

        remote = tuple(itertools.takewhile(lambda it: isinstance(it, PerSample), self._stages))
        bare = Pipeline(**super()._arguments())
        shared = {name: it for name, it in given.items() if name != "resume"}
        if options["threads"] is None:
            shared["threads"] = workers._threads
        recipes = []
        for worker in range(len(workers)):
            own = shared | {"host": (index * len(workers) + worker, hosts * len(workers))}
            recipes.append(
                recipe_of(functools.partial(SliceLoader, bare, remote, own, json.loads(start)))
            )

        engine: Any = _RemoteEngine(workers, recipes, start, remaining, self._in_flight)
        assemble: Any = functools.partial(joined, pipeline=self, stages=remote)
        # With any stage, a thread gathers and joins the slices ahead of the trainer.
        loader = Loader(engine, assemble, (*self._stages[len(remote) :], *more, _unchanged), depth)
        _LOADERS.add(loader)
        return loader

    def _probe(self, given: dict[str, Any]) -> tuple[str, int | None]:
        """The state at the start, and the number of steps."""
        place = {name: given.get(name) for name in ("host", "epoch", "resume")}
        engine = self._engine.load(load_options(**place, threads=1, prefetch=1), [])
        try:
            return engine.state(), engine.remaining()
        finally:
            engine.close()

    def _check_slices(self, hosts: int) -> None:
        """The engine knows which numbers of hosts keep mixing groups and shuffle lanes whole."""

        def refusal(workers: int) -> SpecError | None:
            try:
                self._probe({"host": (0, hosts * workers), "epoch": 0})
            except SpecError as error:
                return error
            return None

        wanted = len(self._workers)
        if error := refusal(wanted):
            fewer = next((n for n in range(wanted - 1, 1, -1) if not refusal(n)), 1)
            raise SpecError(
                f"{wanted} workers cannot split this host's batches, but {fewer} can. Each "
                f"counts as a host: {error}"
            )


def _unchanged(batch: Batch, _: threading.Event) -> Batch:
    return batch


class _RemoteEngine:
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

    def next(self) -> list[Slice] | None:
        try:
            with self._busy:
                return self._gather()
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


_LOADERS: "weakref.WeakSet[Loader]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Runs before Ray's own handler, which would pull Ray from under the gathering threads."""
    for loader in list(_LOADERS):
        loader.close()
