"""What the framework adapters share: passes over epochs, and their place in checkpoints."""

from collections.abc import Generator, Sequence
from typing import Any

from ._batch import Batch, State
from ._errors import SpecError
from ._functions import Stage
from ._loader import Loader
from ._pipeline import Pipeline, load_options
from ._spec import count

_START, _NEXT = 0, 1


class Adapter:
    """Goes over a pipeline one epoch at a time, whatever its `epochs` is."""

    def __init__(self, pipeline: Pipeline, options: dict[str, Any]) -> None:
        if not isinstance(pipeline, Pipeline):
            raise SpecError(f"an adapter takes a Pipeline, not a {type(pipeline).__name__}")
        self.pipeline = pipeline
        load_options(**options)  # Refuses mistakes now, not at the first pass.
        self._options = dict(options)
        self._steps_per_epoch = pipeline.steps_per_epoch
        self._loader: Loader | None = None
        # The step at which the next pass starts, and the one after the last batch handed out.
        self._cursor: Any = [0, 0]
        if (state := self._options.pop("resume", None)) is not None:
            self.load_state_dict(state)
        if (epoch := self._options.pop("epoch", None)) is not None:
            self.set_epoch(epoch)

    def __len__(self) -> int:
        """The steps in one epoch, the same on every host."""
        return self._steps_per_epoch

    @property
    def epoch(self) -> int:
        """The epoch of the next pass."""
        return int(self._position()[_START]) // len(self)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch. If a state in that epoch was just loaded, it holds."""
        if count(epoch, "epoch") != self.epoch:
            self._move_to(int(epoch) * len(self))

    def state_dict(self) -> State:
        """The state after the last batch handed out, ready for JSON."""
        return self.pipeline.state_at(int(self._position()[_NEXT]))

    def load_state_dict(self, state: State) -> None:
        """Makes the next pass deliver what was left of the epoch of a state or a `batch.state`."""
        self._move_to(self.pipeline._resumed_step(state))

    def stats(self) -> dict[str, Any]:
        """`Loader.stats` of the present or the last pass in this process; empty before any."""
        return self._loader.stats() if self._loader else {}

    def bad_records(self) -> list[dict[str, Any]]:
        """`Loader.bad_records` of the present or the last pass in this process."""
        return self._loader.bad_records() if self._loader else []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loader": None}

    def _position(self) -> Any:
        return self._cursor

    def _move_to(self, step: int) -> None:
        cursor = self._position()
        cursor[_START] = cursor[_NEXT] = step

    def _open(self, step: int, stages: Sequence[Stage] = (), depth: int = 2) -> Loader:
        """Loads from a step to the end of its epoch."""
        epoch, done = divmod(step, len(self))
        resume = self.pipeline.state_at(step) if done else None
        self._loader = self.pipeline._load(
            stages, depth, **self._options, epoch=epoch, resume=resume
        )
        return self._loader

    def _pass(self, stages: Sequence[Stage] = (), depth: int = 2) -> Generator[Batch, None, None]:
        """The next epoch, or what is left of it. Dropping the generator stops the threads."""
        cursor = self._position()
        with self._open(int(cursor[_START]), stages, depth) as loader:
            cursor[_START] = (self.epoch + 1) * len(self)
            for batch in loader:
                cursor[_NEXT] = batch.step + 1
                yield batch
