"""A batch's arrays as tensors, on the host or on a device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .._arrays import dtype_name, holds_numbers


def as_tensor(value: Any) -> Any:
    """An array as a tensor that shares its memory, or as a list if it holds strings."""
    if not isinstance(value, np.ndarray):
        return value
    if not holds_numbers(value):
        return value.tolist()
    # PyTorch takes neither negative strides nor read-only memory.
    array = np.require(np.asarray(value), requirements=["C", "W"])
    if dtype_name(array.dtype) == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class Uploader:
    """Copies tensors to a device, from a thread that works ahead of the trainer."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def upload(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The fields, with their tensors on the device."""
        return {name: self._copy(it) if torch.is_tensor(it) else it for name, it in fields.items()}

    def hand_over(self, fields: Mapping[str, Any]) -> None:
        """Called on the trainer's thread, before it gets what `upload` returned."""

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self._device)


class CudaUploader(Uploader):
    """Copies from pinned memory on a stream of its own, which overlaps the trainer's work."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._stream = torch.cuda.Stream(device)

    def upload(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        # A new thread starts on GPU 0. Pinning, or leaving the stream, would make a context there.
        torch.cuda.set_device(self._device)
        # A user's function may have left work on this thread's stream.
        if any(torch.is_tensor(it) and it.is_cuda for it in fields.values()):
            self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            uploaded = super().upload(fields)
        self._stream.synchronize()
        return uploaded

    def hand_over(self, fields: Mapping[str, Any]) -> None:
        for tensor in filter(torch.is_tensor, fields.values()):
            tensor.record_stream(torch.cuda.current_stream(self._device))

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        source = tensor.pin_memory() if tensor.is_cpu else tensor
        return source.to(self._device, non_blocking=True)


class XlaUploader(Uploader):
    """Copies as `MpDeviceLoader` does.

    `Tensor.to` makes zeros and then fills them, and a `sync` on the trainer's thread between the
    two can leave the zeros.
    """

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        from torch_xla.core.xla_model import send_cpu_data_to_device

        return send_cpu_data_to_device([tensor], self._device)[0]


def uploader_for(device: torch.device) -> Uploader:
    """The uploader for a kind of device."""
    return {"cuda": CudaUploader, "xla": XlaUploader}.get(device.type, Uploader)(device)
