"""A pipeline whose batches are made by workers.

To the engine a worker is one more host: with w workers, host i of n becomes the hosts i * w to
i * w + w - 1 of n * w. So each worker reads only its own records, and any other can continue
for it from the step alone.
"""

import atexit
import functools
import itertools
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._batch import Batch
from .._errors import SpecError
from .._functions import PerSample
from .._loader import Loader
from .._options import load_options
from .._pipeline import Pipeline, _restored
from .._placement import Placement, ranges_of, row_numbers
from .._spec import count
from .._stages import Stage
from .._threads import ThreadPool
from ._channel import recipe_of
from ._remote_engine import RemoteEngine
from ._slices import SliceLoader, joined
from ._workers import Workers, checked


def attach(pipeline: Pipeline, workers: Workers, *, in_flight: int = 4) -> Pipeline:
    """The same pipeline, with the same batches, but loaded by workers. Adapters take it too.

    Each worker makes an equal slice of every batch, so their number has the limits that the
    number of hosts has. `load`'s options for speed, such as `threads`, apply to each worker.
    `map_samples` runs in the workers; `map_batches`, and whatever follows it, runs here.

    Args:
        pipeline: What to load.
        workers: The actors that load it.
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
        self._key = uuid.uuid4()

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"workers": self._workers, "in_flight": self._in_flight}

    def _load(
        self, more: Sequence[Stage], depth: int, placement: Placement, /, **given: Any
    ) -> Loader:
        workers, options = checked(self._workers), self._engine_options(placement, given)
        placement = Placement(options["rows"], options["spreads_remainder"])
        pinned = self if self._snapshot else self._pinned()
        shares = functools.partial(_shares, placement, options["host"], self.batch_size)
        # An engine that stops at once refuses, warns and counts as a local loader would.
        place = {name: given.get(name) for name in ("host", "epoch", "resume")}
        start, remaining = _probe(pinned, placement, **place)
        _check_shares(pinned, shares, len(workers))

        stages = pinned._stages_for(row_numbers(placement.rows, options["host"], self.batch_size))
        remote = tuple(itertools.takewhile(lambda it: isinstance(it, PerSample), stages))
        shared = {name: it for name, it in given.items() if name != "resume"}
        if options["threads"] is None:
            shared["threads"] = workers._threads
        assert pinned._snapshot
        common = self._engines_part(), self._key, pinned._snapshot, remote
        recipes = [
            recipe_of(functools.partial(SliceLoader, *common, own, shared | {"host": host}))
            for own, host in shares(len(workers))
        ]

        engine: Any = RemoteEngine(workers, recipes, start, remaining, self._in_flight)
        assemble: Any = functools.partial(joined, pipeline=self, stages=remote)
        # With any stage, a thread gathers and joins the slices ahead of the trainer.
        loader = Loader(engine, assemble, (*stages[len(remote) :], *more, _unchanged), depth)
        _LOADERS.add(loader)
        return loader


_Share = tuple[Placement, tuple[int, int] | None]
"""A worker's rows, or else the host that it counts as."""


def _shares(
    placement: Placement, host: tuple[int, int] | None, batch_size: int, workers: int
) -> list[_Share]:
    """Equal parts of what this host loads."""
    if placement.rows is None:
        index, hosts = host or (0, 1)
        return [(placement, (index * workers + it, hosts * workers)) for it in range(workers)]
    numbers = row_numbers(placement.rows, None, batch_size)
    if len(numbers) % workers:
        raise SpecError(f"{workers} hosts cannot share {len(numbers)} rows equally")
    return [(Placement(ranges_of(part)), None) for part in np.split(numbers, workers)]


def _probe(pinned: Pipeline, placement: Placement, **place: Any) -> tuple[str, int | None]:
    """The state at the start, and the number of steps."""
    options = load_options(**place, threads=1, prefetch=1) | placement._asdict()
    engine = pinned._reader().load(options, [])
    try:
        return engine.state(), engine.remaining()
    finally:
        engine.close()


def _check_shares(pinned: Pipeline, shares: Callable[[int], list[_Share]], wanted: int) -> None:
    """The engine knows which numbers of hosts keep mixing groups and shuffle lanes whole."""
    # Resumed at its end, an epoch reads nothing.
    end = pinned.state_at(pinned.steps_per_epoch)

    def refusal(workers: int) -> SpecError | None:
        try:
            placement, host = shares(workers)[0]
            _probe(pinned, placement, host=host, epoch=0, resume=end)
        except SpecError as error:
            return error
        return None

    if error := refusal(wanted):
        fewer = next((n for n in range(wanted - 1, 1, -1) if not refusal(n)), 1)
        raise SpecError(
            f"{wanted} workers cannot split this host's batches, but {fewer} can. Each "
            f"counts as a host: {error}"
        )


def _unchanged(batch: Batch, _: ThreadPool) -> Batch:
    return batch


_LOADERS: "weakref.WeakSet[Loader]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Runs before Ray's own handler, which would pull Ray from under the gathering threads."""
    for loader in list(_LOADERS):
        loader.close()
