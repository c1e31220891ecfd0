"""What the framework adapters share: passes over epochs, and their place in checkpoints."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from ._batch import Batch, State
from ._errors import SpecError, warn
from ._loader import Loader
from ._options import load_options
from ._pipeline import Pipeline
from ._placement import Placement
from ._spec import count
from ._stages import Stage

_Item = TypeVar("_Item")
_Self = TypeVar("_Self", bound="Adapter")

_START, _NEXT = 0, 1

_BY_HOST = Placement()


class Adapter:
    """Goes over one snapshot of a pipeline's dataset an epoch at a time, whatever `epochs` is."""

    _names: Any = None
    """The fields that the trainer asked for, if it chose."""

    def __init__(self, pipeline: Pipeline, options: dict[str, Any]) -> None:
        if not isinstance(pipeline, Pipeline):
            raise SpecError(f"an adapter takes a Pipeline, not a {type(pipeline).__name__}")
        load_options(**options)  # Refuses mistakes now, not at the first pass.
        self.pipeline = pipeline._pinned()
        self._options = dict(options)
        self._steps = self.pipeline.steps_per_epoch
        self._loader: Loader | None = None
        # The step at which the next pass starts, and the one after the last batch handed out.
        self._cursor: Any = [0, 0]
        self._first_epochs = pipeline.dataset._first_epochs
        self._is_epoch_chosen = False
        if (state := self._options.pop("resume", None)) is not None:
            self.load_state_dict(state)
        if (epoch := self._options.pop("epoch", None)) is not None:
            self.set_epoch(epoch)

    def __len__(self) -> int:
        """The steps in one epoch, the same on every host."""
        return self._steps

    @property
    def epoch(self) -> int:
        """The epoch of the next pass."""
        return int(self._position()[_START]) // self._steps

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch. A state just loaded in that epoch keeps its place."""
        self._move_to_epoch(count(epoch, "epoch"))
        self._is_epoch_chosen = True

    def state_dict(self) -> State:
        """The state after the last batch handed out, ready for JSON."""
        return self.pipeline.state_at(self._next_step())

    def load_state_dict(self, state: State) -> None:
        """Makes the next pass deliver what was left of the epoch of a state or a `batch.state`."""
        self._move_to(self.pipeline._resumed_step(state))
        self._is_epoch_chosen = True

    def stats(self) -> dict[str, Any]:
        """`Loader.stats` of the present or the last pass in this process; empty before any."""
        return self._loader.stats() if self._loader else {}

    def bad_records(self) -> list[dict[str, Any]]:
        """`Loader.bad_records` of the present or the last pass in this process."""
        return self._loader.bad_records() if self._loader else []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loader": None, "_first_epochs": set()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __copy__(self: _Self) -> _Self:
        """An adapter on the same snapshot, with a place of its own."""
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__() | {"_cursor": list(map(int, self._position()))})
        return twin

    def _position(self) -> Any:
        return self._cursor

    def _next_step(self) -> int:
        return int(self._position()[_NEXT])

    def _move_to(self, step: int) -> None:
        cursor = self._position()
        cursor[_START] = cursor[_NEXT] = step

    def _move_to_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self._move_to(epoch * self._steps)

    def _open(self, step: int) -> Loader:
        """Loads from a step to the end of its epoch, as this adapter's framework needs it."""
        return self._load(step)

    def _load(
        self,
        step: int,
        stages: Sequence[Stage] = (),
        depth: int = 2,
        placement: Placement = _BY_HOST,
        **changes: Any,
    ) -> Loader:
        options = self._options | changes
        epoch, done = divmod(step, self._steps)
        if self._loader is None and not done:
            self._warn_of_a_repeat(epoch, placement.rows or options.get("host"))
        resume = self.pipeline.state_at(step) if done else None
        self._loader = self.pipeline._load(
            stages, depth, placement, **options, epoch=epoch, resume=resume
        )
        return self._loader

    def _warn_of_a_repeat(self, epoch: int, share: object) -> None:
        """Warns if another adapter has loaded this first epoch, and nobody asked for it again."""
        pipeline = self.pipeline
        first_epoch: Hashable
        if pipeline.shuffle:
            first_epoch = epoch, pipeline.seed, pipeline.shuffle, repr(share)
        elif pipeline._engine.has_random_ops():
            first_epoch = repr((epoch, type(self), self._names, share, pipeline))
        else:
            return
        is_repeat = first_epoch in self._first_epochs and not self._is_epoch_chosen
        self._first_epochs.add(first_epoch)
        self._is_epoch_chosen = True
        if is_repeat:
            warn(
                f"another adapter has loaded this pipeline's epoch {epoch}, so the same order and "
                "augmentations will repeat; pass epoch= with the number of passes made so far "
                f"(the other adapter's .epoch), or epoch={epoch} if the repeat is meant"
            )


class EpochIterator(Iterator[_Item]):
    """One pass of an adapter: its next epoch, or what is left of that. Dropping it ends the pass.

    It starts at the first `next`, since some trainers make it before they set the epoch. Unlike a
    generator, it outlives Ctrl-C.
    """

    def __init__(self, adapter: Adapter, convert: Callable[[Batch], _Item]) -> None:
        self._loader: Loader | None = None
        self._is_closed = False
        self._adapter, self._convert = adapter, convert
        self._starting = threading.Lock()

    def __next__(self) -> _Item:
        with self._starting:
            if self._is_closed:
                raise StopIteration
            if self._loader is None:
                adapter, cursor = self._adapter, self._adapter._position()
                following = (adapter.epoch + 1) * adapter._steps
                self._loader, cursor[_START] = adapter._open(int(cursor[_START])), following
        return self._loader._deliver(self._hand_out)

    def _hand_out(self, batch: Batch) -> _Item:
        item = self._convert(batch)
        self._adapter._position()[_NEXT] = batch.step + 1
        return item

    def close(self) -> None:
        """Stops the threads."""
        self._is_closed = True
        if self._loader is not None:
            self._loader.close()

    def __del__(self) -> None:
        self.close()
