"""PyTorch on a CPU, on a GPU, and through PyTorch/XLA."""

import contextlib
import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from .host import Framework, leaves, median_seconds, random_matrix

_FASTEST_GPU_HERTZ = 3e9


def torch_framework(values: list[Any]) -> Framework:
    """The framework for a step that took and gave these values."""
    devices = [it.device for it in values if torch.is_tensor(it) and it.device.type != "cpu"]
    xla = sys.modules.get("torch_xla")
    if xla and xla._XLAC._xla_runtime_is_initialized():
        return TorchXla(xla)
    if torch.cuda.is_initialized():
        return TorchCuda(next(iter(devices), torch.device("cuda", torch.cuda.current_device())))
    return Torch(next(iter(devices), torch.device("cpu")))


class Torch(Framework):
    """One device, in a process that may be one of several ranks."""

    def __init__(self, device: Any) -> None:
        super().__init__()
        self._device = device
        self.platform = self.kind = device.type

    def finish(self) -> None:
        """Waits for all the work that has been queued."""
        if self._device.type != "cpu":
            getattr(torch, self._device.type).synchronize()

    def wait_for(self, batch: Any) -> None:
        """Waits for a batch's upload."""
        self.finish()

    def agree(self, count: int) -> int:
        """The first rank's count."""
        counts = [count]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.broadcast_object_list(counts)
        return counts[0]

    def _is_on_device(self, value: Any) -> bool:
        return bool(torch.is_tensor(value) and value.device.type != "cpu")

    def _upload(self, value: Any) -> Any:
        return value.to(self._device) if torch.is_tensor(value) else value

    def _count_flops(self, run: Callable[[], object]) -> float | None:
        # The counter sees only operations that run one by one. Before 2.6 there are no stances.
        stance = getattr(torch.compiler, "set_stance", contextlib.nullcontext)
        with stance("force_eager"), FlopCounterMode(display=False) as counter:
            run()
        return float(counter.get_total_flops())

    def _matrix_power(self, side: int, products: int) -> Callable[[], object]:
        dtype = torch.float32 if self.platform == "cpu" else torch.bfloat16
        matrix = torch.from_numpy(random_matrix(side)).to(self._device, dtype)

        def power() -> object:
            result = matrix
            for _ in range(products):
                result = result @ matrix
            return result.sum().item()

        return power


class TorchCuda(Torch):
    """A GPU, whose kernels run behind the calls that queue them."""

    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self.kind, self.ordinals = torch.cuda.get_device_name(device), [device.index]

    def finish(self) -> None:
        """Waits for all the work that has been queued."""
        torch.cuda.synchronize(self._device)

    def time_upload(self, batch: Any) -> tuple[int, float | None]:
        """A batch's bytes, and the time that they take to reach the idle GPU."""
        # An adapter that uploads does so from pinned memory.
        tensors = [it for it in leaves(batch) if torch.is_tensor(it)]
        tensors = [it.cpu().pin_memory() if it.is_cuda else it for it in tensors]
        if not (size := sum(it.nbytes for it in tensors)):
            return super().time_upload(batch)
        return size, median_seconds(lambda: self.wait_for(list(map(self._upload, tensors))), 0.2)

    def split_step(self, run: Callable[[], object], period: float) -> dict[str, Any]:
        """Holds the GPU up while a step is queued, so that its kernels then run with no gaps."""
        times = []
        with torch.cuda.device(self._device):
            for _ in range(3):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                torch.cuda._sleep(int(period * _FASTEST_GPU_HERTZ))
                start.record()
                run()
                end.record()
                self.finish()
                times.append(start.elapsed_time(end) / 1000)
        return {"device_seconds": statistics.median(times)}


class TorchXla(Torch):
    """Lazy tensors, whose work starts only when a step is ended."""

    def __init__(self, xla: Any) -> None:
        super().__init__(xla.device())
        self._xla, runtime = xla, xla.runtime
        self.platform = runtime.device_type().lower()
        self.kind = xla._XLAC._xla_device_kind(str(self._device))
        self.ordinals = list(
            range(runtime.addressable_runtime_device_count() if runtime.is_spmd() else 1)
        )

    def end_step(self) -> None:
        """Starts the work that a step has only recorded."""
        self._xla.sync()

    def finish(self) -> None:
        """Waits for all the work that has been queued."""
        self._xla.sync(wait=True)

    def agree(self, count: int) -> int:
        """The first rank's count. Under SPMD, the ranks are those of `torch.distributed`."""
        if self._xla.runtime.is_spmd() or self._xla.runtime.world_size() == 1:
            return super().agree(count)
        model = sys.modules["torch_xla.core.xla_model"]
        return int(model.mesh_reduce("infeed.diagnose", count, lambda counts: counts[0]))
