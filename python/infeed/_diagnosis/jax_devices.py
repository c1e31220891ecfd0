"""JAX, whose calls return before its devices have finished, on a CPU too."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .. import _jax_flops
from .._arrays import holds_numbers
from .host import Framework, Resident, Step, leaves, mapped, median_seconds, random_matrix

_MOST_QUEUED = 8
_NEGATED = jax.jit(lambda it: -it)


class Jax(Framework):
    """The devices that hold some arrays. `donates` says that the step consumes its batch."""

    def __init__(self, arrays: list[Any], donates: bool) -> None:
        super().__init__()
        held = {device for it in arrays for device in it.sharding.addressable_devices}
        devices = sorted([it for it in held if it.platform != "cpu"] or held, key=lambda it: it.id)
        self._device, self._donates, self._queued = devices[0], donates, 0
        self._marker = _zero_beside(arrays, devices)
        self._is_global = not all(it.sharding.is_fully_addressable for it in arrays)
        self.kind = self._device.device_kind
        self.platform = "cuda" if str(self._device).startswith("cuda") else self._device.platform
        self.ordinals = [it.local_hardware_id or 0 for it in devices]

    def end_step(self) -> None:
        """CPU devices share threads, and abort if queued steps leave none for a collective."""
        self._queued += 1
        if self.platform == "cpu" and len(self.ordinals) > 1 and self._queued >= _MOST_QUEUED:
            self.finish()

    def finish(self) -> None:
        """A step may keep or drop its results, so this queues work behind it and waits for all."""
        self._queued = 0
        self._marker = _NEGATED(self._marker)
        self.wait_for(jax.live_arrays())
        jax.effects_barrier()

    def wait_for(self, batch: Any) -> None:
        """Waits for the arrays among some values."""
        for array in filter(self._is_on_device, leaves(batch)):
            if not array.is_deleted():
                array.block_until_ready()

    def agree(self, count: int) -> int:
        """The first process's count."""
        if jax.process_count() == 1:
            return count
        return int(multihost_utils.broadcast_one_to_all(np.int32(count)))

    def on_resident(self, step: Step, batch: Any) -> Resident:
        """The step on a batch that stays on the devices, if it accepts one there."""
        resident = super().on_resident(step, batch)
        # Only now, with arrays that it can consume, does a step show that it donates them.
        if any(self._is_on_device(it) and it.is_deleted() for it in leaves(resident.batch)):
            self._donates, resident.batch = True, mapped(self._upload, batch)
        return resident

    def time_upload(self, batch: Any) -> tuple[int, float | None]:
        """A batch's bytes, and the time that they take to reach idle devices."""
        parts = [(it, self._device) for it in leaves(batch) if _is_host_array(it)]
        for array in filter(self._is_on_device, leaves(batch)):
            parts += [(np.array(it.data), it.device) for it in array.addressable_shards]
        size = sum(values.nbytes for values, _ in parts)
        if self.platform == "cpu" or not size:
            return size, None
        return size, median_seconds(
            lambda: self.wait_for([jax.device_put(*it) for it in parts]), 0.2
        )

    def split_step(self, run: Callable[[], object], period: float) -> dict[str, Any]:
        """Times single calls on idle devices."""
        calls = []
        for _ in range(self.agree(min(max(int(0.2 / period), 3), 15))):
            start, cpu_start = time.perf_counter(), time.thread_time()
            result = run()
            cpu, returned = time.thread_time() - cpu_start, time.perf_counter()
            self.finish()
            finished = time.perf_counter()
            # Going through the arrays takes time even when all are ready.
            self.finish()
            tail = max(2 * finished - returned - time.perf_counter(), 0)
            calls.append((returned - start, cpu, tail))
            del result
        medians = map(statistics.median, zip(*calls, strict=True))
        return {"call": dict(zip(("seconds", "cpu_seconds", "tail_seconds"), medians, strict=True))}

    def _is_on_device(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def _upload(self, value: Any) -> Any:
        return (
            jax.device_put(value) if _is_host_array(value) and jax.process_count() == 1 else value
        )

    def _lend(self, value: Any) -> Any:
        return jnp.copy(value) if self._donates and self._is_on_device(value) else value

    def _count_flops(self, run: Callable[[], object]) -> float | None:
        return _jax_flops.of_call(run) / (jax.process_count() if self._is_global else 1)

    def _matrix_power(self, side: int, products: int) -> Callable[[], object]:
        dtype = jnp.float32 if self.platform == "cpu" else jnp.bfloat16
        matrix = jax.device_put(random_matrix(side).astype(dtype), self._device)
        power = jax.jit(
            lambda it: jax.lax.fori_loop(0, products, lambda _, x: x @ it, it, unroll=True)
        )
        return lambda: power(matrix).block_until_ready()


def _zero_beside(arrays: list[Any], devices: list[Any]) -> Any:
    """A number on all the step's devices at once, since only work of that kind waits its turn."""
    meshes = [it.sharding.mesh for it in arrays if isinstance(it.sharding, NamedSharding)]
    meshes = [it for it in meshes if devices[0] in it.devices.flat]
    mesh = max(meshes, key=lambda it: it.size) if meshes else Mesh(np.array(devices), ("all",))
    sharding = NamedSharding(mesh, PartitionSpec())  # type: ignore[no-untyped-call, unused-ignore]
    return jax.make_array_from_callback((), sharding, lambda _: np.zeros((), np.float32))


def _is_host_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and holds_numbers(value)
