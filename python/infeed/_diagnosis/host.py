"""What a diagnosis needs of a framework, as it is for a step that runs on the calling thread."""

import copy
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Step = Callable[[Any], object]


def leaves(tree: Any) -> Iterator[Any]:
    """The values in nested dicts, lists and tuples."""
    if isinstance(tree, Mapping | list | tuple):
        for branch in tree.values() if isinstance(tree, Mapping) else tree:
            yield from leaves(branch)
    else:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of nested dicts and tuples, with a function applied to the values in them."""
    if isinstance(tree, MutableMapping):
        twin = copy.copy(tree)
        twin.update({name: mapped(function, branch) for name, branch in tree.items()})
        if "valid" in twin and hasattr(twin, "valid"):
            twin.valid = twin["valid"]
        return twin
    return tuple(mapped(function, it) for it in tree) if type(tree) is tuple else function(tree)


def median_seconds(action: Callable[[], object], seconds: float) -> float:
    """The time of an action, which runs once to warm up, then for `seconds` and at least thrice."""
    action()
    first, times = time.perf_counter(), list[float]()
    while len(times) < 3 or time.perf_counter() - first < seconds:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@dataclass
class Resident:
    """A step with its batch. Each call gets containers of its own, which it may pop from."""

    step: Step
    batch: Any
    lend: Callable[[Any], Any]

    def __call__(self) -> object:
        """Runs the step once."""
        return self.step(mapped(self.lend, self.batch))


class Framework:
    """Devices that have finished when the step returns. Subclasses have others."""

    platform = "cpu"
    kind = "cpu"
    ordinals: Sequence[int] = (0,)
    """The hardware's numbers for this process's devices."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def end_step(self) -> None:
        """Starts the work that a step has only recorded."""

    def finish(self) -> None:
        """Waits for all the work that has been queued."""

    def wait_for(self, batch: Any) -> None:
        """Waits for a batch's upload."""

    def agree(self, count: int) -> int:
        """The first process's count."""
        return count

    def is_on_host(self, batch: Any) -> bool:
        """Whether the step, given this batch, has to upload it."""
        return self.platform != "cpu" and not any(map(self._is_on_device, leaves(batch)))

    def on_resident(self, step: Step, batch: Any) -> Resident:
        """The step on a batch that stays on the devices, if it accepts one there."""
        if self.is_on_host(batch):
            try:
                placed = Resident(step, mapped(self._upload, batch), self._lend)
                placed()
            except Exception as error:
                self.notes.append(f"The step refused a batch on the device: {error!r}.")
            else:
                if not self.is_on_host(placed.batch):
                    return placed
            self.notes.append(
                "The step's time includes its own upload of the batch. An adapter uploads ahead: "
                "see `infeed.jax.Loader` and `infeed.torch.DataLoader(device=...)`."
            )
        return Resident(step, batch, self._lend)

    def time_upload(self, batch: Any) -> tuple[int, float | None]:
        """A batch's bytes, and the time that they take to reach idle devices."""
        return sum(getattr(it, "nbytes", 0) for it in leaves(batch)), None

    def split_step(self, run: Callable[[], object], period: float) -> dict[str, Any]:
        """What can be told of the device's part in a step, which takes `period` in a long run."""
        return {}

    def count_flops(self, run: Callable[[], object]) -> float | None:
        """This process's operations in the matrix products and convolutions of one step."""
        try:
            return self._count_flops(run)
        except Exception as error:
            self.notes.append(f"The step's FLOPs could not be counted: {error!r}.")
            return None
        finally:
            self.finish()

    def probe_peak(self, seconds: float) -> float | None:
        """The operations per second of all the devices, on large matrix products."""
        # An accelerator needs milliseconds of work before launching it costs nothing.
        side, products = (768, 4) if self.platform == "cpu" else (4096, 32)
        try:
            each = median_seconds(self._matrix_power(side, products), seconds)
        except Exception as error:
            # The model may have left too little memory.
            self.notes.append(f"The probe of the device's peak failed: {error!r}.")
            return None
        # Several CPU devices share the same cores.
        devices = 1 if self.platform == "cpu" else len(self.ordinals)
        return 2.0 * side**3 * products * devices / each

    def _is_on_device(self, value: Any) -> bool:
        return False

    def _upload(self, value: Any) -> Any:
        return value

    def _lend(self, value: Any) -> Any:
        return value

    def _count_flops(self, run: Callable[[], object]) -> float | None:
        return None

    def _matrix_power(self, side: int, products: int) -> Callable[[], object]:
        """An action that multiplies random matrices on one device, and waits for the result."""
        matrix = random_matrix(side)
        return lambda: np.linalg.multi_dot([matrix] * (products + 1))


def random_matrix(side: int) -> Any:
    """A matrix whose powers neither overflow nor vanish. Hardware is faster on zeros."""
    return np.random.default_rng(0).standard_normal((side, side), np.float32) / np.float32(
        side**0.5
    )
