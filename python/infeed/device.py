"""Running a compiled step through the Rust feeder, with no framework in the loop."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import Array, holds_numbers, to_array, to_memory
from ._batch import Batch
from ._errors import SEVERAL_SHAPES, DeviceError, SpecError, warn
from ._jax_state import started_jax
from ._spec import Path, optional_count

__all__ = ["Feeder"]

_Arrays = dict[str, Array]


class Feeder:
    """A step, compiled by a PJRT plugin, whose state stays on the devices.

    Each batch is split over the devices and uploaded while earlier steps run, so metrics come back
    up to three batches later. A batch's arrays are yours again as soon as it is handed over.

    Args:
        step: A step's folder, as `infeed.jax.export_step` writes it. Load only one that you trust.
        platform: `"cpu"`, `"cuda"` or `"tpu"`; by default the best that is present.
        devices: How many devices share each batch; by default all, or one CPU device.
        plugin: The plugin's file, in place of a search of this environment.
    """

    platform: str
    """The devices' family."""
    device_kind: str
    """The devices' model, as the plugin names it."""
    devices: int
    """How many devices share each batch."""

    def __init__(
        self,
        step: Path,
        *,
        platform: str | None = None,
        devices: int | None = None,
        plugin: Path | None = None,
    ) -> None:
        count = optional_count(devices, "devices")
        _check_beside_jax(platform, plugin)
        self._feeder = _native.Feeder(step, platform, count, plugin, sys.path)
        self.platform, self.device_kind, self.devices = self._feeder.devices

    def run(self, batches: Iterable[Mapping[str, Any]]) -> Iterator[_Arrays]:
        """Runs the step on each batch, and yields each step's metrics in order.

        An error from `batches` comes after the metrics of every batch before it.
        """
        try:
            for batch in batches:
                yield from self.push(batch)
        except Exception:
            yield from self.finish()
            raise
        yield from self.finish()

    def push(self, batch: Mapping[str, Any]) -> list[_Arrays]:
        """Hands over a `Batch` or a dict of arrays. Returns the metrics that have become ready."""
        if (pipeline := getattr(batch, "_pipeline", None)) and len(pipeline.shapes()) > 1:
            raise SpecError(SEVERAL_SHAPES)
        fields = {**batch, "valid": batch.valid} if isinstance(batch, Batch) else batch
        inputs = dict(self._feeder.inputs)
        # If an input is missing, all fields go along, for the error to list them.
        is_complete = all(name in fields or name == "valid" for name in inputs)
        arrays = {
            name: np.asarray(it) for name, it in fields.items() if name in inputs or not is_complete
        }
        for name, array in arrays.items():
            # As JAX did when it exported the step. The feeder narrows integers itself.
            if array.dtype == np.float64 and inputs.get(name) == "float32":
                arrays[name] = array.astype(np.float32)
        memory = [(name, to_memory(it)) for name, it in arrays.items() if holds_numbers(it)]
        return list(map(_arrays, self._feeder.push(memory)))

    def finish(self) -> list[_Arrays]:
        """Waits for the step of every batch handed over, and returns the remaining metrics."""
        return list(map(_arrays, self._feeder.finish()))

    def state(self) -> _Arrays:
        """The state after every batch handed over, by name."""
        return _arrays(self._feeder.state())

    def save(self, folder: Path) -> None:
        """Writes the step with its present state, for a later `Feeder` or `jax.load_state`."""
        self._feeder.save(folder)

    def stats(self) -> dict[str, Any]:
        """Returns `steps`, `elapsed_seconds`, the devices' `busy_fraction` and `flops_per_step`."""
        names = "steps", "elapsed_seconds", "busy_fraction", "flops_per_step"
        return dict(zip(names, self._feeder.stats(), strict=True))


def _check_beside_jax(platform: str | None, plugin: Path | None) -> None:
    """A feeder opens the devices for itself, though JAX may have taken them to export the step."""
    if (jax := started_jax()) is None:
        return
    held = {"tpu": "tpu", "gpu": "cuda"}.get(jax.default_backend())
    named = os.path.basename(plugin or os.environ.get("INFEED_PJRT_PLUGIN", ""))
    if (
        held is None
        or platform not in (None, held)
        or (not platform and named and held not in named)
    ):
        return
    way_out = (
        'call jax.config.update("jax_platforms", "cpu") before JAX makes any array, and give '
        f'export_step platform="{held}"; or export in another process'
    )
    if held == "tpu":
        raise DeviceError(f"JAX holds this host's TPUs, and a second client may hang; {way_out}")
    if os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") not in ("false", "False", "0"):
        warn(f"JAX has taken most of the GPU's memory, and the feeder gets the rest; {way_out}")


def _arrays(named: list[tuple[str, _native.Memory]]) -> _Arrays:
    return {name: to_array(memory) for name, memory in named}
