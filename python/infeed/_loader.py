"""A running pipeline."""

import json
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _native
from ._batch import Batch, State
from ._prefetch import Assemble, EngineBatches, Prefetcher
from ._stages import Stage

_Item = TypeVar("_Item")


class Loader:
    """An iterator over this host's batches, in step order, made by `Pipeline.load`.

    `len(loader)` is the number of batches still to come. The loader's threads stop when it ends,
    fails, is closed, leaves a `with` block or is dropped. Several threads may share it, and after
    Ctrl-C it goes on with the batch that was being waited for.
    """

    def __init__(
        self, engine: _native.Loader, assemble: Assemble, stages: Sequence[Stage], depth: int
    ) -> None:
        self._engine = engine
        self._state = engine.state()
        self._remaining = engine.remaining()
        self._lock = threading.Lock()
        batches = EngineBatches(engine, assemble)
        self._source = Prefetcher(batches, stages, depth) if stages else batches
        self._close = weakref.finalize(self, self._source.close)

    def __iter__(self) -> "Loader":
        return self

    def __next__(self) -> Batch:
        return self._deliver(lambda batch: batch)

    def _deliver(self, convert: Callable[[Batch], _Item]) -> _Item:
        """The next batch, converted. Until `convert` has returned, it remains the next."""
        self._engine.check_process()
        with self._lock:
            try:
                batch = self._source.peek() if self._close.alive else None
                if batch is None:
                    raise StopIteration
                state = json.dumps(batch.state)
                item = convert(batch)
            except Exception:
                self.close()
                raise
            # Python handles signals at calls, so there is none among these.
            del self._source.queue[:1]
            self._state, self._remaining = state, self._remaining and self._remaining - 1
        return item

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
        return self._source.stats()

    def bad_records(self) -> list[dict[str, Any]]:
        """The records that were masked or substituted in the batches delivered so far, by id."""
        records, next_step = self._engine.bad_records(), self.state["step"]
        is_ahead = isinstance(self._source, Prefetcher)
        return [it for it in records if not is_ahead or it["step"] < next_step]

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
