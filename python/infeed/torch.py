"""A replacement for PyTorch's `DataLoader`, on CPUs, GPUs and PyTorch/XLA."""

import contextlib
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from threading import Event
from typing import Any

import numpy as np
import torch

from ._adapter import Adapter
from ._arrays import dtype_name, holds_numbers
from ._batch import Batch, with_fields
from ._errors import SpecError
from ._pipeline import Pipeline
from ._spec import count

__all__ = ["DataLoader"]


class DataLoader(Adapter, torch.utils.data.IterableDataset):  # type: ignore[misc]
    """An iterable of batches of tensors. Each pass over it is a new epoch.

    Unlike with PyTorch's, **the pipeline's `batch_size` counts the samples of all ranks**. Each
    rank loads its own slice, and all run the same number of steps, with no sampler.

    A batch holds each numeric field, and `valid`, as a tensor; `Bytes` fields are lists.

    Args:
        pipeline: What to load.
        fields: Yields tuples of these fields in place of dicts, for `for x, y in loader`.
        device: Where to put the tensors, ahead of the trainer. By default they stay on the host,
            and nothing is copied.
        ahead: How many batches wait on the device.
        **options: Those of `Pipeline.load`. `host` defaults to the rank and world size of
            `torch.distributed`, or else of PyTorch/XLA.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        fields: Sequence[str] | None = None,
        *,
        device: Any = None,
        ahead: int = 2,
        **options: Any,
    ) -> None:
        self._owner: int | None = None
        super().__init__(pipeline, options)
        if isinstance(fields, str):
            raise SpecError(f"fields takes a list of names, such as [{fields!r}]")
        self._fields = fields and tuple(fields)
        self._ahead = max(count(ahead, "ahead"), 1)
        self.device = None if device is None else torch.device(device)
        if self.device == torch.device("cuda"):
            self.device = torch.device("cuda", torch.cuda.current_device())
        self._settle()
        _LOADERS.add(self)

    @property
    def dataset(self) -> Any:
        """The pipeline's dataset, whose `len` counts the records of all ranks."""
        return self.pipeline.dataset

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        if worker and self.device:
            raise SpecError("a DataLoader's workers cannot use a device; leave device= out")
        # The engine has threads of its own, so one worker loads all and the others nothing.
        if worker and worker.id > 0:
            return
        self._settle()
        kind = self.device and self.device.type
        stream = torch.cuda.Stream(self.device) if kind == "cuda" else None

        def upload(batch: Batch, _: Event) -> Batch:
            # On a stream of its own, the copy overlaps the trainer's work and blocks only us.
            with torch.cuda.stream(stream) if stream else contextlib.nullcontext():
                return _as_tensors(batch, self.device)

        with contextlib.closing(self._pass([upload] if kind else [], self._ahead)) as batches:
            for batch in batches:
                if not kind:
                    batch = _as_tensors(batch, None)
                elif stream:
                    for tensor in filter(torch.is_tensor, batch.values()):
                        tensor.record_stream(torch.cuda.current_stream(self.device))
                yield tuple(batch[name] for name in self._fields) if self._fields else batch
                if kind == "xla":
                    sys.modules["torch_xla"].sync()

    def _position(self) -> Any:
        """The cursor, in memory that this process shares with its workers but no other rank."""
        if self._owner != os.getpid() and not torch.utils.data.get_worker_info():
            cursor = torch.tensor([int(step) for step in self._cursor], device="cpu")
            self._cursor, self._owner = cursor.share_memory_(), os.getpid()
        return self._cursor

    def _settle(self) -> None:
        """Learns what a worker could not: whose cursor it moves, and which rank it serves."""
        self._position()
        if self._options.get("host") is None and not torch.utils.data.get_worker_info():
            self._options["host"] = _rank_and_world_size()

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _owner=None)
        _LOADERS.add(self)


def _settle_all() -> None:
    for loader in list(_LOADERS):
        loader._settle()


_LOADERS: "weakref.WeakSet[DataLoader]" = weakref.WeakSet()
os.register_at_fork(before=_settle_all)


def _rank_and_world_size() -> tuple[int, int] | None:
    """`None` unless a runtime knows of several ranks, so the engine can notice a launcher."""
    rank, size = 0, 1
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    # Starting XLA's runtime here would stop the program from launching its processes later.
    elif (xla := sys.modules.get("torch_xla")) and xla._XLAC._xla_runtime_is_initialized():
        runtime = xla.runtime
        if runtime.is_spmd():
            rank, size = runtime.process_index(), runtime.process_count()
        else:
            rank, size = runtime.global_ordinal(), runtime.world_size()
    return (rank, size) if size > 1 else None


def _as_tensors(batch: Batch, device: Any) -> Batch:
    fields = {**batch, "valid": batch.valid}
    return with_fields(batch, {name: _as_tensor(it, device) for name, it in fields.items()})


def _as_tensor(value: Any, device: Any) -> Any:
    if isinstance(value, np.ndarray):
        if not holds_numbers(value):
            return value.tolist()
        # PyTorch takes neither negative strides nor read-only memory.
        array = np.require(np.asarray(value), requirements=["C", "W"])
        if dtype_name(array.dtype) == "bfloat16":
            value = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        else:
            value = torch.from_numpy(array)
    return value.to(device) if device and torch.is_tensor(value) else value
